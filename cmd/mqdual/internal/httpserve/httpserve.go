// Package httpserve runs the HTTP servers of `run` and `lag --serve`.
package httpserve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mqdual/mqdual/pkg/config"
)

// Listen takes the address that a flag gave. One that cannot be had is bad usage.
func Listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, config.Errorf("%s: %v; give a free HOST:PORT, as in :5557", flag, err)
	}
	return listener, nil
}

// MetricsRoutes answers /metrics and /healthz.
func MetricsRoutes(collectors ...prometheus.Collector) *http.ServeMux {
	registry, routes := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(collectors...)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	routes.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	return routes
}

// Start serves in the background, and tells failed if that ends before stop is called. stop
// gives the answers under way a moment, and closes the listener.
func Start(listener net.Listener, routes http.Handler, failed func(error)) (stop func()) {
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed(err)
		}
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
		<-done
	}
}
