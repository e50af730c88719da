package lag

import (
	"context"
	"log/slog"
	"slices"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/hints"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/httpserve"
	"github.com/mqdual/mqdual/pkg/lag"
)

// runExporter serves the latest looks until ctx ends.
func (s *session) runExporter(ctx context.Context) error {
	listener, err := httpserve.Listen("--serve", s.Serve)
	if err != nil {
		return err
	}
	exporter := &lag.Exporter{PerQueue: s.Queues}
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stopServer := httpserve.Start(listener, httpserve.MetricsRoutes(exporter), stop)
	defer stopServer()

	log := slog.New(slog.NewTextHandler(s.Err, nil))
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	var latest lag.Looks
	told := map[string][]string{} // The problems that are in the log, by cluster.
	toldMistake := false
	for look := range s.monitors.Follow(serving, s.interval, nil) {
		exporter.Update(look)
		latest.Put(look)
		problems := slices.Concat(look.Errors, look.Warnings)
		for _, problem := range problems {
			if !slices.Contains(told[look.Name], problem) {
				log.Warn(problem, "cluster", look.Name)
			}
		}
		if len(problems) == 0 && len(told[look.Name]) > 0 {
			log.Info("all is readable again", "cluster", look.Name)
		}
		told[look.Name] = problems
		// A group may be deleted or come later, and that must not take the other metrics away.
		mistake := s.monitors.CheckMatched(latest)
		if mistake != nil && !toldMistake {
			log.Warn(hints.Text(mistake))
		}
		toldMistake = mistake != nil
	}
	if ctx.Err() == nil {
		return context.Cause(serving)
	}
	return nil
}
