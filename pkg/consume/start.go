package consume

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// seedingPause is how long another copy gets to finish committing a new group's start.
const seedingPause = 500 * time.Millisecond

// seed commits the start of a group that has no offset on a topic, on every queue. Left to the
// brokers, "latest" would replay a young queue, and would move on at every restart.
//
// late is set when the topic could not be reached at first. Then "latest" still means the time
// at which the consumer started, so that nothing sent since is skipped.
func (c *instance) seed(ctx context.Context, route cluster.Route, late bool) error {
	queues := route.Queues()
	stored, err := c.storedOffsets(ctx, route)
	if len(stored) == 0 && err == nil {
		from := c.From
		if late && from.Latest() {
			from = config.Start{Time: c.created}
		}
		var starts []int64
		starts, err = cluster.Each(queues, func(queue cluster.Queue) (int64, error) {
			return c.offsetOf(ctx, from, route.Broker(queue.BrokerName), queue)
		})
		if err == nil {
			// Looking again after the starts are read means that a copy that got there first wins,
			// and that of two at once neither can skip what the other has promised to read.
			stored, err = c.storedOffsets(ctx, route)
		}
		if len(stored) == 0 && err == nil {
			return c.commitStarts(ctx, route, starts, from)
		}
	}
	switch {
	case c.From.Earliest:
		return nil // A queue with no offset is read from its beginning anyway.
	case len(stored) == 0:
		return err // A broker that did not answer may be the one that holds the offsets.
	case len(stored) < len(queues) && err == nil:
		return cluster.Sleep(ctx, seedingPause)
	}
	return nil
}

func (c *instance) offsetOf(ctx context.Context, from config.Start, broker cluster.Broker, queue cluster.Queue) (int64, error) {
	switch {
	case from.Latest():
		return c.member.MaxOffset(ctx, broker, queue)
	case from.Earliest:
		// Reading the queue's start directly needs a right that consumers lack.
		stored, err := c.member.StoredAt(ctx, broker, queue, 0)
		return stored.Held.Min, err
	}
	return c.member.OffsetAt(ctx, broker, queue, from.Time)
}

// commitStarts keeps trying, since a group that is left with some of its offsets would read the
// other queues from their beginning. For that reason it also outlasts a stop by one timeout.
func (c *instance) commitStarts(ctx context.Context, route cluster.Route, starts []int64, from config.Start) error {
	startOf := map[cluster.Queue]int64{}
	for i, queue := range route.Queues() {
		startOf[queue] = starts[i]
	}
	committed := c.troubles.persist(ctx, "committing the start of "+route.Topic, func() error {
		_, err := cluster.Each(route.Parts, func(part cluster.RoutePart) (struct{}, error) {
			offsets := map[cluster.Queue]int64{}
			for _, queue := range part.Queues(route.Topic) {
				offsets[queue] = startOf[queue]
			}
			return struct{}{}, c.member.CommitBeforeJoining(context.WithoutCancel(ctx), part.Broker, offsets)
		})
		return err
	})
	if !committed {
		return ctx.Err()
	}
	c.log.Info("the group is new on this topic", "topic", route.Topic, "from", from.String())
	return nil
}

// storedOffsets returns the group's offsets on a topic: with an error, those that could be read.
func (c *instance) storedOffsets(ctx context.Context, route cluster.Route) (map[cluster.Queue]int64, error) {
	type answer struct {
		offsets map[cluster.Queue]int64
		err     error
	}
	answers, _ := cluster.Each(route.Parts, func(part cluster.RoutePart) (answer, error) {
		offsets, err := c.member.StoredOffsets(ctx, part.Broker, c.Group, part.Queues(route.Topic))
		return answer{offsets, err}, nil
	})
	stored := map[cluster.Queue]int64{}
	var err error
	for _, a := range answers {
		maps.Copy(stored, a.offsets)
		err = cmp.Or(err, a.err)
	}
	return stored, err
}
