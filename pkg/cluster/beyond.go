package cluster

import (
	"context"
	"fmt"
	"sync"

	"github.com/mqdual/mqdual/internal/words"
)

// No request lists the queues that a shrunk topic has left behind, so they are asked for by id. The
// search ends after this many ids in a row that have never held a message.
const (
	emptyRun = 16
	// longEmptyRun is for commands that read one topic, and can afford more requests.
	longEmptyRun = 64
)

// EndsBeyond returns the ends of a topic's queues from an id on, usually readQueueNums, that have
// ever held a message. Consumers cannot pull from those. It needs no more rights than consuming does.
func (r *Reader) EndsBeyond(ctx context.Context, broker Broker, topic string, from int) (map[Queue]int64, error) {
	return r.endsBeyond(ctx, broker, topic, from, from+emptyRun)
}

// endsBeyond asks for all ids below until, and for more as long as it finds messages.
func (r *Reader) endsBeyond(ctx context.Context, broker Broker, topic string, from, until int) (map[Queue]int64, error) {
	found := map[Queue]int64{}
	for from < until {
		queues := make([]Queue, until-from)
		for i := range queues {
			queues[i] = Queue{Topic: topic, BrokerName: broker.Name, QueueId: from + i}
		}
		ends, err := Each(queues, func(queue Queue) (int64, error) { return r.MaxOffset(ctx, broker, queue) })
		if err != nil {
			return found, err
		}
		from = until
		for i, queue := range queues {
			if ends[i] > 0 {
				found[queue], until = ends[i], max(until, queue.QueueId+1+emptyRun)
			}
		}
	}
	return found, nil
}

// checkBeyond fails if the topic has messages in queues that cannot be pulled, as after a shrink.
func (r *Reader) checkBeyond(ctx context.Context, topic string, part RoutePart) error {
	ends, err := r.endsBeyond(ctx, part.Broker, topic, part.ReadQueues, max(part.ReadQueues, part.WriteQueues)+longEmptyRun)
	if err != nil {
		return err
	}
	var count int64
	queuesNeeded := 0
	for queue, end := range ends {
		// An account that may not ask for the start is told of expired messages too.
		if held, err := r.Range(ctx, part.Broker, queue); err == nil {
			end = held.Max - held.Min
		}
		if end > 0 {
			count, queuesNeeded = count+end, max(queuesNeeded, queue.QueueId+1)
		}
	}
	if count == 0 {
		return nil
	}
	return r.unreadable(topic, part, fmt.Errorf("only %d of its %d queues can be read, and the others hold %s; raise readQueueNums to %[2]d",
		part.ReadQueues, queuesNeeded, words.Count(count, "message")))
}

// beyondChecks spares a reader that looks again and again the search of a topic that has not changed.
type beyondChecks struct {
	// passed holds the TopicConfig with which each broker last passed.
	passed sync.Map
}

func (c *beyondChecks) check(ctx context.Context, r *Reader, topic string, part RoutePart) error {
	last, _ := c.passed.Load(part.Broker.Name)
	if last == part.TopicConfig && part.WriteQueues <= part.ReadQueues {
		return nil
	}
	c.passed.Delete(part.Broker.Name)
	err := r.checkBeyond(ctx, topic, part)
	if err == nil {
		c.passed.Store(part.Broker.Name, part.TopicConfig)
	}
	return err
}
