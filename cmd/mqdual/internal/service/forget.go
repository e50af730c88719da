package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/pkg/config"
)

// deduplicator is a sink that drops what it has seen before.
type deduplicator interface {
	Duplicates() uint64
	Forget(ctx context.Context, since time.Time) (int, error)
}

// Forget lets a deliberate replay through.
func (s *Service) Forget(ctx context.Context, request control.Forget) (control.Forgotten, error) {
	forgotten := control.Forgotten{Schema: control.Schema, Since: request.Since}
	s.mu.Lock()
	selected, err := s.pick(request.Name)
	var stores []deduplicator
	for _, c := range selected {
		if store, ok := c.sink.Sink.(deduplicator); ok {
			stores = append(stores, store)
			forgotten.Consumers = append(forgotten.Consumers, c.spec.name())
		}
	}
	s.mu.Unlock()
	if err != nil {
		return forgotten, err
	}
	if len(stores) == 0 {
		return forgotten, config.Errorf("%s does not deduplicate, so a replay reaches its sink as it is",
			cmp.Or(request.Consumer, "cluster "+request.Cluster))
	}
	for i, store := range stores {
		name := forgotten.Consumers[i]
		keys, err := store.Forget(ctx, request.Since)
		forgotten.Keys += int64(keys)
		if err != nil {
			return forgotten, fmt.Errorf("consumer %s: %w; %d keys were forgotten first, and it is safe to ask again",
				name.Consumer, err, forgotten.Keys)
		}
		s.log.Info("deduplication keys forgotten", "cluster", name.Cluster, "consumer", name.Consumer, "since", request.Since, "keys", keys)
	}
	return forgotten, nil
}
