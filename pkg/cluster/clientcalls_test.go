package cluster

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

func TestAClientIsAskedOneThingAtATimeAndRestsAfterSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls clientCalls
		start := time.Now()
		ask := func(client string, timeout, takes time.Duration, outcome, want error, ends time.Duration) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			_, err := calls.take(ctx, client, func(context.Context) (*wire.Frame, error) {
				time.Sleep(takes)
				return nil, outcome
			})
			if !errors.Is(err, want) || time.Since(start) != ends {
				t.Errorf("got %v at %s, want %v at %s", err, time.Since(start), want, ends)
			}
		}
		ask("a", time.Second, 3*time.Second, nil, context.DeadlineExceeded, time.Second)
		ask("b", time.Hour, 0, nil, nil, time.Second)
		ask("a", time.Hour, time.Second, ErrTimeout, ErrTimeout, 4*time.Second) // It waited for the abandoned call.
		ask("a", time.Hour, time.Second, nil, ErrTimeout, 4*time.Second)
		time.Sleep(pauseAfterTimeout + time.Second)
		ask("a", time.Hour, time.Second, nil, nil, 11*time.Second)
	})
}
