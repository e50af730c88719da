package dlq

import (
	"context"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// findCopies finds out which of a queue's letters have been redriven through the group's retry topic.
func (d *DeadLetters) findCopies(ctx context.Context, s *brokerQueue, sure bool) error {
	offsets, err := d.reader.StoredOffsets(ctx, s.Broker, d.group, []cluster.Queue{s.Queue})
	if err != nil {
		return err
	}
	committed, begun := offsets[s.Queue]
	if committed > s.Until {
		committed = 0 // It is left from a topic that was deleted and made anew.
	}
	s.committed = max(committed, s.From)
	leftOver, err := d.offsetIsLeftOver(ctx, s)
	if err != nil {
		return err
	}
	if leftOver {
		s.committed = s.From
	}
	s.mayHaveCopies = s.committed < s.Until && (begun || sure)
	return d.findCopiesIn(ctx, s, s.retryQueue(d.group))
}

// OffsetIsLeftOver reports whether a group's offset in its dead-letter queue is not trusted, so that
// every letter there counts. The offset must be above the queue's first one.
func OffsetIsLeftOver(
	ctx context.Context, reader *cluster.Reader, broker cluster.Broker, group string, at cluster.QueueOffset,
) (bool, error) {
	if at.PastEnd() {
		return true, nil
	}
	span := cluster.Span{Broker: broker, Queue: at.Queue, From: at.Held.Min, Until: at.Held.Max, Held: at.Held}
	return newDeadLetters(reader, group, Filter{}).offsetIsLeftOver(ctx, &brokerQueue{Span: span, committed: at.Offset})
}

// offsetIsLeftOver reports whether the group's offset belongs to a dead-letter topic that has been
// deleted since, as 4.x keeps such offsets. The last letter that it has passed then has no copy.
func (d *DeadLetters) offsetIsLeftOver(ctx context.Context, s *brokerQueue) (bool, error) {
	if s.committed == s.From {
		return false, nil
	}
	if d.reader.DeletesOffsetsWithTopic(ctx, s.Broker) {
		return false, nil
	}
	last := newBrokerQueue(s.Span)
	last.committed = s.committed - 1
	last.mayHaveCopies = true
	last.From, last.Until = last.committed, s.committed
	if err := d.findCopiesIn(ctx, last, last.retryQueue(d.group)); err != nil {
		return false, err
	}
	waits := false
	_, err := d.walk(ctx, last, func(l letter) error {
		waits = !l.redriven
		return nil
	})
	return waits, err
}

// findPopCopies does the same for the retry topic of POP that belongs to a letter's topic.
func (d *DeadLetters) findPopCopies(ctx context.Context, s *brokerQueue, m *message.Message) error {
	if !s.mayHaveCopies || s.popTopicsRead[m.Topic] {
		return nil
	}
	queue := d.popQueue(s, m.Topic)
	if !cluster.WasPopped(m) {
		// Under ACL, asking the broker would take a right that other groups have no use for.
		_, exists, err := d.partOf(ctx, queue)
		if err != nil || !exists {
			return err
		}
	}
	err := d.findCopiesIn(ctx, s, queue)
	s.popTopicsRead[m.Clone().Topic] = err == nil
	return err
}

func (d *DeadLetters) findCopiesIn(ctx context.Context, s *brokerQueue, queue cluster.Queue) error {
	if !s.mayHaveCopies {
		return nil
	}
	end, err := d.reader.MaxOffset(ctx, s.Broker, queue)
	if err != nil || end == 0 {
		return err
	}
	oldest, err := d.reader.StoredAt(ctx, s.Broker, s.Queue, s.committed)
	if err != nil || !oldest.Found {
		return err
	}
	start, err := d.reader.OffsetAt(ctx, s.Broker, queue, oldest.Time)
	if err != nil {
		return err
	}
	_, err = d.scan(ctx, cluster.Span{Broker: s.Broker, Queue: queue, From: start, Until: end}, func(m *message.Message) error {
		if letter, isCopy := letterOf(m); isCopy {
			s.redriven[letter] = true
		}
		return nil
	})
	return err
}

// partOf finds a queue's topic on its broker, in a route that is asked for once.
func (d *DeadLetters) partOf(ctx context.Context, queue cluster.Queue) (part cluster.RoutePart, exists bool, err error) {
	route, asked := d.routes[queue.Topic]
	if !asked {
		route, err = d.reader.Route(ctx, queue.Topic)
		// Open has reported the brokers that are missing.
		if !cluster.Usable(err) && !cluster.LacksTopic(err) {
			return part, false, err
		}
		d.routes[queue.Topic] = route
	}
	part, exists = route.Part(queue.BrokerName)
	return part, exists, nil
}
