package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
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

// RangesBeyond is EndsBeyond for the queues that still hold messages. To an account that may not ask
// for a queue's start, expired messages count as held.
func (r *Reader) RangesBeyond(ctx context.Context, broker Broker, topic string, from int) (map[Queue]Range, error) {
	return r.rangesBeyond(ctx, broker, topic, from, from+emptyRun)
}

func (r *Reader) rangesBeyond(ctx context.Context, broker Broker, topic string, from, until int) (map[Queue]Range, error) {
	ends, err := r.endsBeyond(ctx, broker, topic, from, until)
	if err != nil {
		return nil, err
	}
	queues := slices.Collect(maps.Keys(ends))
	ranges, err := Each(queues, func(queue Queue) (Range, error) {
		held, err := r.Range(ctx, broker, queue)
		if IsWithheld(err) {
			return Range{Max: ends[queue]}, nil
		}
		return held, err
	})
	holding := map[Queue]Range{}
	for i, held := range ranges {
		if held.Min < held.Max {
			holding[queues[i]] = held
		}
	}
	return holding, err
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

// Stranded is what a group has left in queues that no consumer can pull.
type Stranded struct {
	Messages int64
	// QueuesNeeded is the readQueueNums that would reach all of them.
	QueuesNeeded int
}

// CountStranded takes the result of RangesBeyond and a group's offsets. Without offsets, every message counts.
func CountStranded(ranges map[Queue]Range, offsets map[Queue]int64) (stranded Stranded) {
	for queue, held := range ranges {
		if unread := held.Unread(offsets[queue]); unread > 0 {
			stranded.Messages += unread
			stranded.QueuesNeeded = max(stranded.QueuesNeeded, queue.QueueId+1)
		}
	}
	return stranded
}

// checkBeyond fails if the topic has messages in queues that cannot be pulled, as after a shrink.
func (r *Reader) checkBeyond(ctx context.Context, topic string, part RoutePart) error {
	ranges, err := r.rangesBeyond(ctx, part.Broker, topic, part.ReadQueues, max(part.ReadQueues, part.WriteQueues)+longEmptyRun)
	if err != nil {
		return err
	}
	stranded := CountStranded(ranges, nil)
	if stranded.Messages == 0 {
		return nil
	}
	cause := fmt.Errorf("only %d of its %d queues can be read, and the others hold %s; raise readQueueNums to %[2]d",
		part.ReadQueues, stranded.QueuesNeeded, words.Count(stranded.Messages, "message"))
	return r.unreadable(topic, part, cause)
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
