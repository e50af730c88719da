// Package dlq lists, exports and redrives a consumer group's dead letters.
//
// What has been redriven is read from the brokers, not from a file: each copy in the group's retry
// topic names its dead letter, and is kept at least as long. So a run that was killed, filtered or
// made on another machine is known to the next. The group's offset on its dead-letter topic marks
// the stretch in which nothing is left.
package dlq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/mqdual/mqdual/internal/suggest"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// Filter selects dead letters. The zero Filter selects all that wait to be redriven.
type Filter struct {
	// From and Until bound the time of dying. Until is not included.
	From  *time.Time `json:"from"`
	Until *time.Time `json:"to"`
	// Topics are the original ones.
	Topics []string `json:"topics"`
	Tags   []string `json:"tags"`
	// IDs match a letter's id, or the offset id of its original or of itself.
	IDs []string `json:"ids"`
	// Redriven also selects those that were redriven before.
	Redriven bool `json:"redriven"`
	// Limit is the most to select, or 0 for all.
	Limit int64 `json:"limit"`
}

// Box is a group's dead letters at the moment it was opened. Later ones are not in it.
type Box struct {
	reader *cluster.Reader
	group  string
	filter Filter
	// wanted holds the filter's ids in upper case, and whether each was found.
	wanted  map[string]bool
	shelves []*shelf
	// asGroup holds the readers for the brokers that show the retry topic to its own group only.
	asGroup map[string]*cluster.Reader
	// problems say what could not be read.
	problems []error
}

// shelf is one broker's dead-letter queue.
type shelf struct {
	cluster.Span
	// committed is the group's offset, below which nothing is left, or From where it has none.
	committed int64
	// redriven holds the commit log offsets of the letters that have a copy in the retry queue.
	redriven map[int64]struct{}
}

func (s *shelf) retryQueue(group string) cluster.Queue {
	return cluster.Queue{Topic: cluster.RetryPrefix + group, BrokerName: s.Broker.Name}
}

// Open finds a group's dead letters, to look at. It changes nothing.
func Open(ctx context.Context, reader *cluster.Reader, group string, filter Filter) (*Box, error) {
	return open(ctx, reader, group, filter, false)
}

// open reads the retry queue only where the group's offset shows that a redrive has begun, unless
// it must be sure: a broker that is killed forgets its last offsets.
func open(ctx context.Context, reader *cluster.Reader, group string, filter Filter, sure bool) (*Box, error) {
	b := &Box{reader: reader, group: group, filter: filter, wanted: map[string]bool{}, asGroup: map[string]*cluster.Reader{}}
	for _, id := range filter.IDs {
		b.wanted[strings.ToUpper(id)] = false
	}
	route, err := reader.Route(ctx, cluster.DeadLetterPrefix+group)
	if errors.Is(err, cluster.ErrNoTopic) {
		return b, b.checkGroup(ctx)
	}
	if err != nil {
		return nil, err
	}
	route.Parts = slices.DeleteFunc(route.Parts, func(part cluster.RoutePart) bool {
		if !part.Readable() {
			b.problems = append(b.problems, fmt.Errorf("the dead letters on %s cannot be read, as brokers before 4.9.2 leave them. Open them: %s", part.Broker.Name,
				shellescape.QuoteCommand([]string{"mqadmin", "updateTopicPerm", "-n", reader.Config().NameServers[0], "-b", part.Broker.Master, "-t", reader.FullName(route.Topic), "-p", "6"})))
		}
		return !part.Readable()
	})
	spans, err := reader.Spans(ctx, route)
	b.problems = append(b.problems, cluster.Failures(err)...)
	for _, span := range spans {
		if span.From == span.Until {
			continue
		}
		s := &shelf{Span: span, redriven: map[int64]struct{}{}}
		if err := b.recall(ctx, s, sure); err != nil {
			b.problems = append(b.problems, err)
		} else {
			b.shelves = append(b.shelves, s)
		}
	}
	return b, context.Cause(ctx)
}

