package lag

import (
	"context"
	"log/slog"
	"slices"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/httpserve"
	"github.com/mqdual/mqdual/pkg/lag"
)

// runExporter serves the latest looks until ctx ends.
func (r *lagRun) runExporter(ctx context.Context) error {
	listener, err := httpserve.Listen("--serve", r.serve)
	if err != nil {
		return err
	}
	exporter := &lag.Exporter{PerQueue: r.queues}
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer httpserve.Start(listener, httpserve.MetricsRoutes(exporter), stop)()

	log := slog.New(slog.NewTextHandler(r.Err, nil))
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	var latest latestLooks
	told, toldMistake := map[string][]string{}, false
	for look := range r.follow(serving) {
		exporter.Update(look)
		latest.put(look)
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
		mistake := r.checkNames(latest)
		if mistake != nil && !toldMistake {
			log.Warn(mistake.Error())
		}
		toldMistake = mistake != nil
	}
	if ctx.Err() == nil {
		return context.Cause(serving)
	}
	return nil
}
