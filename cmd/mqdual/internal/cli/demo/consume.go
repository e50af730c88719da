package demo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/demoworld"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// consume plays `mqdual run`, and checks its output against what was sent.
func (t *tour) consume(ctx context.Context, cmd *exec.Cmd) error {
	var log bytes.Buffer
	output, input := io.Pipe()
	cmd.Stdout, cmd.Stderr = input, &log
	if err := cmd.Start(); err != nil {
		return err
	}
	arrivals := &tally{first: map[string]string{}, lines: map[string]int{}, distinct: map[string]map[string]bool{}}
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	var running sync.WaitGroup
	running.Go(func() { arrivals.read(output) })
	running.Go(func() {
		input.CloseWithError(cmd.Wait())
		ended()
	})

	for _, c := range t.world.Clusters() {
		arrivals.await(ctx, c, 1)
		first, _, _ := arrivals.of(c)
		fmt.Fprintln(t.Out, t.colour.Faint(first))
	}
	t.chartStall(ctx, arrivals)
	t.world.EndTraffic()
	for _, c := range t.world.Clusters() {
		arrivals.await(ctx, c, int(c.Sent.Load()))
	}
	if cmd.Process.Signal(os.Interrupt) != nil {
		_ = cmd.Process.Kill() // Windows cannot send a signal, or it has ended already.
	}
	running.Wait()

	fmt.Fprintln(t.Out)
	for _, c := range t.world.Clusters() {
		_, lines, distinct := arrivals.of(c)
		sent := int(c.Sent.Load())
		if distinct != sent {
			return fmt.Errorf("%d of %d messages arrived from %s\n%s", distinct, sent, c.Name, &log)
		}
		fmt.Fprintf(t.Out, "%-10s %d sent, %d arrived, %d repeated\n", c.Name, sent, distinct, lines-distinct)
	}
	return nil
}

// chartStall prints what arrives from each cluster, while logistics freezes and comes back.
func (t *tour) chartStall(ctx context.Context, arrivals *tally) {
	const tick, freezeAt, thawAt, ticks = 500 * time.Millisecond, 3, 8, 12
	fmt.Fprintf(t.Out, "\nMessages per half second:\n  %-26s  %s\n", t.world.Orders.Name, t.world.Logistics.Name)
	broker := t.world.Logistics.Brokers[0]
	counted := map[*demoworld.Cluster]int{}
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
		for _, c := range t.world.Clusters() {
			_, lines, _ := arrivals.of(c)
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
