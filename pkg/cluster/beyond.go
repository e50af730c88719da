package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mqdual/mqdual/internal/words"
)

// No request lists the queues that a shrunk topic has left behind, so they are asked for by id.
const (
	// EmptyIDs is the number of ids in a row that have never held a message, after which a search ends.
	EmptyIDs = 16
	// moreEmptyIDs is for commands that read one topic, and can afford more requests.
	moreEmptyIDs = 64
)

// BeyondSearch asks for a topic's queue ids from From up to, but without, Until. After each that has
// held a message, it asks for EmptyIDs more.
type BeyondSearch struct {
	Topic       string
	From, Until int
}

// BeyondResult is what some searches have found.
type BeyondResult struct {
	// Ends are those of the queues that have ever held a message.
	Ends map[Queue]int64
	// Failed has an error for each topic whose search the broker answered with one.
	Failed map[string]error
}

// SearchBeyond makes searches side by side, at most one for each topic. It needs no more rights than
// consuming does. Its error is a broker that cannot be reached.
func (r *Reader) SearchBeyond(ctx context.Context, broker Broker, searches ...BeyondSearch) (BeyondResult, error) {
	result := BeyondResult{Ends: map[Queue]int64{}, Failed: map[string]error{}}
	var mu sync.Mutex
	for len(searches) > 0 {
		var queues []Queue
		for _, search := range searches {
			for id := search.From; id < search.Until; id++ {
				queues = append(queues, Queue{Topic: search.Topic, BrokerName: broker.Name, QueueId: id})
			}
		}
		lastUsed := map[string]int{}
		_, err := Each(queues, func(queue Queue) (none struct{}, _ error) {
			end, err := r.MaxOffset(ctx, broker, queue)
			mu.Lock()
			defer mu.Unlock()
			if IsErrorReply(err) {
				result.Failed[queue.Topic] = err
				return none, nil
			}
			if end > 0 {
				result.Ends[queue] = end
				lastUsed[queue.Topic] = max(lastUsed[queue.Topic], queue.QueueId)
			}
			return none, err
		})
		if err != nil {
			return result, err
		}
		var further []BeyondSearch
		for _, search := range searches {
			if id, used := lastUsed[search.Topic]; used && id+1+EmptyIDs > search.Until {
				further = append(further, BeyondSearch{Topic: search.Topic, From: search.Until, Until: id + 1 + EmptyIDs})
			}
		}
		searches = further
	}
	return result, nil
}

// RangesBeyond returns a topic's queues from an id on, usually readQueueNums, that still hold messages.
// To an account that may not ask for a queue's start, expired messages count as held.
func (r *Reader) RangesBeyond(ctx context.Context, broker Broker, topic string, from int) (map[Queue]Range, error) {
	return r.rangesBeyond(ctx, broker, BeyondSearch{Topic: topic, From: from, Until: from + EmptyIDs})
}

func (r *Reader) rangesBeyond(ctx context.Context, broker Broker, search BeyondSearch) (map[Queue]Range, error) {
	found, err := r.SearchBeyond(ctx, broker, search)
	if err := cmp.Or(err, found.Failed[search.Topic]); err != nil {
		return nil, err
	}
	queues := slices.Collect(maps.Keys(found.Ends))
	ranges, err := Each(queues, func(queue Queue) (Range, error) {
		held, err := r.Range(ctx, broker, queue)
		if IsWithheld(err) {
			return Range{Max: found.Ends[queue]}, nil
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
	search := BeyondSearch{Topic: topic, From: part.ReadQueues, Until: max(part.ReadQueues, part.WriteQueues) + moreEmptyIDs}
	ranges, err := r.rangesBeyond(ctx, part.Broker, search)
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
