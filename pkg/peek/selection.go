package peek

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

const (
	// maxSelectedBody is the largest body that a selection keeps.
	maxSelectedBody = 64 << 10
	// maxSelectionBytes bounds a selection that has no limit.
	maxSelectionBytes = 16 << 20
)

// selection keeps the first or the last of the messages that it is given in any order: one more than
// the limit, which shows that there are more. It is safe for concurrent use.
type selection struct {
	first bool
	// keep is 0 where all are wanted.
	keep int

	mu       sync.Mutex
	messages []*message.Message
	bytes    int
	// overflowed is set once all were wanted and did not fit. ranges then says where they lie.
	overflowed bool
	ranges     map[cluster.Queue]cluster.Range
}

func (r *reading) newSelection(first bool) *selection {
	s := &selection{first: first, ranges: map[cluster.Queue]cluster.Range{}}
	if r.Limit > 0 {
		s.keep = min(r.Limit, math.MaxInt32/2) + 1
	}
	return s
}

func (s *selection) add(m *message.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := cluster.Queue{BrokerName: m.Broker, QueueId: m.Queue}
	found, known := s.ranges[queue]
	if !known {
		found.Min = m.Offset
	}
	s.ranges[queue] = cluster.Range{Min: min(found.Min, m.Offset), Max: max(found.Max, m.Offset+1)}
	if s.overflowed {
		return
	}
	kept := keepable(m, maxSelectedBody)
	s.messages = append(s.messages, kept)
	s.bytes += sizeOf(kept)
	switch {
	case s.keep == 0 && s.bytes > maxSelectionBytes:
		s.messages, s.overflowed = nil, true
	case s.keep > 0 && len(s.messages) > 2*s.keep:
		s.trim()
	}
}

func (s *selection) trim() {
	slices.SortFunc(s.messages, cluster.CompareStoring)
	switch surplus := len(s.messages) - s.keep; {
	case s.keep == 0 || surplus <= 0:
	case s.first:
		s.messages = slices.Delete(s.messages, s.keep, len(s.messages))
	default:
		s.messages = slices.Delete(s.messages, 0, surplus)
	}
}

// sorted returns what is kept, oldest first.
func (s *selection) sorted() []*message.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trim()
	return s.messages
}

// narrow cuts spans down to the stretches in which the messages lay.
func (s *selection) narrow(spans []cluster.Span) []cluster.Span {
	spans = slices.Clone(spans)
	for i, span := range spans {
		found := s.ranges[cluster.Queue{BrokerName: span.Queue.BrokerName, QueueId: span.Queue.QueueId}]
		spans[i].From, spans[i].Until = found.Min, found.Max
	}
	return spans
}

// showSelection shows as many of its messages as the limit allows.
func (r *reading) showSelection(ctx context.Context, s *selection) error {
	messages := s.sorted()
	if !s.first && r.Limit > 0 && len(messages) > r.Limit {
		messages, r.More = messages[len(messages)-r.Limit:], true
	}
	for _, m := range messages {
		if err := r.show(ctx, m); err != nil {
			return err
		}
	}
	return nil
}
