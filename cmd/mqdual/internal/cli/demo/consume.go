package demo

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// demoTally counts the JSON lines that `run` prints, by cluster.
type demoTally struct {
	mu       sync.Mutex
	first    map[string]string
	lines    map[string]int
	distinct map[string]map[string]bool
}

func (d *demoTally) read(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var m struct{ Cluster, ID string }
		if json.Unmarshal(lines.Bytes(), &m) != nil {
			continue // It then shows as a missing message.
		}
		d.mu.Lock()
		if d.lines[m.Cluster]++; d.lines[m.Cluster] == 1 {
			d.first[m.Cluster], d.distinct[m.Cluster] = lines.Text(), map[string]bool{}
		}
		d.distinct[m.Cluster][m.ID] = true
		d.mu.Unlock()
	}
}

func (d *demoTally) of(c *demoCluster) (first string, lines, distinct int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.first[c.name], d.lines[c.name], len(d.distinct[c.name])
}

// await gives up after a while, and leaves it to the final count to say what is missing.
func (d *demoTally) await(ctx context.Context, c *demoCluster, count int) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if _, _, distinct := d.of(c); distinct >= count || cluster.Sleep(ctx, 10*time.Millisecond) != nil {
			return
		}
	}
}

// consume plays `mqdual run`, and checks its output against what was sent.
func (t *demoTour) consume(ctx context.Context, cmd *exec.Cmd) error {
	var log bytes.Buffer
	output, input := io.Pipe()
	cmd.Stdout, cmd.Stderr = input, &log
	if err := cmd.Start(); err != nil {
		return err
	}
	tally := &demoTally{first: map[string]string{}, lines: map[string]int{}, distinct: map[string]map[string]bool{}}
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	var running sync.WaitGroup
	running.Go(func() { tally.read(output) })
	running.Go(func() {
		input.CloseWithError(cmd.Wait())
		ended()
	})

	for _, c := range t.world.clusters() {
		tally.await(ctx, c, 1)
		first, _, _ := tally.of(c)
		fmt.Fprintln(t.Out, t.colour.Faint(first))
	}
	t.chartStall(ctx, tally)
	t.world.endTraffic()
	for _, c := range t.world.clusters() {
		tally.await(ctx, c, int(c.sent.Load()))
	}
	if cmd.Process.Signal(os.Interrupt) != nil {
		_ = cmd.Process.Kill() // Windows cannot send a signal, or it has ended already.
	}
	running.Wait()

	fmt.Fprintln(t.Out)
	for _, c := range t.world.clusters() {
		_, lines, distinct := tally.of(c)
		sent := int(c.sent.Load())
		if distinct != sent {
			return fmt.Errorf("%d of %d messages arrived from %s\n%s", distinct, sent, c.name, &log)
		}
		fmt.Fprintf(t.Out, "%-10s %d sent, %d arrived, %d repeated\n", c.name, sent, distinct, lines-distinct)
	}
	return nil
}

// chartStall prints what arrives from each cluster, while logistics freezes and comes back.
func (t *demoTour) chartStall(ctx context.Context, tally *demoTally) {
	const tick, freezeAt, thawAt, ticks = 500 * time.Millisecond, 3, 8, 12
	fmt.Fprintf(t.Out, "\nMessages per half second:\n  %-26s  %s\n", t.world.orders.name, t.world.logistics.name)
	broker, counted := t.world.logistics.Brokers[0], map[*demoCluster]int{}
	defer broker.Resume()
	for i := range ticks {
		note := ""
		switch i {
		case freezeAt:
			broker.Stall()
			note = t.colour.Bad("logistics freezes; orders goes on")
		case thawAt:
			broker.Resume()
			note = t.colour.Good("it is back, and catches up")
		}
		if cluster.Sleep(ctx, tick) != nil {
			return
		}
		row := ""
		for _, c := range t.world.clusters() {
			_, lines, _ := tally.of(c)
			arrived := lines - counted[c]
			row += fmt.Sprintf("  %4d %-21s", arrived, strings.Repeat("■", min((arrived+3)/7, 21)))
			counted[c] = lines
		}
		if note != "" {
			row = strings.TrimRight(row, " ") + "  " + note
		}
		fmt.Fprintln(t.Out, strings.TrimRight(row, " "))
	}
}
