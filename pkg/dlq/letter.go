package dlq

import (
	"context"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// letter is one dead letter.
type letter struct {
	*message.Message
	// name is its place in the broker's commit log, which no other message there has or will have.
	name     int64
	redriven bool
}

// copyFor is what the group gets: the letter under its original topic, with all its retries before it.
func (l letter) copyFor() cluster.Outgoing {
	return cluster.RetryCopyOf(l.Message,
		cluster.Property{Name: message.PropertyRetryTopic, Value: l.Properties.Get(message.PropertyRetryTopic)},
		cluster.Property{Name: message.PropertyRedriven, Value: l.Broker + ":" + strconv.FormatInt(l.name, 10)})
}

// letterOf names the dead letter on the same broker that a message is a copy of.
func letterOf(m *message.Message) (name int64, isCopy bool) {
	text, here := strings.CutPrefix(m.Properties.Get(message.PropertyRedriven), m.Broker+":")
	if !here {
		return 0, false
	}
	name, err := strconv.ParseInt(text, 10, 64)
	return name, err == nil
}

// bounced names the letter whose copy the broker put straight back among the dead letters. A copy
// that a consumer got and rejected has used an attempt, and is a new letter.
func bounced(m *message.Message) (name int64, did bool) {
	name, isCopy := letterOf(m)
	return name, isCopy && m.Attempt == 1
}

// walk visits a shelf's letters in order, each once however often it has bounced.
func (b *Box) walk(ctx context.Context, s *shelf, visit func(letter) error) (cluster.SpanResult, error) {
	firstHeld, standIns := int64(-1), map[int64]bool{}
	return b.scan(ctx, s.Span, func(m *message.Message) error {
		if firstHeld < 0 {
			firstHeld = m.CommitLogOffset
		}
		l := letter{Message: m, name: m.CommitLogOffset}
		if name, did := bounced(m); did {
			if name >= firstHeld || standIns[name] {
				return nil
			}
			// The letter itself has expired, and only this copy is left of it.
			l.name, standIns[name] = name, true
		}
		_, l.redriven = s.redriven[l.name]
		l.redriven = l.redriven || m.Offset < s.committed
		return visit(l)
	})
}

// selection counts what a filter takes, over all shelves.
type selection struct {
	box   *Box
	taken int64
	// passed counts the letters that match, but were redriven before.
	passed int64
}

func (s *selection) takes(l letter) bool {
	switch filter := s.box.filter; {
	case !s.box.matches(l.Message):
		return false
	case l.redriven && !filter.Redriven:
		s.passed++
		return false
	case filter.Limit > 0 && s.taken == filter.Limit:
		return false
	}
	s.taken++
	return true
}
