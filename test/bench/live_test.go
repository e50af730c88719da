package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkLive checks 200 healthy groups of two Java members each, beside mqadmin checking one.
// BENCH_GROUPS changes their number.
func BenchmarkLive(b *testing.B) {
	program(b, "measure")
	groups := setting("BENCH_GROUPS", 200)
	for _, version := range []string{testbed.V4, testbed.V5} {
		b.Run(version, func(b *testing.B) {
			c := testbed.Start(b, testbed.Options{Version: version, Benchmark: true})
			topic := c.Topic(b, 4)
			for i := range groups {
				c.CreateGroup(b, fmt.Sprint("billing_", i))
				c.CreateTopic(b, "%RETRY%"+fmt.Sprint("billing_", i), 1)
			}
			for range 2 {
				c.Crowd(b, "billing_", topic, groups)
			}
			results := Interleave(Contender[Usage]{"lint", func() Usage {
				usage := Measure(b, testbed.Command(b, "lint", "--live", "-n", c.Flag()))
				if want := fmt.Sprintf("%d online with %d members: 0 errors, 0 warnings, 0 unchecked", groups, 2*groups); !strings.Contains(usage.Stderr, want) {
					b.Fatalf("want %q:\n%.2000s%s", want, usage.Stdout, usage.Stderr)
				}
				return usage
			}}, Contender[Usage]{"mqadmin", func() Usage {
				usage := Measure(b, c.MQAdminCommand(b, "consumerStatus", "-g", "billing_0"))
				if !strings.Contains(usage.Stdout, "Same subscription") {
					b.Fatalf("mqadmin did not check the group:\n%s%s", usage.Stdout, usage.Stderr)
				}
				return usage
			}})
			took := func(name string) time.Duration {
				return Median(results[name], func(u Usage) time.Duration { return u.Exit }).Round(time.Millisecond)
			}
			// mqadmin's verdict is out before it has shut down.
			verdict := Median(results["mqadmin"], func(u Usage) time.Duration { return u.LastLine }).Round(time.Millisecond)
			fmt.Printf("\nlive on %s: %d groups in %s (%s of CPU, %.0f MB); mqadmin consumerStatus, one group: last line at %s, exit at %s\n",
				version, groups, took("lint"), Median(results["lint"], func(u Usage) time.Duration { return u.CPU }).Round(time.Millisecond),
				Median(results["lint"], func(u Usage) float64 { return u.PeakMB }), verdict, took("mqadmin"))
			b.ReportMetric(float64(verdict)/float64(max(took("lint"), time.Millisecond)), "x-faster")
			b.ReportMetric(0, "ns/op")
		})
	}
}
