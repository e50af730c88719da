package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// silenceRest is how long a client that did not answer is left alone.
const silenceRest = 5 * time.Second

// turns lets one request at a time through to each client. A Java 5.x client answers on a pool as
// small as its cores, and needs that same pool to fetch what it is asked for: requests side by
// side deadlock it, and asking again at once keeps it so.
type turns struct {
	mu    sync.Mutex
	taken map[string]*turn
}

type turn struct {
	done  chan struct{}
	reply *wire.Frame
	err   error
}

func (t *turn) silent() bool { return IsSilence(t.err) }

// take makes a call in its turn. The call keeps the turn to its end, even if ctx ends first. While
// a client rests after a timeout, every call gets that error at once.
func (ts *turns) take(ctx context.Context, clientID string, call func(context.Context) (*wire.Frame, error)) (*wire.Frame, error) {
	for ctx.Err() == nil {
		ts.mu.Lock()
		current, another := ts.taken[clientID]
		if !another {
			if ts.taken == nil {
				ts.taken = map[string]*turn{}
			}
			current = &turn{done: make(chan struct{})}
			ts.taken[clientID] = current
			go ts.run(context.WithoutCancel(ctx), clientID, current, call)
		}
		ts.mu.Unlock()
		select {
		case <-current.done:
			if !another || current.silent() {
				return current.reply, current.err
			}
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

func (ts *turns) run(ctx context.Context, clientID string, t *turn, call func(context.Context) (*wire.Frame, error)) {
	defer close(t.done)
	release := func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		delete(ts.taken, clientID)
	}
	if t.reply, t.err = call(ctx); t.silent() {
		time.AfterFunc(silenceRest, release)
	} else {
		release()
	}
}
