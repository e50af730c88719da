package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mqdual/mqdual/internal/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

const (
	// indexPage is the most entries that a broker's index returns at once: the newest ones.
	indexPage = 64
	// indexTick is the precision of the times in the index, which rounds them down.
	indexTick = time.Second
)

// ErrNoIndex is a broker that does not find messages that it is known to hold.
var ErrNoIndex = errors.New("its index lacks the topic's newest message, so messageIndexEnable is probably off")

// Search is a look for messages in one broker's index.
type Search struct {
	// Spans are the topic's queues on that broker. Only messages within them are found.
	Spans []Span
	// Term is a key or an id.
	Term string
	// Match says whether a message is wanted. The index holds only hashes, of keys and ids alike.
	Match func(*message.Message) bool
	// Since, unless zero, is a time before which the spans hold nothing, so the search ends there.
	Since time.Time
	// Enough, if above 0, ends the search once at least that many of the newest are found.
	Enough int
}

// Found is what a search gave.
type Found struct {
	// Messages are in the order of storing, and share no memory with a reply.
	Messages []*message.Message
	// BatchIDsHidden is set on releases that index a Java 5.x batch only under the batch's own id.
	BatchIDsHidden bool
}

// Lookup finds a term's messages, however many there are. What was found comes with any error.
func (r *Reader) Lookup(ctx context.Context, search Search) (Found, error) {
	if CountOffsets(search.Spans) == 0 {
		return Found{}, nil
	}
	l := lookup{Search: search, reader: r, seen: map[int64]bool{}}
	err := l.run(ctx)
	slices.SortFunc(l.Messages, func(a, b *message.Message) int { return cmp.Compare(a.CommitLogOffset, b.CommitLogOffset) })
	return l.Found, err
}

type lookup struct {
	Search
	Found
	reader *Reader
	// seen holds the commit log offsets of the entries read so far.
	seen map[int64]bool
	// unreadable are the wanted messages that are corrupt.
	unreadable []error
}

// run pages backwards in time. Where one tick has more entries than a page, it reads that tick
// from the queues.
func (l *lookup) run(ctx context.Context) error {
	for end := int64(math.MaxInt64); l.Enough <= 0 || len(l.Messages) < l.Enough; {
		known := len(l.seen)
		entries, oldest, err := l.page(ctx, end)
		if err != nil {
			return err
		}
		if entries < indexPage || oldest.Before(l.Since) {
			break
		}
		if end = min(end, oldest.UnixMilli()); len(l.seen) > known {
			continue
		}
		end -= indexTick.Milliseconds()
		if err := l.readQueues(ctx, time.UnixMilli(end), oldest.Add(time.Millisecond)); err != nil {
			return err
		}
	}
	return errors.Join(l.unreadable...)
}

// indexRequest asks for the newest page of messages with a key or id, up to a store time.
func (r *Reader) indexRequest(topic, term string, end int64) request {
	return request{
		code: wire.QueryByKey, action: "search the index for", subject: topic, right: "Sub or Get on the topic",
		fields: wire.Fields{
			wire.Text("topic", r.names.wrap(topic)), wire.Text("key", term), wire.Number("maxNum", indexPage),
			wire.Text("beginTimestamp", "0"), wire.Number("endTimestamp", end),
		},
	}
}

func (l *lookup) page(ctx context.Context, end int64) (entries int, oldest time.Time, err error) {
	broker, topic := l.Spans[0].Broker, l.Spans[0].Queue.Topic
	q := l.reader.indexRequest(topic, l.Term, end)
	reply, err := l.reader.ask(ctx, broker, q)
	if err != nil && !replied(err, wire.NotFound) {
		return 0, oldest, err
	}
	l.BatchIDsHidden = reply.Version < wire.Version5
	for records := reply.Body; len(records) > 0; entries++ {
		var m message.Message
		if records, err = wire.ReadRecord(records, &m); m.StoredMillis == 0 && err != nil {
			return 0, oldest, l.reader.failure(broker.label(), q, nil, err)
		}
		if entries == 0 || m.StoredAt().Before(oldest) {
			oldest = m.StoredAt()
		}
		// Another topic's key can have the same hash.
		if m.Topic != l.reader.names.wrap(topic) {
			l.seen[m.CommitLogOffset] = true
			continue
		}
		queue := Queue{Topic: topic, BrokerName: broker.Name, QueueId: m.Queue}
		l.reader.Stream(StreamOptions{Queue: queue}).label(&m)
		l.consider(&m, queue, err)
	}
	return entries, oldest, nil
}

