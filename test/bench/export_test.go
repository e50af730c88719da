package bench

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkExport prints a whole queue of 5.5.1 with each command that can, nearby and far away.
// A dead-letter topic has one queue, so the others read such a topic too.
func BenchmarkExport(b *testing.B) {
	program(b, "measure")
	_, c := testbed.BenchmarkPair(b)
	plain := shapes()[0]
	plain.name, plain.queues, plain.messages = "export", 1, min(plain.messages, 200_000)
	dead := plain
	dead.topicPrefix = "%DLQ%"
	plain.load(b, c)
	dead.load(b, c)
	c.CreateGroup(b, plain.topic()) // The owner of the dead letters.

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "\n%d messages\tround trip\tmessages/s\tpeak MB\t\n", plain.messages)
	for _, roundTrip := range []time.Duration{0, 20 * time.Millisecond} {
		nameServer := c.NameServer()
		if roundTrip > 0 {
			nameServer = Distant(b, c, roundTrip)
		}
		printAll := func(line string) Usage {
			cmd, lines := testbed.Command(b, append(strings.Fields(line), "-n", "a="+nameServer, "-o", "json")...), new(lineCounter)
			cmd.Stdout = lines
			usage := Measure(b, cmd)
			if usage.Code != 0 || int(*lines) != plain.messages {
				b.Fatalf("%s: exit code %d after %d lines\n%s", line, usage.Code, *lines, usage.Stderr)
			}
			return usage
		}
		contenders := []Contender[Usage]{
			{"run", func() Usage {
				return printAll("run --until-drained --from earliest -t " + plain.topic() + " -g " + c.Group(b))
			}},
			{"peek", func() Usage { return printAll("peek --from earliest --limit 0 -t " + plain.topic()) }},
			{"export", func() Usage { return printAll("dlq export --cluster a -g " + plain.topic()) }},
		}
		results := Interleave(contenders...)
		for _, contender := range contenders {
			if runs := results[contender.Name]; runs != nil {
				fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f\t\n", contender.Name, roundTrip,
					Median(runs, func(u Usage) float64 { return float64(plain.messages) / u.Exit.Seconds() }), Median(runs, func(u Usage) float64 { return u.PeakMB }))
			}
		}
	}
	must(b, table.Flush())
	b.ReportMetric(0, "ns/op")
}

type lineCounter int

func (c *lineCounter) Write(data []byte) (int, error) {
	*c += lineCounter(bytes.Count(data, []byte("\n")))
	return len(data), nil
}
