package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/internal/suggest"
	"github.com/mqdual/mqdual/pkg/config"
)

// Set overrides settings: all that were asked for, or none.
func (s *Service) Set(change control.Change) (control.Changed, error) {
	changed := control.Changed{Schema: control.Schema}
	assignments, err := control.ParseAssignments(change.Assignments)
	if err != nil {
		return changed, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	selected, err := s.pick(change.Name)
	if err != nil {
		return changed, err
	}
	for _, c := range selected {
		for _, assignment := range assignments {
			if err := c.checkKey(assignment.Key); err != nil {
				return changed, err
			}
		}
	}
	for _, c := range selected {
		before := c.values()
		for _, assignment := range assignments {
			if assignment.FromConfig || assignment.Value == c.configured[assignment.Key] {
				delete(c.overrides, assignment.Key)
			} else {
				c.overrides[assignment.Key] = assignment.Value
			}
		}
		if err := s.enforce(c, before); err != nil {
			return changed, err
		}
	}
	changed.Consumers = slices.DeleteFunc(s.describeAll(), func(c control.Consumer) bool { return !slices.Contains(selected, s.consumers[c.Name]) })
	return changed, nil
}

// enforce gives the runner the settings that differ from before.
func (s *Service) enforce(c *consumer, before control.Values) (err error) {
	which, now := c.spec.selector(), c.values()
	for _, key := range slices.Sorted(maps.Keys(before.With(now))) {
		topic, isTopic := strings.CutPrefix(key, control.KeyTopicRate)
		switch value := now[key]; {
		case err != nil || value == before[key]:
		case key == control.KeySuspended:
			err = s.runner.SetSuspended(which, value != 0)
		case key == control.KeyConcurrency:
			err = s.runner.SetConcurrency(which, int(value))
		case key == control.KeyRate:
			err = s.runner.SetRate(which, value)
		case isTopic:
			err = s.runner.SetTopicRate(which, topic, value)
		default:
			err = s.runner.SetTagRate(which, strings.TrimPrefix(key, control.KeyTagRate), value)
		}
	}
	return err
}

// checkKey refuses a limit on a topic that the consumer does not read.
func (c *consumer) checkKey(key string) error {
	topic, isTopic := strings.CutPrefix(key, control.KeyTopicRate)
	if _, read := c.spec.Topics[topic]; isTopic && !read {
		return config.Errorf("consumer %s does not read topic %q%s", c.spec.Name, topic, suggest.Hint(topic, slices.Collect(maps.Keys(c.spec.Topics))))
	}
	return nil
}

// pick returns at least one consumer, sorted.
func (s *Service) pick(which control.Name) (picked []*consumer, err error) {
	var names, clusters []string
	for _, name := range slices.SortedFunc(maps.Keys(s.consumers), compareNames) {
		names, clusters = append(names, name.Consumer), append(clusters, name.Cluster)
		if cmp.Or(which.Consumer, name.Consumer) == name.Consumer && cmp.Or(which.Cluster, name.Cluster) == name.Cluster {
			picked = append(picked, s.consumers[name])
		}
	}
	switch {
	case which == control.Name{}:
		return nil, config.Errorf("name a consumer, or a cluster with --cluster")
	case len(picked) > 0:
		return picked, nil
	case which.Cluster != "" && !slices.Contains(clusters, which.Cluster):
		return nil, config.Errorf("no consumer runs on cluster %q%s", which.Cluster, suggest.Hint(which.Cluster, clusters))
	case slices.Contains(names, which.Consumer):
		return nil, config.Errorf("consumer %s runs on cluster %s, not %s", which.Consumer, clusters[slices.Index(names, which.Consumer)], which.Cluster)
	case which.Cluster == "" && slices.Contains(clusters, which.Consumer):
		return s.pick(control.Name{Cluster: which.Consumer})
	}
	return nil, config.Errorf("unknown consumer %q%s", which.Consumer, suggest.Hint(which.Consumer, names))
}

func compareNames(a, b control.Name) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Consumer, b.Consumer))
}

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
			stores, forgotten.Consumers = append(stores, store), append(forgotten.Consumers, c.spec.name())
		}
	}
	s.mu.Unlock()
	if err != nil {
		return forgotten, err
	}
	if len(stores) == 0 {
		return forgotten, config.Errorf("%s does not deduplicate, so a replay reaches its sink as it is", cmp.Or(request.Consumer, "cluster "+request.Cluster))
	}
	for i, store := range stores {
		name := forgotten.Consumers[i]
		keys, err := store.Forget(ctx, request.Since)
		if forgotten.Keys += int64(keys); err != nil {
			return forgotten, fmt.Errorf("consumer %s: %w; %d keys were forgotten first, and it is safe to ask again", name.Consumer, err, forgotten.Keys)
		}
		s.log.Info("deduplication keys forgotten", "cluster", name.Cluster, "consumer", name.Consumer, "since", request.Since, "keys", keys)
	}
	return forgotten, nil
}
