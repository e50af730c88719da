package service

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// handlerBuckets are the histogram's upper bounds, in seconds.
var handlerBuckets = [...]float64{.0001, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

// timedSink measures the calls of a sink.
type timedSink struct {
	consume.Sink
	// created is a base for time.Since, which reads one clock where time.Now reads two.
	created time.Time
	spent   atomic.Int64
	// calls are counted by bucket; the last is for those above every bound.
	calls [len(handlerBuckets) + 1]atomic.Uint64
}

func newTimedSink(sink consume.Sink) *timedSink { return &timedSink{Sink: sink, created: time.Now()} }

func (t *timedSink) Deliver(ctx context.Context, batch []*message.Message) error {
	started := time.Since(t.created)
	result := t.Sink.Deliver(ctx, batch)
	took := time.Since(t.created) - started
	bucket, _ := slices.BinarySearch(handlerBuckets[:], took.Seconds())
	t.spent.Add(int64(took))
	t.calls[bucket].Add(1)
	return result
}

func (t *timedSink) Close() error {
	if closer, ok := t.Sink.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// totals cover the calls that have returned. upTo counts them by upper bound.
func (t *timedSink) totals() (calls uint64, seconds float64, upTo map[float64]uint64) {
	upTo = make(map[float64]uint64, len(handlerBuckets))
	for i, bound := range handlerBuckets {
		calls += t.calls[i].Load()
		upTo[bound] = calls
	}
	return calls + t.calls[len(handlerBuckets)].Load(), time.Duration(t.spent.Load()).Seconds(), upTo
}
