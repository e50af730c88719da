package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrMixed is a list of name servers that belong to different clusters. Whichever answered first
// would pass for the whole, and the others' messages would never be read.
var ErrMixed = errors.New("they belong to different clusters")

// mixCheck is what is known of whether a reader's name servers are one cluster's.
type mixCheck struct {
	passed atomic.Bool

	mu sync.Mutex
	// brokers are the addresses that each name server last knew. They outlast its silence, so that a
	// mixed list does not pass while one of its clusters restarts.
	brokers map[string][]string
}

// askCluster is askNameServers for all of the cluster's name servers. Until they have once been
// found to be one cluster's, it checks that on the side.
func askCluster[T any](ctx context.Context, r *Reader, q request) (T, error) {
	addresses := r.config.NameServers
	if len(addresses) == 1 || r.mix.passed.Load() {
		return askNameServers[T](ctx, r, addresses, q)
	}
	comparing, cancel := context.WithCancel(ctx)
	defer cancel()
	verdict := make(chan error, 1)
	go func() { verdict <- r.compareNameServers(comparing) }()
	body, err := askNameServers[T](ctx, r, addresses, q)
	defer time.AfterFunc(secondOpinionWait, cancel).Stop()
	if mixed := <-verdict; mixed != nil {
		var none T
		return none, r.failure(nameServerLabel(addresses), q, nil, mixed)
	}
	if ctx.Err() == nil && (err == nil || errors.Is(err, ErrNoTopic)) {
		r.mix.passed.Store(true)
	}
	return body, err
}

// compareNameServers fails if two of them know brokers, and none in common. One that is silent, or
// has just started and knows only some, proves nothing.
func (r *Reader) compareNameServers(ctx context.Context) error {
	servers := r.config.NameServers
	known, _ := Each(servers, func(server string) (addresses []string, _ error) {
		brokers, _ := r.BrokersAt(ctx, server)
		for _, broker := range brokers {
			addresses = append(append(addresses, broker.Master), broker.Slaves...)
		}
		return slices.DeleteFunc(addresses, func(address string) bool { return address == "" }), nil
	})
	r.mix.mu.Lock()
	defer r.mix.mu.Unlock()
	for i, server := range servers {
		if len(known[i]) > 0 {
			r.mix.brokers[server] = known[i]
		}
		for _, earlier := range servers[:i] {
			first, second := r.mix.brokers[earlier], r.mix.brokers[server]
			shared := slices.ContainsFunc(first, func(address string) bool { return slices.Contains(second, address) })
			if len(first) > 0 && len(second) > 0 && !shared {
				return fmt.Errorf("%w, as %s knows the broker at %s, and %s the one at %s; give each cluster its own -n or entry under clusters",
					ErrMixed, earlier, first[0], server, second[0])
			}
		}
	}
	return nil
}
