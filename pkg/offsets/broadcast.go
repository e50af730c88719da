package offsets

import (
	"context"
	"slices"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// checkKeepsOffsets refuses a stopped group that has read a topic without storing any offset. That is
// the only trace that a broadcast group leaves on a 4.x broker.
func (p *groupReset) checkKeepsOffsets(ctx context.Context) error {
	if len(p.Members) > 0 {
		return nil
	}
	for _, topic := range p.Topics() {
		queues := queuesOf(p.routes[topic])
		queues = slices.DeleteFunc(queues, func(queue cluster.Queue) bool {
			return !slices.ContainsFunc(p.brokers, func(broker cluster.Broker) bool { return broker.Name == queue.BrokerName })
		})
		if slices.ContainsFunc(queues, func(queue cluster.Queue) bool { return p.now.offset(queue) != nil }) {
			continue
		}
		delivered, err := eachBroker(ctx, p.site.brokersOf(queues), func(broker cluster.Broker) (bool, error) {
			if p.now.serverSide[broker.Name] {
				return false, nil
			}
			return p.site.Reader.HasDelivered(ctx, broker, p.Group, topic)
		})
		if err != nil {
			return err
		}
		if !slices.Contains(delivered, true) {
			continue
		}
		at, err := p.site.position(ctx, p.Group, queues) // The plan may have only some of the queues.
		if err != nil {
			return err
		}
		if len(at.offsets) == 0 {
			return change.RefuseFor(ErrLocalOffsets,
				"group %s has read %s and stored no offset, so it broadcasts or keeps its offsets elsewhere", p.Group, topic)
		}
	}
	return nil
}
