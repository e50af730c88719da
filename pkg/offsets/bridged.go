package offsets

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// A queue is sampled for bridged copies in this many stretches of this length.
const samples, sampleLength = 8, 32

// bridgeEnd is a topic on one of two clusters that bridges may join.
type bridgeEnd struct {
	knownCluster
	topic  string
	route  cluster.Route
	queues []cluster.Queue
	place  cluster.Place
	// hasCopies is set where the topic has copies from any bridge, and hasOriginals where it has messages
	// that did not come from the other end.
	hasCopies, hasOriginals bool
	// incoming are the groups on the other end that bridge to this one.
	incoming []string
}

func (s knownCluster) bridgeEnd(ctx context.Context, topic string) (*bridgeEnd, error) {
	route, err := s.route(ctx, topic)
	return &bridgeEnd{knownCluster: s, topic: topic, route: route, queues: queuesOf(route), place: s.Reader.PlaceOf(route)}, err
}

// queueAt is the topic's queue that a position is in.
func (s *bridgeEnd) queueAt(at cluster.Position) cluster.Queue {
	return cluster.Queue{Topic: s.topic, BrokerName: at.Broker, QueueId: at.Queue}
}

// findIncoming adds to the configured bridges those that messages name, since a reset may be run
// without the bridge's config. It keeps those that have offsets.
func (s *bridgeEnd) findIncoming(ctx context.Context, other *bridgeEnd, configured []string) error {
	spans, _, err := s.backlog(ctx, "", s.queues)
	if err != nil {
		return err
	}
	var stretches []cluster.Span
	for _, span := range spans {
		step := max((span.Until-span.From)/samples, sampleLength)
		for until := span.Until; until > span.From; until -= step {
			from := max(until-sampleLength, span.From)
			stretches = append(stretches, cluster.Span{Broker: span.Broker, Queue: span.Queue, From: from, Until: until})
		}
		span.Until = min(span.From+sampleLength, span.Until)
		stretches = append(stretches, span)
	}
	names := map[string]bool{}
	for _, name := range configured {
		names[name] = true
	}
	_, err = s.readUntil(ctx, stretches, func(m *message.Message) bool {
		bridge := m.BridgeMark(message.PropertyBridge)
		s.hasCopies = s.hasCopies || bridge != ""
		if other.place.HasHeld(m) {
			names[bridge] = true
		} else {
			s.hasOriginals = true
		}
		return false
	})
	if err != nil && !errors.Is(err, cluster.ErrDenied) { // An account may reset what it may not read.
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if config.CheckGroupName("", name) != nil {
			continue
		}
		_, started, err := other.backlog(ctx, name, other.queues)
		if err != nil {
			return err
		}
		if started {
			s.incoming = append(s.incoming, name)
			s.hasCopies = true
		}
	}
	return nil
}

// backlog is what a group has left to read, and whether it has any offset. Group "" has read nothing.
func (s knownCluster) backlog(ctx context.Context, name string, queues []cluster.Queue) (spans []cluster.Span, started bool, err error) {
	at, err := s.position(ctx, name, queues)
	return s.spansAhead(at, queues), len(at.offsets) > 0, err
}

func (s knownCluster) spansAhead(at position, queues []cluster.Queue) []cluster.Span {
	spans := make([]cluster.Span, len(queues))
	for i, queue := range queues {
		spans[i] = cluster.Span{Broker: s.broker(queue.BrokerName), Queue: queue, From: at.backlog(queue).Next, Until: at.ranges[queue].Max}
	}
	return spans
}

// readUntil returns what is left of each span from the first message that stop accepts. stop is
// called for one message at a time. A message that cannot be decoded counts without its body.
func (s knownCluster) readUntil(ctx context.Context, spans []cluster.Span, stop func(*message.Message) bool) ([]cluster.Span, error) {
	rest := slices.Clone(spans)
	var mu sync.Mutex
	results, err := s.Reader.Scan(ctx, spans, cluster.ScanOptions{}, func(stretch cluster.Stretch) error {
		mu.Lock()
		defer mu.Unlock()
		messages := stretch.Messages
		if corrupt := stretch.Corrupt; corrupt != nil {
			stored, err := s.Reader.StoredAt(ctx, spans[stretch.Span].Broker, corrupt.Queue, corrupt.Offset)
			if err != nil {
				return err
			}
			bare := &message.Message{
				Broker: corrupt.Queue.BrokerName, Queue: corrupt.Queue.QueueId, Offset: corrupt.Offset, StoredMillis: stored.Time.UnixMilli(),
			}
			messages = []message.Message{*cmp.Or(corrupt.AsSent, bare)}
		}
		for i := range messages {
			if stop(&messages[i]) {
				rest[stretch.Span].From = messages[i].Offset
				return cluster.ErrEndSpan
			}
		}
		rest[stretch.Span].From = stretch.Next
		return nil
	})
	for _, result := range results {
		err = cmp.Or(err, result.Err)
	}
	return rest, err
}

// unbridged is what a group has left to read of this end's queues, from the first message that
// the other end has not had. Queues with nothing left are not in it.
func (s *bridgeEnd) unbridged(ctx context.Context, name string, other *bridgeEnd) (spans []cluster.Span, count int64, err error) {
	spans, _, err = s.backlog(ctx, name, s.queues)
	if err == nil {
		spans, err = s.readUntil(ctx, spans, func(m *message.Message) bool { return !other.place.HasHeld(m) })
	}
	spans = slices.DeleteFunc(spans, func(span cluster.Span) bool { return span.From >= span.Until })
	return spans, cluster.CountOffsets(spans), err
}

// setAside finds the topic's messages among a bridge's retries and dead letters: its offset has passed
// them, and yet they have not crossed. Only the producer's clock says where their originals are.
func (s *bridgeEnd) setAside(ctx context.Context, bridge string) (earliest time.Time, count int64, err error) {
	for _, prefix := range []string{cluster.RetryPrefix, cluster.DeadLetterPrefix} {
		route, err := s.Reader.Route(ctx, prefix+bridge)
		if errors.Is(err, cluster.ErrNoTopic) {
			continue
		}
		var spans []cluster.Span
		if err == nil {
			spans, _, err = s.backlog(ctx, bridge, queuesOf(route))
		}
		if err == nil {
			_, err = s.readUntil(ctx, spans, func(m *message.Message) bool {
				if m.Topic == s.topic {
					earliest = earlier(earliest, m.FirstStoredAt())
					earliest = earlier(earliest, time.UnixMilli(m.BornMillis))
					count++
				}
				return false
			})
		}
		if err != nil {
			return earliest, count, s.notWhole(err)
		}
	}
	return earliest, count, nil
}

// earlier takes a zero first time as none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
