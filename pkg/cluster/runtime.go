package cluster

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// runtimeInfo is a broker's running state. action completes "cannot ..." in an error.
func (r *Reader) runtimeInfo(ctx context.Context, broker Broker, action string) (map[string]string, error) {
	const pause = 200 * time.Millisecond
	q := request{code: wire.BrokerRuntime, action: action, right: "Get on the cluster"}
	for deadline := time.Now().Add(r.config.Timeout); ; {
		body, err := askBody[struct {
			Table map[string]string `json:"table"`
		}](ctx, r, broker, q)
		// A broker fails in this way until it has sampled its rates, a second after its start.
		failure, failed := errors.AsType[*Error](err)
		starting := failed && strings.Contains(failure.Remark, "NoSuchElementException")
		if !starting || time.Now().After(deadline) || Sleep(ctx, pause) != nil {
			return body.Table, err
		}
	}
}
