package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/mqdual/mqdual/internal/wire"
)

// Spans are the whole of what a topic's queues hold now. Queues that cannot be read are left out,
// and failures says why.
func (r *Reader) Spans(ctx context.Context, route Route) (spans []Span, failures []error) {
	return r.spans(ctx, route, func(span Span) (Span, error) { return span, nil })
}

func (r *Reader) spans(ctx context.Context, route Route, narrow func(Span) (Span, error)) (spans []Span, failures []error) {
	type answer struct {
		spans []Span
		err   error
	}
	answers, _ := Each(route.Parts, func(part RoutePart) (answer, error) { // Failures travel in the answers.
		spans, err := r.brokerSpans(ctx, route.Topic, part, narrow)
		return answer{spans, err}, nil
	})
	for _, a := range answers {
		if spans = append(spans, a.spans...); a.err != nil {
			failures = append(failures, a.err)
		}
	}
	return spans, failures
}

func (r *Reader) brokerSpans(ctx context.Context, topic string, part RoutePart, narrow func(Span) (Span, error)) ([]Span, error) {
	unreadable := func(format string, args ...any) error {
		return r.failure(part.Broker.label(), request{action: "read", subject: topic}, nil, fmt.Errorf(format, args...))
	}
	if !part.Readable() {
		return nil, unreadable("its perm is %d, which forbids reading; set it to 6 with mqadmin updateTopicPerm", part.Perm)
	}
	ranges, err := r.Ranges(ctx, part.Broker, topic)
	if err != nil && !errors.Is(err, ErrDenied) && !errors.Is(err, ErrUnsupported) {
		return nil, err
	}
	spans, err := Each(part.Queues(topic), func(queue Queue) (Span, error) {
		held, listed := ranges[queue]
		if !listed {
			// A pull tells the range too, and needs no more rights than reading does.
			first, err := r.StoredAt(ctx, part.Broker, queue, 0)
			if err != nil {
				return Span{}, err
			}
			held = first.Held
		}
		return narrow(Span{Broker: part.Broker, Queue: queue, From: held.Min, Until: held.Max, Held: held})
	})
	if err != nil {
		return nil, err
	}
	for queue, held := range ranges {
		if queue.QueueId >= part.ReadQueues && held.Max > held.Min {
			return spans, unreadable("only %d of its %d queues can be read, and the others hold messages; raise readQueueNums", part.ReadQueues, part.WriteQueues)
		}
	}
	return spans, nil
}

// Narrow keeps the part of a span that was stored from one time up to another. A zero time is no bound.
func (r *Reader) Narrow(ctx context.Context, span Span, from, to time.Time) (Span, error) {
	if !from.IsZero() && span.From < span.Until {
		offset, err := r.OffsetAt(ctx, span.Broker, span.Queue, from)
		if err != nil {
			return span, err
		}
		span.From = min(max(span.From, offset), span.Until)
	}
	if !to.IsZero() && span.From < span.Until {
		offset, err := r.OffsetAt(ctx, span.Broker, span.Queue, to)
		if err != nil {
			return span, err
		}
		span.Until = min(max(span.From, offset), span.Until)
	}
	return span, nil
}

// Cursor reads a topic in rounds, each from where the last one ended, and so notices new queues
// and brokers that move or vanish.
type Cursor struct {
	// Since is where a queue that the cursor has not seen yet begins. Zero is its first message.
	Since time.Time

	reader *Reader
	topic  string
	next   map[Queue]int64
}

// Cursor asks nothing until Ahead is called.
func (r *Reader) Cursor(topic string, since time.Time) *Cursor {
	return &Cursor{Since: since, reader: r, topic: topic, next: map[Queue]int64{}}
}

// Ahead is what is stored beyond the cursor, up to a time unless that is zero. It returns what
// could be found together with why the rest could not.
func (c *Cursor) Ahead(ctx context.Context, to time.Time) (spans []Span, failures []error) {
	route, err := c.reader.Route(ctx, c.topic)
	if err != nil {
		return nil, []error{err}
	}
	for queue := range c.next {
		// A broker without a slave leaves the route when it dies.
		if !slices.ContainsFunc(route.Parts, func(part RoutePart) bool { return part.Broker.Name == queue.BrokerName }) {
			route.Parts = append(route.Parts, RoutePart{Broker{Name: queue.BrokerName}, TopicConfig{Perm: 4}})
		}
	}
	spans, failures = c.reader.spans(ctx, route, func(span Span) (Span, error) {
		next, seen := c.next[span.Queue]
		if !seen {
			return c.reader.Narrow(ctx, span, c.Since, to)
		}
		if span.From = next; next > span.Until {
			return span, errShrunk(span.Queue, next-1)
		}
		return c.reader.Narrow(ctx, span, time.Time{}, to)
	})
	for _, span := range spans {
		c.next[span.Queue] = span.From
	}
	return spans, failures
}

// Move puts the cursor of a queue at an offset.
func (c *Cursor) Move(queue Queue, next int64) { c.next[queue] = next }

func errShrunk(queue Queue, offset int64) error {
	return fmt.Errorf("%s no longer has offset %d: the topic was made anew, or the broker lost messages", QueueName(queue), offset)
}

// ExpiredBefore is the time before which messages may have been deleted from the start of the
// spans. It is zero if no span begins where something was deleted.
func (r *Reader) ExpiredBefore(ctx context.Context, spans []Span) (time.Time, error) {
	cut := slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return s.Held.Min == 0 || s.From > s.Held.Min })
	firsts, err := Each(cut, func(s Span) (Stored, error) { return r.StoredAt(ctx, s.Broker, s.Queue, s.Held.Min) })
	if err != nil {
		return time.Time{}, err
	}
	var latest time.Time
	oldestOn := map[string]time.Time{}
	for i, span := range cut {
		if _, asked := oldestOn[span.Broker.Name]; !asked {
			oldestOn[span.Broker.Name] = r.oldestStored(ctx, span.Broker)
		}
		// A broker deletes all its topics up to one moment, so a quiet queue's first message may be far newer.
		before := oldestOn[span.Broker.Name]
		if firsts[i].Found && firsts[i].Time.Before(before) {
			before = firsts[i].Time
		}
		if before.After(latest) {
			latest = before
		}
	}
	return latest, nil
}

// oldestStored is the time of a broker's oldest message, or the present if it will not say.
func (r *Reader) oldestStored(ctx context.Context, broker Broker) time.Time {
	body, _ := askBody[struct { // Any failure leaves the table empty.
		Table map[string]string `json:"table"`
	}](ctx, r, broker, request{code: wire.BrokerRuntime})
	if millis, err := strconv.ParseInt(body.Table["earliestMessageTimeStamp"], 10, 64); err == nil && millis > 0 {
		return time.UnixMilli(millis)
	}
	return time.Now()
}

// LacksTopic reports whether a failure means that the cluster has no such topic. Name servers say
// the same of every topic while no broker is up.
func (r *Reader) LacksTopic(ctx context.Context, failure error) bool {
	if !errors.Is(failure, ErrNoTopic) {
		return false
	}
	brokers, err := r.Brokers(ctx)
	return err == nil && len(brokers) > 0
}
