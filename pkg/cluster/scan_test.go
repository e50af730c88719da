package cluster_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// wholeTopic returns a reader and the spans of all that a topic holds.
func wholeTopic(t *testing.T, c *testbed.Cluster, topic string) (*cluster.Reader, []cluster.Span) {
	t.Helper()
	config := c.Config
	config.Timeout = testbed.Timeout
	reader, err := cluster.NewReader(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Close)
	route, err := reader.Route(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	spans, err := reader.Spans(t.Context(), route)
	if err != nil {
		t.Fatal(err)
	}
	return reader, spans
}

func scanOffsets(t *testing.T, reader *cluster.Reader, spans []cluster.Span, options cluster.ScanOptions) ([][]int64, []cluster.SpanResult) {
	t.Helper()
	offsets := make([][]int64, len(spans))
	results, err := reader.Scan(t.Context(), spans, options, func(s cluster.Stretch) error {
		for _, m := range s.Messages {
			offsets[s.Span] = append(offsets[s.Span], m.Offset)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return offsets, results
}

func offsetsBetween(from, until int64) (offsets []int64) {
	for offset := from; offset < until; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

func TestScanReadsExactlyItsSpans(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 3)
		c.Send(t, topic, testbed.Numbered(900, "A")...)
		reader, spans := wholeTopic(t, c, topic)
		spans[1].From, spans[1].Until = 7, 205
		spans[2].Until = 0
		small := cluster.NewBuffer(cluster.Load{Messages: 50, Bytes: 1 << 20})
		offsets, results := scanOffsets(t, reader, spans, cluster.ScanOptions{Buffer: small})
		for i, want := range [][]int64{offsetsBetween(0, 300), offsetsBetween(7, 205), nil} {
			if !slices.Equal(offsets[i], want) || results[i].Err != nil || results[i].Next != spans[i].Until {
				t.Errorf("span %d: %+v with offsets %v", i, results[i], offsets[i])
			}
		}
		if small.Held() != (cluster.Load{}) {
			t.Errorf("the buffer still holds %+v", small.Held())
		}
	})
}

func TestScanWaitsOutFaultsAndReportsWhatItPassedOver(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	broker, topic := simulated.Brokers[0], c.Topic(t, 1)
	c.Send(t, topic, testbed.Numbered(100, "A")...)
	reader, spans := wholeTopic(t, c, topic)
	broker.Expire(topic, 0, 10)
	broker.Damage(topic, 0, 50, sim.BadChecksum)
	var pulls atomic.Int32
	broker.SetHook(sim.On(wire.Pull, func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		if pulls.Add(1) <= 2 {
			return sim.Refuse(wire.SystemError, "not now")(request, serve)
		}
		return serve()
	}))
	offsets, results := scanOffsets(t, reader, spans, cluster.ScanOptions{})
	result := results[0]
	if !slices.Equal(offsets[0], append(offsetsBetween(10, 50), offsetsBetween(51, 100)...)) ||
		result.Err != nil || result.Expired != 10 || len(result.Corrupt) != 1 || result.Corrupt[0].Offset != 50 {
		t.Errorf("%+v with offsets %v", result, offsets[0])
	}
}

func TestScanGivesUpOnlyWhatCannotBeRead(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	topic := c.Topic(t, 2)
	c.Send(t, topic, testbed.Numbered(40, "A")...)
	reader, spans := wholeTopic(t, c, topic)
	simulated.Brokers[1].SetDown(true)
	spans[1].Until = 11 // One more than the queue has.
	offsets, results := scanOffsets(t, reader, spans, cluster.ScanOptions{RetryTimeout: 200 * time.Millisecond})
	for i, want := range []int{10, 10, 0, 0} {
		if len(offsets[i]) != want || results[i].Next != int64(want) || (results[i].Err == nil) != (i == 0) {
			t.Errorf("span %d: %+v with offsets %v", i, results[i], offsets[i])
		}
	}
}

func TestScanStopsAllAtItsVisitorsError(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	topic := c.Topic(t, 1)
	c.Send(t, topic, testbed.Numbered(2, "A")...)
	reader, spans := wholeTopic(t, c, topic)
	simulated.Brokers[1].Stall()
	enough := errors.New("enough")
	results, err := reader.Scan(t.Context(), spans, cluster.ScanOptions{}, func(cluster.Stretch) error { return enough })
	if !errors.Is(err, enough) || results[0].Next != 0 || !errors.Is(results[1].Err, enough) {
		t.Errorf("the scan ended with %v and %+v", err, results)
	}
}
