package lag

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/internal/words"
)

var (
	// The first line of a thread in a Java dump, of a goroutine, and of a set of equal goroutines.
	javaThread = regexp.MustCompile(`^(.*?) *TID: \d+ STATE: (\w+)`)
	goroutine  = regexp.MustCompile(`^goroutine \d+ \[([^\],]*)`)
	goroutines = regexp.MustCompile(`^(\d+) @ 0x`)

	// handlerCaller is the frame from which each client calls the application's handler.
	handlerCaller = regexp.MustCompile(`ConsumeRequest\.run|\(\*pushConsumer\)\.consumeInner|pkg/consume\.\(\*scheduler\)\.call`)
	// platformFrame is a frame of Java's or Go's own library.
	platformFrame = regexp.MustCompile(`^(?:java|jdk|sun)\.|` +
		`^(?:runtime|sync|time|internal|syscall|net|os|io|bufio|context|database|crypto)[./]`)
	javaModule  = regexp.MustCompile(`^[\w.@+-]*//?`)
	goArguments = regexp.MustCompile(`\([^()]*\)$|\+0x[0-9a-f]+$`)
)

// thread is one or more threads with the same stack.
type thread struct {
	count       int
	name, state string
	// frames begin with the innermost.
	frames []string
}

// busyHandlers says where the threads of a dump that are inside a message handler are, the most
// common place first. It reads the dumps of the Java client, rocketmq-client-go and mqdual.
func busyHandlers(dump, group string) []string {
	threads := parseThreads(dump)
	// Newer Java clients name their threads after the group, and one process may run several.
	ofGroup := func(t thread) bool { return strings.Contains(t.name, "Thread_"+group+"_") }
	if slices.ContainsFunc(threads, ofGroup) {
		threads = slices.DeleteFunc(threads, func(t thread) bool { return !ofGroup(t) })
	}
	counts := map[string]int{}
	for _, t := range threads {
		inside := t.frames[:max(slices.IndexFunc(t.frames, handlerCaller.MatchString), 0)]
		own := slices.IndexFunc(inside, func(frame string) bool { return !platformFrame.MatchString(frame) })
		if own < 0 {
			continue
		}
		place := "in " + inside[own]
		if own > 0 {
			place += ", calling " + inside[own-1]
		}
		if t.state != "" {
			place = "(" + t.state + ") " + place
		}
		counts[place] += t.count
	}
	places := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, place := range places {
		places[i] = words.Count(counts[place], "handler thread") + " " + place
	}
	return places
}

func parseThreads(dump string) []thread {
	var threads []thread
	for line := range strings.Lines(dump) {
		line = strings.TrimRight(line, "\r\n")
		if match := javaThread.FindStringSubmatch(line); match != nil {
			threads = append(threads, thread{count: 1, name: match[1], state: match[2]})
		} else if match := goroutine.FindStringSubmatch(line); match != nil {
			threads = append(threads, thread{count: 1, state: match[1]})
		} else if match := goroutines.FindStringSubmatch(line); match != nil {
			count, _ := strconv.ParseInt(match[1], 10, 32) // Out of range, it is the largest.
			threads = append(threads, thread{count: int(count)})
		} else if len(threads) > 0 {
			last := &threads[len(threads)-1]
			if frame := frameOf(line, last.name); frame != "" {
				last.frames = append(last.frames, frame)
			}
		}
	}
	return threads
}

// frameOf is the function that a line names, or "" for a line that names none.
func frameOf(line, javaThreadName string) string {
	fields := strings.Fields(line)
	switch {
	case len(fields) == 0 || line[0] == '\t' || strings.HasPrefix(line, "created by "):
		return ""
	case javaThreadName != "":
		return javaModule.ReplaceAllString(strings.TrimSpace(strings.TrimPrefix(line, javaThreadName)), "")
	case fields[0] == "#" && len(fields) > 2:
		return goArguments.ReplaceAllString(fields[2], "")
	}
	return goArguments.ReplaceAllString(line, "")
}
