//go:build compat

package situations

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/test/bench"
	"github.com/mqdual/mqdual/test/testbed"
)

// peekMB leaves room for the collector within half of the Kubernetes example's limit.
const peekMB = 128

func TestSlowPeekStaysSmallOnLargeAndManyMessages(t *testing.T) {
	t.Parallel()
	c := testbed.Start(t, testbed.Options{}) // So much data would hold up the shared pair.
	peek := func(t *testing.T, topic, flags string, want int) {
		t.Helper()
		cmd := testbed.Command(t, append([]string{"peek", "-t", topic, "-o", "json"}, strings.Fields(flags)...)...)
		cmd.Env = append(cmd.Env, "MQDUAL_CONFIG="+patientConfig(t, c))
		var lines lineCounter
		cmd.Stdout = &lines
		if used := bench.Measure(t, cmd); used.Code != 0 || used.PeakMB > peekMB || int(lines) != want {
			t.Errorf("peek %s took %v MB for %d lines; want %d lines within %d MB\n%s", flags, used.PeakMB, lines, want, peekMB, used.Stderr)
		}
	}

	t.Run("4 MiB on 64 queues", func(t *testing.T) {
		topic := c.Topic(t, 64)
		large := testbed.Message{Body: strings.Repeat("x", 4<<20-1024), Keys: []string{"shared"}}
		c.Send(t, topic, slices.Repeat([]testbed.Message{large}, 64)...)
		peek(t, topic, "", 20)
		peek(t, topic, "--from earliest --limit 0", 64)
		peek(t, topic, "--key shared --limit 1", 1)
	})

	t.Run("a key that all messages share", func(t *testing.T) {
		const count = 200_000
		topic := c.Topic(t, 4)
		c.Send(t, topic, slices.Repeat([]testbed.Message{{Body: strings.Repeat("x", 300), Keys: []string{"shared"}}}, count)...)
		c.Send(t, c.Topic(t, 1), testbed.Message{Body: "x"}) // One thread fills the queues and the index, in turn.
		peek(t, topic, "--key shared --from -1h --limit 1", 1)
		peek(t, topic, "--key shared --limit 0", count)
	})
}

type lineCounter int

func (c *lineCounter) Write(data []byte) (int, error) {
	*c += lineCounter(bytes.Count(data, []byte("\n")))
	return len(data), nil
}

func patientConfig(t *testing.T, c *testbed.Cluster) string {
	path := filepath.Join(t.TempDir(), "mqdual.yaml")
	if err := os.WriteFile(path, []byte(testbed.YAML(c)+"    timeout: 1m\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
