package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// clockMargin allows for a time on a copy that a producer or another cluster took.
const clockMargin = 5 * time.Second

// content tells messages apart where ids repeat.
type content struct {
	id   string
	body uint64
}

func contentOf(m *message.Message) content { return content{m.ID(), xxhash.Sum64(m.Body)} }

// searchByTime finds the states of messages whose trails hold no position, by reading what the target
// stored at the time. They are copies of retries, and those with a trail of version 1.
func (s *Sink) searchByTime(ctx context.Context, target *layout, messages []*returning) error {
	if len(messages) == 0 {
		return nil
	}
	wanted := map[content][]*returning{}
	for _, e := range messages {
		key := contentOf(e.Message)
		wanted[key] = append(wanted[key], e)
	}
	spans, spansErr := s.writer.Spans(ctx, target.route)
	from, to := timesIn(target.place, messages)
	_, readErr := s.writer.Sift(ctx, spans, from, to, func(m *message.Message) bool {
		key := contentOf(m)
		for _, e := range wanted[key] {
			e.state = stored
		}
		delete(wanted, key)
		return false
	})
	if len(wanted) == 0 {
		return nil
	}
	expiredBefore, err := s.writer.ExpiredBefore(ctx, spans)
	for _, e := range messages {
		if e.state == lost && e.FirstStoredAt().Before(expiredBefore) {
			e.state = expired
		}
	}
	if _, damaged := errors.AsType[*cluster.CorruptError](readErr); damaged {
		readErr = nil // It will never be read, and at worst a message is repeated.
	}
	return errors.Join(target.missing, spansErr, readErr, err)
}

// timesIn bounds when a place stored the originals of the messages.
func timesIn(place cluster.Place, messages []*returning) (from, to time.Time) {
	from = messages[0].FirstStoredAt()
	for _, e := range messages {
		first := e.FirstStoredAt()
		latest := e.storedInTargetBy(place)
		if first.Before(from) {
			from = first
		}
		if latest.After(to) {
			to = latest
		}
	}
	return from.Add(-clockMargin), to.Add(clockMargin)
}
