package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkReset rewinds a stopped group to a time in the middle of its topic, with mqdual and with
// mqadmin. mqdual's time includes its guards, the journal and the read-back.
func BenchmarkReset(b *testing.B) {
	v4, v5 := testbed.BenchmarkPair(b)
	for _, size := range []struct {
		queues, perQueue int
		roundTrip        time.Duration
	}{{64, 100, 0}, {64, 5000, 0}, {1024, 100, 0}, {64, 100, 20 * time.Millisecond}} {
		for _, c := range []*testbed.Cluster{v4, v5} {
			b.Run(fmt.Sprintf("%dx%d+%s/%s", size.queues, size.perQueue, size.roundTrip, c.Version), func(b *testing.B) {
				compareResets(b, c, size.queues, size.perQueue, size.roundTrip)
			})
		}
	}
}

func compareResets(b *testing.B, c *testbed.Cluster, queueCount, perQueue int, roundTrip time.Duration) {
	topic := c.Topic(b, queueCount)
	queues, half := c.Queues(b, topic), testbed.Numbered(perQueue/2, "A")
	var middle string
	for i := range 2 {
		eachQueue(queues, func(queue wire.Queue) { c.SendTo(b, queue, half...) })
		if i == 0 {
			middle = strconv.FormatInt(time.Now().UnixMilli()+1, 10)
			time.Sleep(5 * time.Millisecond)
		}
	}
	via := c
	if roundTrip > 0 {
		via = testbed.Attach(b, c.Version, Distant(b, c, roundTrip))
	}
	// Each run gets a group of its own, since a 5.x broker takes no commit after a reset.
	rewind := func(name string, exact bool, command func(group string) *exec.Cmd) Contender[Usage] {
		return Contender[Usage]{name, func() Usage {
			group := c.Group(b)
			c.SetOffset(b, group, queues[0], int64(perQueue)) // A broker may lose first commits that come together.
			eachQueue(queues, func(queue wire.Queue) { c.SetOffset(b, group, queue, int64(perQueue)) })
			usage := Measure(b, command(group))
			got, want := c.Committed(b, group, topic), int64(queueCount*perQueue/2)
			if usage.Code != 0 || got >= 2*want || exact && got != want {
				b.Fatalf("%s left the offsets at %d in all, want %d:\n%s%s", name, got, want, usage.Stdout, usage.Stderr)
			}
			return usage
		}}
	}
	results := Interleave(
		rewind("mqdual", true, func(group string) *exec.Cmd {
			return testbed.Command(b, "reset", "-n", "c="+via.NameServer(), "--cluster", "c", "-g", group, "-t", topic,
				"--to", middle, "--execute", "--confirm", "c", "--max-replay", strconv.Itoa(queueCount*perQueue))
		}),
		rewind("mqadmin", false, func(group string) *exec.Cmd {
			return via.MQAdminCommand(b, "resetOffsetByTime", "-g", group, "-t", topic, "-s", middle)
		}),
	)
	reportResets(b, results)
}

func reportResets(b *testing.B, results map[string][]Usage) {
	own := Median(results["mqdual"], func(u Usage) time.Duration { return u.Exit })
	peer := Median(results["mqadmin"], func(u Usage) time.Duration { return u.LastLine })
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(own.Seconds()*1000, "mqdual-ms")
	b.ReportMetric(peer.Seconds()*1000, "mqadmin-ms")
	b.ReportMetric(peer.Seconds()/own.Seconds(), "times-faster")
	for name, runs := range results {
		b.ReportMetric(Median(runs, func(u Usage) time.Duration { return u.CPU }).Seconds()*1000, name+"-cpu-ms")
	}
	b.ReportMetric(Median(results["mqdual"], func(u Usage) float64 { return u.PeakMB }), "mqdual-MB")
}