// checkGroup tells a group without dead letters from a misspelt one.
func (b *Box) checkGroup(ctx context.Context) error {
	brokers, err := b.reader.Brokers(ctx)
	if err != nil {
		return err
	}
	if len(brokers) == 0 {
		return errors.New("no broker is registered with the name servers")
	}
	tables, err := cluster.Each(brokers, func(broker cluster.Broker) (map[string]cluster.GroupConfig, error) {
		return b.reader.Groups(ctx, broker)
	})
	if errors.Is(err, cluster.ErrDenied) {
		// Every group that has consumed has a retry topic, which the name servers show to anybody.
		if _, noRoute := b.reader.Route(ctx, cluster.RetryPrefix+b.group); noRoute == nil {
			return nil
		}
	}
	var known []string
	for _, table := range tables {
		known = slices.AppendSeq(known, maps.Keys(table))
	}
	if slices.Contains(known, b.group) {
		return nil
	}
	if err != nil {
		return err
	}
	return config.Errorf("cluster %s has no group %s%s", b.reader.Config().Name, b.group, suggest.Hint(b.group, known))
}

// recall finds out which of a shelf's letters have been redriven.
func (b *Box) recall(ctx context.Context, s *shelf, sure bool) error {
	offsets, err := b.reader.StoredOffsets(ctx, s.Broker, b.group, []cluster.Queue{s.Queue})
	if err != nil {
		return err
	}
	committed, begun := offsets[s.Queue]
	if committed > s.Until {
		committed = 0 // It is left from a topic that was deleted and made anew.
	}
	if s.committed = max(committed, s.From); s.committed == s.Until || !begun && !sure {
		return nil
	}
	retries := cluster.Span{Broker: s.Broker, Queue: s.retryQueue(b.group)}
	if retries.Until, err = b.reader.MaxOffset(ctx, s.Broker, retries.Queue); err != nil || retries.Until == 0 {
		return err
	}
	oldest, err := b.reader.StoredAt(ctx, s.Broker, s.Queue, s.committed)
	if err != nil || !oldest.Found {
		return err
	}
	if retries.From, err = b.reader.OffsetAt(ctx, s.Broker, retries.Queue, oldest.Time); err != nil {
		return err
	}
	_, err = b.scan(ctx, retries, func(m *message.Message) error {
		if letter, isCopy := letterOf(m); isCopy {
			s.redriven[letter] = struct{}{}
		}
		return nil
	})
	return err
}

// scan visits a span's messages in order. The error is the visitor's, or why the span is unread.
func (b *Box) scan(ctx context.Context, span cluster.Span, visit func(*message.Message) error) (cluster.SpanResult, error) {
	if !strings.HasPrefix(span.Queue.Topic, cluster.RetryPrefix) {
		return scan(ctx, b.reader, span, visit)
	}
	if reader := b.asGroup[span.Broker.Name]; reader != nil {
		return scan(ctx, reader, span, visit)
	}
	result, err := scan(ctx, b.reader, span, visit)
	if !cluster.OwnGroupOnly(err) {
		return result, err
	}
	if b.asGroup[span.Broker.Name], err = b.reader.AsGroup(ctx, span.Broker, b.group); err != nil {
		return result, err
	}
	return b.scan(ctx, span, visit)
}

func scan(ctx context.Context, reader *cluster.Reader, span cluster.Span, visit func(*message.Message) error) (cluster.SpanResult, error) {
	results, err := reader.Scan(ctx, []cluster.Span{span}, cluster.ScanOptions{}, func(stretch cluster.Stretch) error {
		for i := range stretch.Messages {
			if err := visit(&stretch.Messages[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = results[0].Err
	}
	return results[0], err
}

func (b *Box) matches(m *message.Message) bool {
	f, died := b.filter, m.StoredAt()
	if f.From != nil && died.Before(*f.From) || f.Until != nil && !died.Before(*f.Until) ||
		len(f.Topics) > 0 && !slices.Contains(f.Topics, m.Topic) || !(message.Filter{Tags: f.Tags}).AcceptsTag(m) {
		return false
	}
	if len(b.wanted) == 0 {
		return true
	}
	matched := false
	for _, id := range []string{strings.ToUpper(m.ID()), m.OriginID(), m.OffsetID()} {
		if _, wanted := b.wanted[id]; wanted {
			b.wanted[id], matched = true, true
		}
	}
	return matched
}
