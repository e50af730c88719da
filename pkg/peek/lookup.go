package peek

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// IndexError says that a broker's index cannot answer, so that only reading the queues can.
type IndexError struct{ Err error }

func (e *IndexError) Error() string { return e.Err.Error() }

func (e *IndexError) Unwrap() error { return e.Err }

// showIndexed finds the key or the id on every broker, and shows the first or the last of its messages.
func (r *reading) showIndexed(ctx context.Context, spans []cluster.Span, first bool) error {
	picked := r.newSelection(first)
	search := cluster.Search{Match: r.matches, Since: r.cursor.Since, Visit: picked.add}
	if !first {
		search.Enough = picked.keep
	}
	brokers := cluster.ByBroker(spans)
	answers, err := cluster.Gather(brokers, func(spans []cluster.Span) (cluster.Found, error) {
		found, err := r.askIndex(ctx, search, spans)
		if errors.Is(err, cluster.ErrNoIndex) || errors.Is(err, cluster.ErrUnsupported) {
			err = &IndexError{Err: err}
		}
		return found, err
	})
	r.problems(err)
	if picked.overflowed {
		return r.showMerged(ctx, picked.narrow(spans))
	}
	if len(picked.sorted()) == 0 && r.ID != "" {
		var batchesHidden []cluster.Span
		for i, found := range answers {
			if found.BatchIDsHidden {
				batchesHidden = append(batchesHidden, brokers[i]...)
			}
		}
		for _, m := range r.findUnindexed(ctx, spans, batchesHidden) {
			picked.add(m)
		}
	}
	return r.showSelection(ctx, picked)
}

func (r *reading) askIndex(ctx context.Context, search cluster.Search, spans []cluster.Span) (found cluster.Found, err error) {
	search.Spans = spans
	for _, search.Term = range []string{r.upperID, cmp.Or(r.Key, r.ID)} {
		if search.Term == "" {
			continue
		}
		found, err = r.reader.Lookup(ctx, search)
		if found.Count > 0 || err != nil {
			return found, err
		}
	}
	return found, r.reader.CheckIndex(ctx, spans)
}

// findUnindexed tries the two kinds of id that no index has.
func (r *reading) findUnindexed(ctx context.Context, spans, batchesHidden []cluster.Span) []*message.Message {
	id := cmp.Or(r.upperID, r.ID)
	found, err := r.reader.FindOffsetID(ctx, spans, id)
	r.problems(err)
	if len(found) == 0 {
		// Producers run in the user's zone, in UTC or, as most RocketMQ users do, in China's.
		found, err = r.reader.FindBatchedID(ctx, batchesHidden, id, r.Zone, time.UTC, time.FixedZone("", 8*60*60))
		r.problems(err)
	}
	return slices.DeleteFunc(found, func(m *message.Message) bool { return !r.matches(m) })
}
