package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// estate is a size of installation. Its clusters are namespaces of the real pair, in turn.
type estate struct {
	name                             string
	clusters, queues, each, bodySize int
}

// BenchmarkScale times every command that reads a cluster on a small estate, and then with one
// thing at a time made ten times as large or more. BenchmarkLag does that for groups.
func BenchmarkScale(b *testing.B) {
	for _, e := range []estate{
		{"base", 2, 102, 100, 1 << 10},
		{"1024queues", 2, 1024, 100, 1 << 10},
		{"10clusters", 10, 102, 100, 1 << 10},
		{"400KiB", 2, 8, 12, 400 << 10},
		{"4MiB", 2, 8, 12, 4<<20 - 1<<10},
	} {
		b.Run(e.name, e.measure)
	}
}

func (e estate) measure(b *testing.B) {
	v4, v5 := testbed.BenchmarkPair(b)
	config := "clusters:\n"
	messages := slices.Repeat([]testbed.Message{{Body: strings.Repeat("x", e.bodySize), Keys: []string{"k"}}}, e.queues*e.each)
	for i := range messages {
		messages[i].ID = fmt.Sprintf("%032X", i)
	}
	for i := range e.clusters {
		c, namespace := []*testbed.Cluster{v4, v5}[i%2], testbed.Unique("N")
		c.CreateTopic(b, namespace+"%T", e.queues)
		c.Send(b, namespace+"%T", messages...)
		config += fmt.Sprintf("  c%d: {name-server: '%s', namespace: %s}\n", i, c.NameServer(), namespace)
	}
	path := filepath.Join(b.TempDir(), "mqdual.yaml")
	must(b, os.WriteFile(path, []byte(config), 0o600))
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	must(b, err)
	defer null.Close()

	fmt.Printf("\n%s: %d clusters, each with %d queues of %d messages of %d bytes\n", e.name, e.clusters, e.queues, e.each, e.bodySize)
	for _, command := range []string{
		"run -g audit_{cluster} -t T --from earliest --until-drained",
		"reset --cluster c0 -g audit_c0 --to -1h",
		"reset --cluster c0 -g audit_c0 --to shift:-5 --execute --confirm c0",
		"lag",
		"lint --live",
		"dlq list --cluster c0 -g audit_c0",
		"peek -t T --from earliest --limit 10",
		"peek -t T --id " + messages[7].ID,
		"reconcile c0/T c1/T --grace 0s",
	} {
		cmd := testbed.Command(b, append(strings.Fields(command), "--config", path)...)
		cmd.Stdout = null
		usage := Measure(b, cmd)
		if usage.Code != 0 {
			b.Errorf("%s: exit code %d\n%s", command, usage.Code, usage.Stderr)
		}
		fmt.Printf("  %8s %4.0f MB  %s\n", usage.Exit.Round(time.Millisecond), usage.PeakMB, command)
	}
	b.ReportMetric(0, "ns/op")
}
