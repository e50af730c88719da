package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/test/testbed"
)

func percentile(times []time.Duration, percent int) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)*percent/100].Round(10 * time.Microsecond)
}

// trickle sends a message of 1 KiB at every tick until ctx ends, each with the time as its body,
// and returns how long each send took.
func trickle(ctx context.Context, b *testing.B, c *testbed.Cluster, topic string, interval time.Duration) (took []time.Duration) {
	master, queues := c.Masters(b)[testbed.BrokerA], c.Queues(b, topic)
	var mu sync.Mutex
	var sending sync.WaitGroup
	// Sends do not wait for each other, or a slow broker would be asked less and look better.
	for i, began := 0, time.Now(); ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * interval)))
		sending.Go(func() {
			start := time.Now()
			if _, err := c.TrySend(master, queues[i%len(queues)], []testbed.Message{{Body: fmt.Sprintf("%-1024d", start.UnixNano())}}); err != nil {
				b.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			took = append(took, time.Since(start))
		})
	}
	sending.Wait()
	return took
}

// BenchmarkNeighbour times a producer's sends on the brokers that a backlog is drained from.
func BenchmarkNeighbour(b *testing.B) {
	r := newRace(b, shapes()[0])
	topics := []string{r.clusters[0].Topic(b, 4), r.clusters[1].Topic(b, 4)}
	during := func(work func()) func() []time.Duration {
		return func() []time.Duration {
			ctx, stop := context.WithCancel(b.Context())
			took := make([][]time.Duration, len(r.clusters))
			var producers sync.WaitGroup
			for i, c := range r.clusters {
				producers.Go(func() { took[i] = trickle(ctx, b, c, topics[i], 2*time.Millisecond) })
			}
			work()
			stop()
			producers.Wait()
			return slices.Concat(took...)
		}
	}
	cli := func(flags ...string) func() {
		return func() {
			cmd := r.cliCommand(r.newGroup())
			null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
			must(b, err)
			defer null.Close()
			cmd.Args, cmd.Stdout = append(cmd.Args, flags...), null
			r.measure(cmd)
		}
	}
	contenders := []Contender[[]time.Duration]{
		{"nobody", during(func() { time.Sleep(2 * time.Second) })},
		{"java", during(func() { r.peer(testbed.V5) })},
		{"cli", during(cli())},
		{"cli-rate-150000", during(cli("--rate", "150000"))},
	}
	results := Interleave(contenders...)
	fmt.Println("\na producer's send times while the standard backlog is drained by:")
	for _, contender := range contenders {
		if all := slices.Concat(results[contender.Name]...); len(all) > 0 {
			fmt.Printf("  %-16s p50 %-8s p99 %s\n", contender.Name, percentile(all, 50), percentile(all, 99))
		}
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkDelay times messages from their send to their line on a consumer's standard output,
// at 1,000 a second. The first half of each run warms up.
func BenchmarkDelay(b *testing.B) {
	v4, v5 := testbed.BenchmarkPair(b)
	for _, c := range []*testbed.Cluster{v4, v5} {
		for _, contender := range []string{"java", "cli"} {
			topic, group := c.Topic(b, 8), c.Group(b)
			var process *testbed.Process
			var bodies func() []string
			if contender == "java" {
				member := c.Consume(b, testbed.MemberOptions{Client: testbed.V5, Group: group, Topics: map[string]string{topic: "*"}})
				process, bodies = member.Process, func() (all []string) {
					for _, m := range member.Received() {
						all = append(all, m.Body)
					}
					return all
				}
			} else {
				process = testbed.Mqdual(b, "run", "-n", c.Flag(), "-g", group, "-t", topic, "--from", "earliest")
				process.WaitFor(b, "queues assigned")
				bodies = func() (all []string) {
					for _, line := range process.Stdout.Lines() {
						all = append(all, gjson.Get(line, "body").Str)
					}
					return all
				}
			}
			earlier := len(process.Stdout.Arrivals())
			ctx, stop := context.WithTimeout(b.Context(), 10*time.Second)
			sent := len(trickle(ctx, b, c, topic, time.Millisecond))
			stop()
			process.Until(b, "every message", func() bool { return len(process.Stdout.Arrivals()) >= earlier+sent })
			var delays []time.Duration
			arrivals := process.Stdout.Arrivals()[earlier:]
			for i, body := range bodies()[:sent] {
				nanos, err := strconv.ParseInt(strings.TrimSpace(body), 10, 64)
				must(b, err)
				delays = append(delays, arrivals[i].Sub(time.Unix(0, nanos)))
			}
			process.Kill()
			fmt.Printf("%s on %s: p50 %-8s p99 %s\n", contender, c.Version, percentile(delays[sent/2:], 50), percentile(delays[sent/2:], 99))
		}
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkIdle is the CPU that `run` uses with nothing to read, on both clusters.
func BenchmarkIdle(b *testing.B) {
	v4, v5 := testbed.BenchmarkPair(b)
	topic := testbed.Unique("T")
	v4.CreateTopic(b, topic, 8)
	v5.CreateTopic(b, topic, 8)
	process := testbed.Mqdual(b, "run", "-n", v4.Flag(), "-n", v5.Flag(), "-g", topic+"_{cluster}", "-t", topic)
	process.Until(b, "its start", func() bool { return strings.Count(process.Stderr.String(), "queues assigned") == 2 })
	const watched = 20 * time.Second
	before, err := cpuTime(process.Pid())
	must(b, err)
	time.Sleep(watched)
	after, err := cpuTime(process.Pid())
	must(b, err)
	b.ReportMetric(100*float64(after-before)/float64(watched), "%-of-a-core")
	b.ReportMetric(0, "ns/op")
}
