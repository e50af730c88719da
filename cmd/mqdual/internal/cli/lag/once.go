package lag

import (
	"context"
	"fmt"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/lag"
)

// sectionGrace is how long the table waits to show the clusters in order, before it shows those
// that have answered.
const sectionGrace = time.Second

// runOnce gives one report, from one look or from those of --for.
func (r *lagRun) runOnce(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.Window > 0 && ui.IsTerminal(r.Err) {
		fmt.Fprintf(r.Err, "Watching for up to %s...\n", lag.Span(r.Window.Seconds()))
	}
	firstLooks := make(chan *lag.Cluster, len(r.monitors))
	results := r.eachCluster(ctx, func(index int, monitor *lag.Monitor, send func(*lag.Cluster) bool) {
		look := monitor.Look(ctx)
		if r.Window > 0 {
			firstLooks <- look
			if r.span > 0 || look.WorthWatching() {
				look = r.keepLooking(ctx, monitor, look.At)
			}
		}
		if ctx.Err() == nil {
			r.inquire(ctx, index, look)
		}
		if ctx.Err() == nil {
			send(look)
		}
	})

	var first, final, unshown latestLooks
	var grace <-chan time.Time
	table, hurry := r.newLagTable(), false
	for len(final) < len(r.monitors) {
		select {
		case look := <-firstLooks:
			first.put(look)
			if err := r.checkNames(first); err != nil {
				return err
			}
		case look, ok := <-results:
			if !ok {
				return errLagInterrupted
			}
			final.put(look)
			unshown.put(look)
			if grace == nil {
				grace = time.After(sectionGrace)
			}
		case <-grace:
			hurry = true
		}
		if hurry && r.format == "table" && len(final) < len(r.monitors) {
			if err := table.write(unshown); err != nil {
				return err
			}
			unshown = nil
		}
	}
	if err := r.checkNames(final); err != nil {
		return err
	}
	if err := r.writeReport(table, unshown); err != nil {
		return err
	}
	return lagVerdict(lag.NewReport(final...))
}

// keepLooking looks until a whole window has passed since start, and returns the last look.
func (r *lagRun) keepLooking(ctx context.Context, monitor *lag.Monitor, start time.Time) *lag.Cluster {
	end := start.Add(r.Window)
	for {
		_ = cluster.Sleep(ctx, min(r.interval, r.Window/4, time.Until(end))) // The look fails at once, then.
		if look := monitor.Look(ctx); ctx.Err() != nil || !look.At.Before(end) {
			return look
		}
	}
}

func (r *lagRun) writeReport(table *lagTable, looks []*lag.Cluster) error {
	if r.format == "table" {
		return table.write(looks)
	}
	for _, look := range looks {
		r.writeProblems(look)
	}
	if r.format == "csv" {
		return writeLagCSV(r.Out, looks, r.queues)
	}
	if !ui.IsTerminal(r.Out) {
		// Indenting thousands of queues would triple the memory, for a reader that is a program.
		return lag.NewReport(looks...).WriteJSON(ui.SafeJSON(r.Out))
	}
	return ui.WriteJSON(r.Out, lag.NewReport(looks...))
}

func (r *lagRun) writeProblems(look *lag.Cluster) {
	colours := r.Palette(r.Err)
	for _, text := range look.Errors {
		fmt.Fprintf(r.Err, "%s %s: %s\n", colours.Bad("error:"), ui.Safe(look.Name), ui.Safe(text))
	}
	for _, text := range look.Warnings {
		fmt.Fprintf(r.Err, "%s %s: %s\n", colours.Warn("warning:"), ui.Safe(look.Name), ui.Safe(text))
	}
}
