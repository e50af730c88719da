package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// slaveQuestion gets the slave as a broker with the slave's address for its master.
type slaveQuestion func(ctx context.Context, slave cluster.Broker) (map[cluster.Queue]int64, error)

// askSlaves asks all of a broker's slaves for offsets. It fails if none answers.
func askSlaves(ctx context.Context, broker cluster.Broker, ask slaveQuestion) (map[cluster.Queue]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, otherServersWait)
	defer cancel()
	answers, err := cluster.Gather(broker.Slaves, func(address string) (map[cluster.Queue]int64, error) {
		return ask(ctx, cluster.Broker{Name: broker.Name, Master: address})
	})
	if len(cluster.Failures(err)) < len(broker.Slaves) {
		return merge(answers), nil
	}
	cause := cmp.Or(cmp.Or(cluster.Failures(err)...), errors.New("it has none"))
	return nil, fmt.Errorf("the master of broker %s is down, and no slave can speak for it: %w", broker.Name, cause)
}

// offsetsOnSlaves returns the copies of the group's offsets that a dead master has left.
func (c *instance) offsetsOnSlaves(ctx context.Context, topic string, part cluster.RoutePart) (map[cluster.Queue]int64, error) {
	offsets, err := askSlaves(ctx, part.Broker, func(ctx context.Context, slave cluster.Broker) (map[cluster.Queue]int64, error) {
		// One that has not heard of the topic has not copied its offsets either.
		if _, err := c.member.Ranges(ctx, slave, topic); errors.Is(err, cluster.ErrNoTopic) {
			return nil, err
		}
		return c.member.StoredOffsets(ctx, slave, c.Group, part.Queues(topic))
	})
	if err != nil {
		return nil, &perhapsNotNewError{err}
	}
	return offsets, nil
}

// leaveWithSlaves keeps a new group's start for a master that is down. Any member that later reads
// those queues finds it there, also after a restart.
func (c *instance) leaveWithSlaves(ctx context.Context, broker cluster.Broker, starts map[cluster.Queue]int64) error {
	_, err := askSlaves(ctx, broker, func(ctx context.Context, slave cluster.Broker) (map[cluster.Queue]int64, error) {
		return nil, c.member.CommitBeforeJoining(ctx, slave, starts)
	})
	if err != nil {
		return &perhapsNotNewError{err}
	}
	return nil
}

// resumeOffset is where the group goes on in a queue: at its offset, else at the start that was left
// with a slave, else at the beginning.
func (c *instance) resumeOffset(ctx context.Context, broker cluster.Broker, queue cluster.Queue) (int64, error) {
	offset, err := c.member.ResumeOffset(ctx, broker, c.Group, queue)
	if err != nil || offset > 0 || len(broker.Slaves) == 0 {
		return offset, err
	}
	// Any failure from here on leaves the beginning, from where nothing is skipped.
	copies, _ := askSlaves(ctx, broker, func(ctx context.Context, slave cluster.Broker) (map[cluster.Queue]int64, error) {
		copied, err := c.member.ResumeOffset(ctx, slave, c.Group, queue)
		if copied == 0 {
			return nil, err
		}
		return map[cluster.Queue]int64{queue: copied}, err
	})
	start, found := copies[queue]
	if !found {
		return 0, nil
	}
	stored, err := c.member.StoredOffsets(ctx, broker, c.Group, []cluster.Queue{queue})
	if err != nil || len(stored) > 0 {
		return stored[queue], nil
	}
	// A slave also keeps the offsets of a master that has since been emptied.
	if old, err := c.member.StoredBeforeBoot(ctx, broker, queue, start-1); err != nil || !old {
		return 0, nil
	}
	return start, nil
}
