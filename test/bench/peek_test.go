package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkPeek looks up a key that has three messages, on each release.
func BenchmarkPeek(b *testing.B) {
	program(b, "measure")
	v4, v5 := testbed.BenchmarkPair(b)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\nrelease\tmqadmin\tpeek\ttimes faster\t")
	for _, c := range []*testbed.Cluster{v4, v5} {
		topic, messages := c.Topic(b, 8), testbed.Numbered(30_000, "PAID")
		for i := range messages {
			messages[i].Keys, messages[i].ID = []string{fmt.Sprint("o-", i%10_000)}, fmt.Sprintf("FEED%028X", i)
		}
		c.Send(b, topic, messages...)
		check := func(usage Usage, perMessage string) Usage {
			if usage.Code != 0 || strings.Count(usage.Stdout, perMessage) != 3 {
				b.Fatalf("exit code %d, and not three messages:\n%s%s", usage.Code, usage.Stdout, usage.Stderr)
			}
			return usage
		}
		results := Interleave(Contender[Usage]{"mqadmin", func() Usage {
			return check(Measure(b, c.MQAdminCommand(b, "queryMsgByKey", "-t", topic, "-k", "o-77")), "FEED")
		}}, Contender[Usage]{"peek", func() Usage {
			return check(Measure(b, testbed.Command(b, "peek", "-n", c.Flag(), "-t", topic, "--key", "o-77")), " o-77 ")
		}})
		lastLine := func(u Usage) time.Duration { return u.LastLine }
		peer, own := Median(results["mqadmin"], lastLine), Median(results["peek"], lastLine)
		fmt.Fprintf(table, "%s\t%s\t%s\t%.1f\t\n", c.Version, peer.Round(time.Millisecond), own.Round(100*time.Microsecond), peer.Seconds()/own.Seconds())
		b.ReportMetric(peer.Seconds()/own.Seconds(), c.Config.Name+"-x-mqadmin")
	}
	must(b, table.Flush())
	b.ReportMetric(0, "ns/op")
}
