package lag

import (
	"context"
	"fmt"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/lag"
)

// sectionGrace is how long the table waits to show the clusters in order, before it shows those
// that have answered.
const sectionGrace = time.Second

// runOnce gives one report, from one look or from those of --for.
func (s *session) runOnce(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.window > 0 && ui.IsTerminal(s.Err) {
		fmt.Fprintf(s.Err, "Watching for up to %s...\n", lag.Duration(s.window.Seconds()))
	}
	firstLooks, results := s.monitors.Measure(ctx, lag.Measurement{Interval: s.interval, WholeWindow: s.For > 0, Inquire: s.inquire})

	var first, final, unshown lag.Looks
	var grace <-chan time.Time
	table := s.newTable()
	hurry := false
	for len(final) < len(s.monitors) {
		select {
		case look := <-firstLooks:
			first.Put(look)
			if err := s.monitors.CheckMatched(first); err != nil {
				return err
			}
		case look, ok := <-results:
			if !ok {
				return base.ErrInterrupted
			}
			final.Put(look)
			unshown.Put(look)
			if grace == nil {
				grace = time.After(sectionGrace)
			}
		case <-grace:
			hurry = true
		}
		if hurry && s.Output == "table" && len(final) < len(s.monitors) {
			if err := table.write(unshown); err != nil {
				return err
			}
			unshown = nil
		}
	}
	if err := s.monitors.CheckMatched(final); err != nil {
		return err
	}
	if err := s.writeReport(table, unshown); err != nil {
		return err
	}
	return verdict(lag.NewReport(final...))
}

func verdict(report lag.Report) error {
	switch {
	case !report.Complete:
		return base.ExitIncomplete
	case report.OverLimit():
		return base.ExitFound
	}
	return nil
}
