package peek

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// byStoring orders messages by time, and those of one broker as it stored them.
func byStoring(a, b *message.Message) int {
	if a.StoredMillis != b.StoredMillis {
		return cmp.Compare(a.StoredMillis, b.StoredMillis)
	}
	return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.CommitLogOffset, b.CommitLogOffset))
}

// selective reports whether some messages of a span may not be wanted.
func (r *reading) selective() bool {
	return r.Key != "" || r.ID != "" || !r.Filter.SelectsAll()
}

// lane is one queue in a merge.
type lane struct {
	batches chan []*message.Message
	waiting []*message.Message
	// result is set once batches is closed.
	result cluster.SpanResult
}

// showMerged shows the messages of spans in the order of storing, and moves the cursor past them.
func (r *reading) showMerged(ctx context.Context, spans []cluster.Span) error {
	ctx, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	var lanes []*lane
	for _, span := range spans {
		if r.Limit > 0 && !r.selective() {
			span.Until = span.From + min(span.Until-span.From-1, int64(r.Limit)) + 1 // One more shows that there are more.
		}
		if span.From < span.Until {
			l := &lane{batches: make(chan []*message.Message)}
			lanes = append(lanes, l)
			readers.Go(func() { r.feed(ctx, span, l, laneRoom(span, len(spans))) })
		}
	}

	// heads are the lanes with a message waiting, the latest first.
	var heads []*lane
	advance := func(l *lane) {
		if len(l.waiting) == 0 {
			l.waiting = <-l.batches
		}
		if len(l.waiting) == 0 {
			r.cursor.Move(l.result.Queue, l.result.Next)
			r.lost = r.lost || l.result.Expired > 0 || len(l.result.Corrupt) > 0
			if ctx.Err() == nil {
				r.problems(l.result.Problems()...)
			}
			return
		}
		at, _ := slices.BinarySearchFunc(heads, l, func(a, b *lane) int { return byStoring(b.waiting[0], a.waiting[0]) })
		heads = slices.Insert(heads, at, l)
	}
	for _, l := range lanes {
		advance(l)
	}
	for len(heads) > 0 && ctx.Err() == nil {
		l := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if err := r.show(ctx, l.waiting[0]); err != nil {
			return err
		}
		l.waiting = l.waiting[1:]
		advance(l)
	}
	return context.Cause(ctx)
}

// laneRoom is a lane's buffer. Each has its own: in a shared one, those that wait for their turn
// would starve the one whose turn it is. Few lanes get more each, to pull far enough ahead.
func laneRoom(span cluster.Span, lanes int) cluster.Load {
	shares := int64(max(16/lanes, 1))
	return cluster.Load{Messages: min(span.Until-span.From, shares*1024), Bytes: shares << 20}
}

// feed reads a span into a lane.
func (r *reading) feed(ctx context.Context, span cluster.Span, l *lane, room cluster.Load) {
	defer close(l.batches)
	options := cluster.ScanOptions{Filter: r.Filter, Buffer: cluster.NewBuffer(room)}
	results, _ := r.reader.Scan(ctx, []cluster.Span{span}, options, func(s cluster.Stretch) error { // The result has the error too.
		var wanted []*message.Message
		for i := range s.Messages {
			if r.matches(&s.Messages[i]) {
				wanted = append(wanted, &s.Messages[i])
			}
		}
		if len(wanted) > 0 {
			select {
			case l.batches <- wanted:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	l.result = results[0]
}

// newest returns, sorted, the last wanted messages of spans: one more than the limit, if there
// are so many. It reads each queue backwards, in steps that grow.
func (r *reading) newest(ctx context.Context, spans []cluster.Span) []*message.Message {
	keep := int(min(int64(r.Limit), cluster.CountOffsets(spans))) + 1
	var mu sync.Mutex
	var kept []*message.Message
	trim := func() {
		slices.SortFunc(kept, byStoring)
		kept = slices.Delete(kept, 0, max(len(kept)-keep, 0))
	}
	for step := int64(keep); len(spans) > 0 && ctx.Err() == nil; step = min(8*step, 1<<20) {
		ends := slices.Clone(spans)
		for i := range ends {
			ends[i].From = max(ends[i].From, ends[i].Until-step)
		}
		// reached is the time of the first message read in each queue, or 0 if the filter passed none.
		reached := make([]int64, len(ends))
		results, _ := r.reader.Scan(ctx, ends, cluster.ScanOptions{Filter: r.Filter}, func(s cluster.Stretch) error { // Only ctx ends it.
			mu.Lock()
			defer mu.Unlock()
			for i := range s.Messages {
				m := &s.Messages[i]
				if reached[s.Span] = cmp.Or(reached[s.Span], m.StoredMillis); r.matches(m) {
					kept = append(kept, m.Clone())
				}
			}
			if len(kept) > 2*keep {
				trim()
			}
			return nil
		})
		trim()
		var unfinished []cluster.Span
		for i, result := range results {
			r.problems(result.Problems()...)
			outranked := len(kept) == keep && (!r.selective() || reached[i] != 0 && reached[i] <= kept[0].StoredMillis)
			if spans[i].Until = ends[i].From; spans[i].From < spans[i].Until && result.Err == nil && !outranked {
				unfinished = append(unfinished, spans[i])
			}
		}
		spans = unfinished
	}
	return kept
}
