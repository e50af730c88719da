package lag

import (
	"context"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/dlq"
)

// leftOverOffsets says, for each offset in a dead-letter queue that a look has checked, whether it
// is from a dead-letter topic that has been deleted since.
type leftOverOffsets map[cluster.QueueOffset]bool

// checkDeadLetterOffsets makes a dead-letter queue count in full where `mqdual dlq` does not trust
// the group's offset. The offset and the range are checked only once while they stay the same.
func (s *survey) checkDeadLetterOffsets(ctx context.Context, b *brokerView, earlier leftOverOffsets) error {
	if b.stale {
		return nil
	}
	_, err := cluster.Each(s.look.Groups, func(g *Group) (none struct{}, _ error) {
		at, passedSome := b.deadLetterOffset(g)
		if !passedSome {
			return none, nil
		}
		leftOver, checked := earlier[at]
		var err error
		if !checked {
			leftOver, err = dlq.OffsetIsLeftOver(ctx, s.reader, b.Broker, g.Name, at)
		}
		s.mu.Lock()
		if err == nil {
			s.leftOvers[at] = leftOver
		} else {
			delete(b.queueCounts, at.Queue.Topic) // That makes the count unknown.
		}
		s.mu.Unlock()
		return none, s.tolerate(err)
	})
	for _, g := range s.look.Groups {
		at, _ := b.deadLetterOffset(g)
		s.mu.Lock()
		if s.leftOvers[at] {
			delete(b.Offsets[g.Name], at.Queue)
		}
		s.mu.Unlock()
	}
	return err
}

// deadLetterOffset reports whether the group's offset takes some dead letters out of its count.
func (b *brokerView) deadLetterOffset(g *Group) (at cluster.QueueOffset, passedSome bool) {
	queue := cluster.Queue{Topic: cluster.DeadLetterPrefix + g.Name, BrokerName: b.Name}
	at = cluster.QueueOffset{Queue: queue, Offset: b.Offsets[g.Name][queue], Held: b.ranges[queue]}
	_, consumed := g.online.Subscriptions[queue.Topic]
	return at, at.Offset > at.Held.Min && !consumed && b.Topics[queue.Topic].CanPull(queue)
}
