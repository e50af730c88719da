package lag

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// No request lists the queues that a shrunk topic has left behind, so a look asks for the ids after
// the last one. Where one of them has held a message, cluster.EndsBeyond searches on.
const (
	// topicProbes and retryProbes are the most ids that are asked for in one topic.
	topicProbes, retryProbes = 16, 4
	// probeBudget is shared by a broker's topics of each kind, unless an exit code rests on them.
	probeBudget = 128
)

// readRanges reads the range of every queue of the wanted topics, also of those that consumers cannot
// pull. wanted is true for the topics on which a limit or a wait depends.
func (s *survey) readRanges(ctx context.Context, b *brokerView, wanted map[string]bool) error {
	search := rangeSearch{survey: s, broker: b, listed: map[string]bool{}, unlisted: map[cluster.Queue]bool{}, failed: map[string]bool{}}
	b.ranges, b.queueCounts = map[cluster.Queue]cluster.Range{}, map[string]int{}
	var topics []string
	retryTopics := 0
	for topic := range wanted {
		if _, exists := b.Topics[topic]; exists {
			topics = append(topics, topic)
			if strings.HasPrefix(topic, cluster.RetryPrefix) {
				retryTopics++
			}
		}
	}

	var calls []func() error
	probed := map[string]int{}
	for _, topic := range topics {
		calls = append(calls, func() error { return search.list(ctx, topic) })
		first := b.configuredQueues(topic)
		probed[topic] = first
		if group, isRetry := strings.CutPrefix(topic, cluster.RetryPrefix); isRetry {
			// Send-backs go by the group's count, which the topic does not follow.
			probed[topic] = max(first+probesOf(retryProbes, retryTopics, wanted[topic]), min(b.Groups[group].RetryQueues, first+probeBudget))
		} else if !strings.HasPrefix(topic, cluster.DeadLetterPrefix) {
			probed[topic] += max(probesOf(topicProbes, len(topics)-retryTopics, wanted[topic]), 1)
		}
		for id := first; id < probed[topic]; id++ {
			calls = append(calls, func() error { return search.probe(ctx, cluster.Queue{Topic: topic, BrokerName: b.Name, QueueId: id}) })
		}
	}
	err := callAll(calls)
	if err == nil {
		err = search.searchOn(ctx, probed)
	}
	if err == nil {
		err = search.readUnlisted(ctx)
	}
	if err != nil {
		return err
	}
	for topic := range search.listed {
		if !search.failed[topic] {
			b.queueCounts[topic] = 0
		}
	}
	for queue := range b.ranges {
		if count, whole := b.queueCounts[queue.Topic]; whole {
			b.queueCounts[queue.Topic] = max(count, queue.QueueId+1)
		}
	}
	return nil
}

// probesOf is one topic's share of the budget.
func probesOf(most, topics int, decisive bool) int {
	if decisive {
		return most
	}
	return min(most, probeBudget/topics)
}

func (b *brokerView) configuredQueues(topic string) int {
	return max(b.Topics[topic].ReadQueues, b.Topics[topic].WriteQueues)
}

func callAll(calls []func() error) error {
	_, err := cluster.Each(calls, func(call func() error) (struct{}, error) { return struct{}{}, call() })
	return err
}

// rangeSearch is readRanges in progress on one broker. The survey's lock guards its maps.
type rangeSearch struct {
	*survey
	broker *brokerView
	// listed are the topics whose table the broker has given, and failed those with a refused request.
	listed, failed map[string]bool
	// unlisted are the queues that may hold messages, and that no table has.
	unlisted map[cluster.Queue]bool
}

// record runs keep under the lock if a request about a topic has succeeded.
func (s rangeSearch) record(topic string, err error, keep func()) error {
	s.mu.Lock()
	if err == nil {
		keep()
	} else {
		s.failed[topic] = true
	}
	s.mu.Unlock()
	return s.tolerate(err)
}

func (s rangeSearch) list(ctx context.Context, topic string) error {
	table, err := s.reader.Ranges(ctx, s.broker.Broker, topic)
	return s.record(topic, err, func() {
		s.listed[topic] = true
		maps.Copy(s.broker.ranges, table)
	})
}

func (s rangeSearch) probe(ctx context.Context, queue cluster.Queue) error {
	end, err := s.reader.MaxOffset(ctx, s.broker.Broker, queue)
	return s.record(queue.Topic, err, func() {
		if end > 0 {
			s.unlisted[queue] = true
		}
	})
}

// searchOn looks past the probed ids in the topics that show signs of more queues.
func (s rangeSearch) searchOn(ctx context.Context, probed map[string]int) error {
	b, signs := s.broker, map[string]bool{}
	for _, g := range s.look.Groups {
		for queue := range b.Offsets[g.Name] {
			if s.listed[queue.Topic] && queue.QueueId >= b.configuredQueues(queue.Topic) {
				s.unlisted[queue] = true
			}
		}
	}
	for queue := range s.unlisted {
		signs[queue.Topic] = true
	}
	var calls []func() error
	for topic := range s.listed {
		next := cluster.Queue{Topic: topic, BrokerName: b.Name, QueueId: probed[topic]}
		usedRetries := strings.HasPrefix(topic, cluster.RetryPrefix) && b.ranges[cluster.Queue{Topic: topic, BrokerName: b.Name}].Max > 0
		if usedRetries && next.QueueId == b.configuredQueues(topic) {
			calls = append(calls, func() error { return s.probeAndSearch(ctx, next) })
		} else if signs[topic] {
			calls = append(calls, func() error { return s.search(ctx, next) })
		}
	}
	return callAll(calls)
}

func (s rangeSearch) probeAndSearch(ctx context.Context, queue cluster.Queue) error {
	end, err := s.reader.MaxOffset(ctx, s.broker.Broker, queue)
	if end > 0 {
		return s.search(ctx, queue)
	}
	return s.record(queue.Topic, err, func() {})
}

func (s rangeSearch) search(ctx context.Context, from cluster.Queue) error {
	ends, err := s.reader.EndsBeyond(ctx, s.broker.Broker, from.Topic, from.QueueId)
	return s.record(from.Topic, err, func() {
		for queue := range ends {
			s.unlisted[queue] = true
		}
	})
}

func (s rangeSearch) readUnlisted(ctx context.Context) error {
	b := s.broker
	// A 4.x broker's table lacks the queues that are only read.
	for topic := range s.listed {
		for id := b.Topics[topic].WriteQueues; id < b.Topics[topic].ReadQueues; id++ {
			queue := cluster.Queue{Topic: topic, BrokerName: b.Name, QueueId: id}
			if _, listed := b.ranges[queue]; !listed {
				s.unlisted[queue] = true
			}
		}
	}
	_, err := cluster.Each(slices.Collect(maps.Keys(s.unlisted)), func(queue cluster.Queue) (struct{}, error) {
		held, err := s.reader.Range(ctx, b.Broker, queue)
		return struct{}{}, s.record(queue.Topic, err, func() { b.ranges[queue] = held })
	})
	return err
}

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
		if read && b.Topics[queue.Topic].CanPull(queue) {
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
