package run

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/httpserve"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service"
)

// serveMetrics serves --listen, if it was given.
func serveMetrics(running *service.Service, address string, logger *slog.Logger) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := httpserve.Listen("--listen", address)
	if err != nil {
		return nil, err
	}
	routes := httpserve.MetricsRoutes(running, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes.HandleFunc("GET /readyz", running.ServeReadiness)
	logger.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return httpserve.Start(listener, routes, func(err error) { logger.Error("metrics are no longer served", "error", err) }), nil
}
