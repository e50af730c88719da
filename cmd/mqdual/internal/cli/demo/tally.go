package demo

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/demoworld"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// tally counts the JSON lines that `run` prints, by cluster.
type tally struct {
	mu       sync.Mutex
	first    map[string]string
	lines    map[string]int
	distinct map[string]map[string]bool
}

func (d *tally) read(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var m struct{ Cluster, ID string }
		if json.Unmarshal(lines.Bytes(), &m) != nil {
			continue // It then shows as a missing message.
		}
		d.mu.Lock()
		d.lines[m.Cluster]++
		if d.lines[m.Cluster] == 1 {
			d.first[m.Cluster] = lines.Text()
			d.distinct[m.Cluster] = map[string]bool{}
		}
		d.distinct[m.Cluster][m.ID] = true
		d.mu.Unlock()
	}
}

func (d *tally) of(c *demoworld.Cluster) (first string, lines, distinct int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.first[c.Name], d.lines[c.Name], len(d.distinct[c.Name])
}

// await gives up after a while, and leaves it to the final count to say what is missing.
func (d *tally) await(ctx context.Context, c *demoworld.Cluster, count int) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if _, _, distinct := d.of(c); distinct >= count || cluster.Sleep(ctx, 10*time.Millisecond) != nil {
			return
		}
	}
}
