package dlq

import (
	"context"
	"slices"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// recall finds out which of a shelf's letters have been redriven through the group's retry topic.
func (b *Box) recall(ctx context.Context, s *shelf, sure bool) error {
	offsets, err := b.reader.StoredOffsets(ctx, s.Broker, b.group, []cluster.Queue{s.Queue})
	if err != nil {
		return err
	}
	committed, begun := offsets[s.Queue]
	if committed > s.Until {
		committed = 0 // It is left from a topic that was deleted and made anew.
	}
	s.committed = max(committed, s.From)
	s.mayHaveCopies = s.committed < s.Until && (begun || sure)
	return b.recallFrom(ctx, s, s.retryQueue(b.group))
}

// recallPopped does the same for the retry topic of POP that belongs to a letter's topic.
func (b *Box) recallPopped(ctx context.Context, s *shelf, m *message.Message) error {
	if !s.mayHaveCopies || s.recalled[m.Topic] {
		return nil
	}
	queue := b.popQueue(s, m.Topic)
	if !cluster.WasPopped(m) {
		// Under ACL, asking the broker would take a right that other groups have no use for.
		_, exists, err := b.partOf(ctx, queue)
		if err != nil || !exists {
			return err
		}
	}
	err := b.recallFrom(ctx, s, queue)
	s.recalled[m.Clone().Topic] = err == nil
	return err
}

func (b *Box) recallFrom(ctx context.Context, s *shelf, queue cluster.Queue) error {
	if !s.mayHaveCopies {
		return nil
	}
	end, err := b.reader.MaxOffset(ctx, s.Broker, queue)
	if err != nil || end == 0 {
		return err
	}
	oldest, err := b.reader.StoredAt(ctx, s.Broker, s.Queue, s.committed)
	if err != nil || !oldest.Found {
		return err
	}
	start, err := b.reader.OffsetAt(ctx, s.Broker, queue, oldest.Time)
	if err != nil {
		return err
	}
	_, err = b.scan(ctx, cluster.Span{Broker: s.Broker, Queue: queue, From: start, Until: end}, func(m *message.Message) error {
		if letter, isCopy := letterOf(m); isCopy {
			s.redriven[letter] = true
		}
		return nil
	})
	return err
}

// partOf finds a queue's topic on its broker, in a route that is asked for once.
func (b *Box) partOf(ctx context.Context, queue cluster.Queue) (part cluster.RoutePart, exists bool, err error) {
	route, asked := b.routes[queue.Topic]
	if !asked {
		route, err = b.reader.Route(ctx, queue.Topic)
		// Open has reported the brokers that are missing.
		if err != nil && !cluster.LacksTopic(err) && !cluster.IsIncomplete(err) {
			return part, false, err
		}
		b.routes[queue.Topic] = route
	}
	index := slices.IndexFunc(route.Parts, func(part cluster.RoutePart) bool { return part.Broker.Name == queue.BrokerName })
	if index < 0 {
		return part, false, nil
	}
	return route.Parts[index], true, nil
}
