package service

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
)

// ServeReadiness answers 200 while any consumer is ready, so that one dead cluster does not take
// the others out of service. The parameters cluster and consumer narrow the question.
func (s *Service) ServeReadiness(w http.ResponseWriter, r *http.Request) {
	cluster, name := r.URL.Query().Get("cluster"), r.URL.Query().Get("consumer")
	consumers := slices.DeleteFunc(s.Status().Consumers, func(c control.Consumer) bool {
		return cluster != "" && cluster != c.Cluster || name != "" && name != c.Consumer
	})
	if len(consumers) == 0 {
		http.Error(w, "no such consumer", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if !slices.ContainsFunc(consumers, func(c control.Consumer) bool { return c.Ready }) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	for _, c := range consumers {
		fmt.Fprintf(w, "cluster=%q consumer=%q ready=%t state=%s\n", c.Cluster, c.Consumer, c.Ready, c.State)
	}
}
