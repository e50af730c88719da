package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkReconcile compares 1,000,000 messages on each cluster, beside the consumer draining the
// same two topics into an empty handler. "all-differ" is the worst case: it pairs them by id, of
// which the two sides share none, and so names every message.
func BenchmarkReconcile(b *testing.B) {
	program(b, "drain")
	v4, v5 := testbed.BenchmarkPair(b)
	s := shapes()[0]
	s.messages = setting("BENCH_MESSAGES", 1_000_000)
	r := &race{B: b, shape: s, clusters: []*testbed.Cluster{v4, v5}, total: 2 * s.messages}
	for _, c := range r.clusters {
		s.load(b, c)
		r.nameServers, r.brokerPids = append(r.nameServers, c.NameServer()), append(r.brokerPids, brokerPid(b, c))
	}
	reconcile := func(key string, code int, verdict string) func() drained {
		return func() drained {
			cmd := testbed.Command(b, "reconcile", "-n", v4.Flag(), "-n", v5.Flag(), "v4/"+s.topic(), "v5/"+s.topic(),
				"--from", "earliest", "--key", key, "--grace", "0s")
			if profile := r.profile("reconcile-" + key); profile != "" {
				cmd.Env = append(cmd.Env, "MQDUAL_CPU_PROFILE="+profile)
			}
			usage := Measure(b, cmd)
			if usage.Code != code || !strings.Contains(usage.Stderr, "Reading "+words.Count(s.messages, "message")) || !strings.Contains(usage.Stdout, verdict) {
				b.Fatalf("exit code %d:\n%s%s", usage.Code, usage.Stdout[max(len(usage.Stdout)-1000, 0):], usage.Stderr)
			}
			return drained{took: usage.Exit, cpu: usage.CPU, peakMB: usage.PeakMB}
		}
	}
	contenders := []Contender[drained]{
		{"run", func() drained { return r.own("api") }},
		{"reconcile", reconcile("keys", 0, "are equal")},
		{"all-differ", reconcile("id", 1, words.Count(r.total, "difference"))},
	}
	results := Interleave(contenders...)

	rate := func(d drained) float64 { return float64(r.total) / d.took.Seconds() }
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "\n2 x %d\tmessages/s\t%% of run\tCPU/message\tpeak MB\t\n", s.messages)
	for _, contender := range contenders {
		if runs := results[contender.Name]; runs != nil {
			fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%s\t%.0f\t\n", contender.Name, Median(runs, rate), 100*Median(runs, rate)/Median(results["run"], rate),
				Median(runs, func(d drained) time.Duration { return d.cpu / time.Duration(r.total) }), Median(runs, func(d drained) float64 { return d.peakMB }))
			b.ReportMetric(Median(runs, rate), contender.Name+"-msg/s")
		}
	}
	must(b, table.Flush())
	b.ReportMetric(0, "ns/op")
}