func (l *lookup) consider(m *message.Message, queue Queue, corrupt error) {
	if l.seen[m.CommitLogOffset] {
		return
	}
	l.seen[m.CommitLogOffset] = true
	within := slices.ContainsFunc(l.Spans, func(s Span) bool { return s.Queue == queue && s.From <= m.Offset && m.Offset < s.Until })
	switch {
	case !within || !l.Match(m):
	case corrupt != nil:
		l.unreadable = append(l.unreadable, &CorruptError{Queue: queue, Offset: m.Offset, Err: corrupt})
	default:
		l.Messages = append(l.Messages, m.Clone())
	}
}

func (l *lookup) readQueues(ctx context.Context, from, to time.Time) error {
	found, err := l.reader.Sift(ctx, l.Spans, from, to, l.Match)
	for _, m := range found {
		if !l.seen[m.CommitLogOffset] {
			l.seen[m.CommitLogOffset], l.Messages = true, append(l.Messages, m)
		}
	}
	return err
}

// Sift reads what spans hold between two times, and returns copies of the messages that match, in
// no order. match is called by one goroutine at a time.
func (r *Reader) Sift(ctx context.Context, spans []Span, from, to time.Time, match func(*message.Message) bool) ([]*message.Message, error) {
	spans, err := Each(spans, func(span Span) (Span, error) { return r.Narrow(ctx, span, from, to) })
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var found []*message.Message
	results, err := r.Scan(ctx, spans, ScanOptions{}, func(s Stretch) error {
		mu.Lock()
		defer mu.Unlock()
		for i := range s.Messages {
			if m := &s.Messages[i]; match(m) {
				found = append(found, m.Clone())
			}
		}
		return nil
	})
	problems := []error{err}
	for _, result := range results {
		problems = append(problems, result.Problems()...)
	}
	return found, errors.Join(problems...)
}

// CheckIndex fails with ErrNoIndex if a broker's empty answer to a Lookup proves nothing. It looks
// up the newest message of the longest of that broker's spans.
func (r *Reader) CheckIndex(ctx context.Context, spans []Span) error {
	if CountOffsets(spans) == 0 {
		return nil
	}
	span := slices.MaxFunc(spans, func(a, b Span) int { return cmp.Compare(a.Until-a.From, b.Until-b.From) })
	span.From, span.Until = span.Held.Max-1, span.Held.Max
	newest, err := r.Sift(ctx, []Span{span}, time.Time{}, time.Time{}, func(*message.Message) bool { return true })
	if len(newest) == 0 {
		if _, corrupt := errors.AsType[*CorruptError](err); corrupt || errors.Is(err, ErrDenied) {
			return nil // There is nothing to check with.
		}
		return err
	}
	term := message.Key{}.Of(newest[0])
	for name, value := range newest[0].Properties.All() {
		if name == message.PropertyUniqueKey {
			term = value // Of several, the last is indexed.
		}
	}
	l := lookup{Search: Search{Term: term, Spans: []Span{span}, Match: func(*message.Message) bool { return false }}, reader: r, seen: map[int64]bool{}}
	// The index trails the queues by a moment.
	for pause := 10 * time.Millisecond; term != ""; pause *= 3 {
		if entries, _, err := l.page(ctx, math.MaxInt64); entries > 0 || err != nil {
			return err
		}
		if pause > time.Second {
			return r.failure(span.Broker.label(), request{action: "search the index for", subject: span.Queue.Topic}, nil, ErrNoIndex)
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// ByBroker splits spans, as Spans and Ahead return them, into those of each broker.
func ByBroker(spans []Span) (parts [][]Span) {
	for start, i := 0, 1; i <= len(spans); i++ {
		if i == len(spans) || spans[i].Broker.Name != spans[start].Broker.Name {
			parts, start = append(parts, spans[start:i]), i
		}
	}
	return parts
}
