package lag

import (
	"context"
	"slices"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// readResumptions learns where the groups go on whose queues no longer hold what they had read.
func (s *survey) readResumptions(ctx context.Context, b *brokerView) error {
	b.resumptions = map[string]map[cluster.Queue]cluster.Resumption{}
	if b.stale {
		return nil // A slave may just not have copied the newest messages.
	}
	_, err := cluster.Each(s.look.Groups, func(g *Group) (none struct{}, _ error) {
		resumptions, err := s.resumptionsOf(ctx, b, g)
		s.mu.Lock()
		defer s.mu.Unlock()
		b.resumptions[g.Name] = resumptions
		return none, err
	})
	return err
}

func (s *survey) resumptionsOf(ctx context.Context, b *brokerView, g *Group) (map[cluster.Queue]cluster.Resumption, error) {
	var positions []cluster.QueueOffset
	pastEnd := map[string]bool{}
	for queue, offset := range b.Offsets[g.Name] {
		held, read := b.ranges[queue]
		if read && b.Topics[queue.Topic].CanPull(queue) && !b.Settings.Unreadable {
			positions = append(positions, cluster.QueueOffset{Queue: queue, Offset: offset, Held: held})
			pastEnd[queue.Topic] = pastEnd[queue.Topic] || offset > held.Max
		}
	}
	if len(g.online.Members) > 0 {
		// The members check their own bookmarks.
		positions = slices.DeleteFunc(positions, func(p cluster.QueueOffset) bool { return !pastEnd[p.Queue.Topic] })
	}
	resumptions, err := s.reader.Resumptions(ctx, b.Broker, g.Name, positions)
	for _, failure := range cluster.Failures(err) {
		if err := s.tolerate(failure); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, nil // The lag of an offset past the end is then unknown.
	}
	return resumptions, nil
}
