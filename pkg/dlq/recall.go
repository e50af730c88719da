package dlq

import (
	"context"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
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
	leftOver, err := b.offsetIsLeftOver(ctx, s)
	if err != nil {
		return err
	}
	if leftOver {
		s.committed = s.From
	}
	s.mayHaveCopies = s.committed < s.Until && (begun || sure)
	return b.recallFrom(ctx, s, s.retryQueue(b.group))
}

// offsetIsLeftOver reports whether the group's offset belongs to a dead-letter topic that has been
// deleted since, as 4.x keeps such offsets. The last letter that it has passed then has no copy.
func (b *Box) offsetIsLeftOver(ctx context.Context, s *shelf) (bool, error) {
	if s.committed == s.From {
		return false, nil
	}
	if version, err := b.reader.Version(ctx, s.Broker); err == nil && version >= wire.Version5 {
		return false, nil
	}
	last := &shelf{Span: s.Span, committed: s.committed - 1, mayHaveCopies: true, redriven: map[name]bool{}, recalled: map[string]bool{}}
	last.From, last.Until = last.committed, s.committed
	if err := b.recallFrom(ctx, last, last.retryQueue(b.group)); err != nil {
		return false, err
	}
	waits := false
	_, err := b.walk(ctx, last, func(l letter) error {
		waits = !l.redriven
		return nil
	})
	return waits, err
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
		if !cluster.Usable(err) && !cluster.LacksTopic(err) {
			return part, false, err
		}
		b.routes[queue.Topic] = route
	}
	part, exists = route.Part(queue.BrokerName)
	return part, exists, nil
}
