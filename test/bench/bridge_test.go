package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkBridge forwards a backlog from 4.9 to 5.x. Every message has a key of its own.
func BenchmarkBridge(b *testing.B) {
	program(b, "drain") // Skips, or builds, before the pair starts.
	for _, c := range []struct {
		name, shape            string
		messages, targetQueues int
	}{{"standard", "standard", 200_000, 8}, {"wide", "standard", 100_000, 80}, {"small", "small", 100_000, 8}, {"zlib", "zlib", 30_000, 8}, {"distant", "distant", 8000, 8}} {
		b.Run(c.name, func(b *testing.B) {
			s := shapes()[slices.IndexFunc(shapes(), func(s shape) bool { return s.name == c.shape })]
			s.messages = setting("BENCH_MESSAGES", c.messages)
			compareBridges(b, c.name, s, c.targetQueues)
		})
	}
}

func compareBridges(b *testing.B, name string, s shape, targetQueues int) {
	from, to := testbed.BenchmarkPair(b)
	s.load(b, from)
	r := &race{B: b, shape: s, clusters: []*testbed.Cluster{from}, brokerPids: []int{brokerPid(b, from), brokerPid(b, to)}, total: s.messages}
	target := to
	if s.roundTrip > 0 {
		target = testbed.Attach(b, to.Version, Distant(b, to, s.roundTrip))
	}
	// forward checks that the target holds every message, so that no side can win by losing some.
	forward := func(run func(group, topic string) drained) func() drained {
		return func() drained {
			topic := to.Topic(b, targetQueues)
			result := run(r.newGroup(), topic)
			testbed.Eventually(b, "every message in the target", func() bool {
				stored := 0
				for _, queue := range to.Queues(b, topic) {
					stored += int(to.MaxOffset(b, queue))
				}
				return stored >= s.messages
			})
			return result
		}
	}
	// Java's time counts from its first message, so its start is free. Ours counts from start to exit.
	java := func(batch bool) func() drained {
		return forward(func(group, topic string) drained {
			usage, d := r.measure(from.ForwardCommand(b, testbed.Forwarding{
				Group: group, Topic: s.topic(), Target: target, TargetTopic: topic, Count: s.messages, Batch: batch,
			}))
			d.took, d.cpu = d.took-usage.FirstLine, d.cpu-usage.CPUAtFirstLine
			return d
		})
	}
	contenders := []Contender[drained]{{"java", java(false)}, {"java-batch", java(true)}, {"bridge", forward(func(group, topic string) drained {
		config := filepath.Join(b.TempDir(), "mqdual.yaml")
		must(b, os.WriteFile(config, fmt.Appendf(nil, "clusters: {old: {name-server: %q}, new: {name-server: %q}}\n"+
			"consumers: {bridge: {cluster: old, group: %s, topics: {%s: '*'}, sink: {rocketmq: {cluster: new, topic: %s}}}}\n",
			from.NameServer(), target.NameServer(), group, s.topic(), topic), 0o600))
		cmd := testbed.Command(b, "run", "--config", config, "--until-drained")
		if profile := r.profile("bridge"); profile != "" {
			cmd.Env = append(cmd.Env, "MQDUAL_CPU_PROFILE="+profile)
		}
		usage, d := r.measure(cmd)
		d.took = usage.Exit
		return d
	})}}
	results := Interleave(contenders...)

	rate := func(d drained) float64 { return float64(s.messages) / d.took.Seconds() }
	perMessage := func(cpu time.Duration) float64 { return float64(cpu.Microseconds()) / float64(s.messages) }
	fmt.Printf("\n%s: %d messages from %d queues to %d, medians\n", name, s.messages, s.queues, targetQueues)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\tmessages/s\tbridge is\tCPU µs/msg\tbrokers µs/msg\tpeak MB\t")
	for _, contender := range contenders {
		if runs := results[contender.Name]; runs != nil {
			fmt.Fprintf(table, "%s\t%.0f\t%.2fx\t%.2f\t%.2f\t%.0f\t\n", contender.Name, Median(runs, rate), Median(results["bridge"], rate)/Median(runs, rate),
				Median(runs, func(d drained) float64 { return perMessage(d.cpu) }), Median(runs, func(d drained) float64 { return perMessage(d.brokerCPU) }),
				Median(runs, func(d drained) float64 { return d.peakMB }))
			b.ReportMetric(Median(runs, rate), contender.Name+"-msg/s")
		}
	}
	must(b, table.Flush())
	b.ReportMetric(0, "ns/op")
}
