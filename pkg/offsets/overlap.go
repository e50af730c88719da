package offsets

import (
	"context"
	"slices"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// Overlap is what a followed group had handled, when the plan was made, of the messages that a queue will deliver.
type Overlap struct {
	// Messages counts those from the move's To up to the offset Until.
	Messages int64 `json:"messages"`
	Until    int64 `json:"until"`
	// AtMost is set where Messages is an upper bound.
	AtMost bool `json:"at_most"`
	// Unbridged is an upper bound for those that a bridge has yet to bring. They may arrive in another queue.
	Unbridged int64 `json:"unbridged"`
}

// overlapReads is the most messages of a topic that are read on each cluster to count an overlap.
const overlapReads = 1_000_000

// setOverlap leaves out an overlap that is empty.
func (m *Move) setOverlap(overlap Overlap) {
	if overlap.Messages > 0 || overlap.Unbridged > 0 {
		m.Overlap = &overlap
	}
}

// noteOverlap says which part of the replay a followed group has handled.
func (p *groupReset) noteOverlap(name, clusterName string) {
	var count int64
	var atMost bool
	for _, move := range p.Queues {
		if overlap := move.Overlap; overlap != nil {
			count += overlap.Messages + overlap.Unbridged
			atMost = atMost || overlap.AtMost || overlap.Unbridged > 0
		}
	}
	amount := words.Count(count, "message")
	if atMost {
		amount = "up to " + amount
	}
	if count > 0 {
		p.note("On %s, %s has already handled %s that %s will get. They count as replayed.", clusterName, name, amount, p.Group)
	}
}

// countOverlap sets the overlap of one topic's moves, once their targets are final.
func (t *topicTakeover) countOverlap(ctx context.Context) error {
	now, err := t.site.position(ctx, "", t.target.queues) // Copies may have arrived since the bridges were looked at.
	if err != nil {
		return err
	}
	moves := map[cluster.Queue]*Move{}
	var spans []cluster.Span
	for i := range t.Queues {
		move := &t.Queues[i]
		if held, listed := now.ranges[move.queue()]; listed {
			moves[move.queue()] = move
			spans = append(spans, cluster.Span{Broker: t.site.broker(move.Broker), Queue: move.queue(), From: move.To, Until: held.Max})
		}
	}
	lastHandled, err := t.lastHandledTime(ctx)
	if err != nil || lastHandled.IsZero() || len(spans) == 0 {
		return err
	}
	// A message that was written to both clusters has another store time on each.
	until := lastHandled.Add(max(t.request.Overlap, time.Second))

	var overlaps []Overlap
	unbridged := t.handledUnbridged()
	switch {
	case !t.target.hasCopies && !t.source.hasCopies:
		overlaps, err = t.overlapsByTime(ctx, spans, until)
	case cluster.CountOffsets(spans) <= overlapReads:
		overlaps, err = t.overlapsByMarks(ctx, spans, until, unbridged)
	}
	if err != nil && !cluster.IsRefused(err) { // An account may reset what it may not read.
		return err
	}
	if err != nil || overlaps == nil {
		overlaps = nil
		for _, span := range spans {
			overlaps = append(overlaps, Overlap{Messages: span.Until - span.From, Until: span.Until, AtMost: true})
		}
	}
	for i, queue := range t.source.queues {
		overlaps[i%len(overlaps)].Unbridged += max(unbridged[queue], 0)
	}
	for i, span := range spans {
		moves[span.Queue].setOverlap(overlaps[i])
	}
	return nil
}

// lastHandledTime is the latest store time of anything that the followed group may have handled, or zero.
func (t *topicTakeover) lastHandledTime(ctx context.Context) (time.Time, error) {
	times, err := cluster.Each(t.source.queues, func(queue cluster.Queue) (time.Time, error) {
		fetched := t.followed[queue].fetched
		if fetched == 0 {
			return time.Time{}, nil
		}
		stored, err := t.source.Reader.StoredAt(ctx, t.source.broker(queue.BrokerName), queue, fetched-1)
		if !stored.Found { // The queue's messages have all expired.
			return time.Now(), err
		}
		return stored.Time, err
	})
	if err != nil {
		return time.Time{}, err
	}
	return slices.MaxFunc(times, time.Time.Compare), nil
}

// handledUnbridged counts, for each queue of the source, what the followed group has handled beyond a bridge's offset.
func (t *topicTakeover) handledUnbridged() map[cluster.Queue]int64 {
	counts := map[cluster.Queue]int64{}
	for queue, first := range t.notBridgedHere {
		counts[queue], _ = t.followed[queue].from(first)
	}
	return counts
}

// overlapsByTime is for topics that no bridge joins. Nothing says which messages are the same on both
// clusters, so all count that were stored up to a time.
func (t *topicTakeover) overlapsByTime(ctx context.Context, spans []cluster.Span, until time.Time) ([]Overlap, error) {
	return cluster.Each(spans, func(span cluster.Span) (Overlap, error) {
		end, err := t.offsetAt(ctx, span.Queue, until.Add(time.Millisecond))
		return Overlap{Messages: max(end-span.From, 0), Until: end, AtMost: true}, err
	})
}

// overlapsByMarks reads the spans, and goes by the positions that bridges write into their copies. It
// takes from unbridged the copies that have arrived before the bridge's commit. It returns nil if
// there is too much to read.
func (t *topicTakeover) overlapsByMarks(
	ctx context.Context, spans []cluster.Span, until time.Time, unbridged map[cluster.Queue]int64,
) ([]Overlap, error) {
	copied, err := t.handledCopies(ctx, spans)
	if err != nil || copied == nil {
		return nil, err
	}
	index := map[cluster.Queue]int{}
	for i, span := range spans {
		index[span.Queue] = i
	}
	unjoined := len(t.source.incoming) == 0 && len(t.target.incoming) == 0
	overlaps := make([]Overlap, len(spans))
	_, err = t.site.readUntil(ctx, spans, func(m *message.Message) bool {
		queue := t.target.queueAt(cluster.PositionIn(m))
		original, marked := t.source.place.PositionOf(m)
		originalQueue := t.source.queueAt(original)
		followed, listed := t.followed[originalQueue]
		certain, handled := copied.certain[queueOffset{queue, m.Offset}]
		switch {
		case handled:
		case marked && listed:
			handled, certain = followed.has(original.Offset)
			if first, behind := t.notBridgedHere[originalQueue]; handled && behind && original.Offset >= first {
				unbridged[originalQueue]--
			}
		case unjoined || copied.unmarked || m.BridgeMark(message.PropertyBridge) != "":
			handled = !m.FirstStoredAt().After(until)
		}
		if overlap := &overlaps[index[queue]]; handled {
			overlap.Messages++
			overlap.Until = max(overlap.Until, m.Offset+1)
			overlap.AtMost = overlap.AtMost || !certain
		}
		return false
	})
	return overlaps, err
}

type queueOffset struct {
	queue  cluster.Queue
	offset int64
}

// handledOriginals are the messages here whose copies the followed group may have handled.
type handledOriginals struct {
	// certain has each of them, and is true where the copy was handled for certain.
	certain map[queueOffset]bool
	// unmarked is set if some copy does not say where its original is.
	unmarked bool
}

// handledCopies reads what the followed group has handled of the copies that a bridge took from the
// spans. It returns nil if there is too much to read.
func (t *topicTakeover) handledCopies(ctx context.Context, spans []cluster.Span) (*handledOriginals, error) {
	found := &handledOriginals{certain: map[queueOffset]bool{}}
	if len(t.source.incoming) == 0 {
		return found, nil
	}
	var since time.Time
	firsts, err := cluster.Each(spans, func(span cluster.Span) (cluster.Stored, error) { return t.storedAt(ctx, span.Queue, span.From) })
	for _, first := range firsts {
		if first.Found {
			since = earlier(since, first.Time)
		}
	}
	if err != nil || since.IsZero() {
		return found, err
	}
	// A copy is stored after its original, unless the clocks differ.
	since = since.Add(-max(t.request.Overlap, time.Minute))
	handled, err := cluster.Each(t.source.queues, func(queue cluster.Queue) (cluster.Span, error) {
		broker := t.source.broker(queue.BrokerName)
		from, err := t.source.Reader.OffsetAt(ctx, broker, queue, since)
		return cluster.Span{Broker: broker, Queue: queue, From: from, Until: max(t.followed[queue].fetched, from)}, err
	})
	if err != nil || cluster.CountOffsets(handled) > overlapReads {
		return nil, err
	}
	_, err = t.source.readUntil(ctx, handled, func(m *message.Message) bool {
		original, marked := t.target.place.PositionOf(m)
		found.unmarked = found.unmarked || !marked && t.target.place.HasHeld(m)
		if marked {
			_, certain := t.followed[t.source.queueAt(cluster.PositionIn(m))].has(m.Offset)
			key := queueOffset{t.target.queueAt(original), original.Offset}
			found.certain[key] = found.certain[key] || certain
		}
		return false
	})
	return found, err
}