// eachQueue prepares queues a few at a time.
func eachQueue(queues []wire.Queue, prepare func(wire.Queue)) {
	var preparing sync.WaitGroup
	for share := range slices.Chunk(queues, len(queues)/8+1) {
		preparing.Go(func() {
			for _, queue := range share {
				prepare(queue)
			}
		})
	}
	preparing.Wait()
}

// BenchmarkResetGroups rewinds many stopped groups of 8 queues in one command, beside mqadmin rewinding one.
// Each group has a retry topic, as one that has run does.
func BenchmarkResetGroups(b *testing.B) {
	v4, v5 := testbed.BenchmarkPair(b)
	for _, size := range []groupsSize{{100, 1, 0}, {100, 100, 0}, {1000, 10, 0}, {100, 10, 20 * time.Millisecond}} {
		for _, c := range []*testbed.Cluster{v4, v5} {
			b.Run(fmt.Sprintf("%dgroups_%dtopics+%s/%s", size.groups, size.topics, size.roundTrip, c.Version), func(b *testing.B) {
				compareGroupResets(b, c, size)
			})
		}
	}
}

type groupsSize struct {
	groups, topics int
	roundTrip      time.Duration
}

func compareGroupResets(b *testing.B, c *testbed.Cluster, size groupsSize) {
	const queueCount, perPart = 8, 25
	topics := make([]string, size.topics)
	for i := range topics {
		topics[i] = c.Topic(b, queueCount)
	}
	// A group stands at the end of one part, and is sent to the end of the other.
	var partEnds []string
	for range 3 {
		for _, topic := range topics {
			eachQueue(c.Queues(b, topic), func(queue wire.Queue) { c.SendTo(b, queue, testbed.Numbered(perPart, "A")...) })
		}
		partEnds = append(partEnds, strconv.FormatInt(time.Now().UnixMilli()+1, 10))
		time.Sleep(5 * time.Millisecond)
	}
	addGroup := func(group, topic string) {
		c.CreateGroup(b, group)
		c.CreateTopic(b, "%RETRY%"+group, 1)
		for _, queue := range c.Queues(b, topic) {
			c.SetOffset(b, group, queue, 3*perPart)
		}
	}
	prefix, single := testbed.Unique("many")+"_", testbed.Unique("one")
	for i := range size.groups {
		addGroup(prefix+strconv.Itoa(i), topics[i%len(topics)])
	}
	addGroup(single, topics[0])
	via := c
	if size.roundTrip > 0 {
		via = testbed.Attach(b, c.Version, Distant(b, c, size.roundTrip))
	}
	// The runs take turns between two targets, so that each moves every queue.
	rewind := func(name, checked, topic string, command func(target string) *exec.Cmd) Contender[Usage] {
		runs := 0
		return Contender[Usage]{name, func() Usage {
			part := runs % 2
			runs++
			usage := Measure(b, command(partEnds[part]))
			got, want := c.Committed(b, checked, topic), int64(queueCount*perPart*(part+1))
			// On 4.x, mqadmin may land one message early in each queue.
			if usage.Code != 0 || got > want || got < want-queueCount || name == "mqdual" && got != want {
				b.Fatalf("%s left the offsets at %d in all, want %d:\n%s%s", name, got, want, usage.Stdout, usage.Stderr)
			}
			return usage
		}}
	}
	last := size.groups - 1
	reportResets(b, Interleave(
		rewind("mqdual", prefix+strconv.Itoa(last), topics[last%len(topics)], func(target string) *exec.Cmd {
			return testbed.Command(b, "reset", "-n", "c="+via.NameServer(), "--cluster", "c", "-g", prefix+"*",
				"--to", target, "--execute", "--confirm", "c", "--allow-skip", "--max-replay", "1000000")
		}),
		rewind("mqadmin", single, topics[0], func(target string) *exec.Cmd {
			return via.MQAdminCommand(b, "resetOffsetByTime", "-g", single, "-t", topics[0], "-s", target)
		}),
	))
}
