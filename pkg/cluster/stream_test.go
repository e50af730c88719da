package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// streamBed is a simulated queue and a stream on it.
type streamBed struct {
	*cluster.Stream
	sim     *sim.Broker
	helpers *testbed.Cluster
	broker  cluster.Broker
}

const streamGroup = "readers"

func newStreamBed(t *testing.T, options cluster.StreamOptions) streamBed {
	t.Helper()
	simulated, c := simtest.Start(t, sim.Options{Version5: true})
	options.Queue = cluster.Queue{Topic: c.Topic(t, 1), BrokerName: testbed.BrokerA}
	c.CreateGroup(t, streamGroup)
	config := c.Config
	config.Timeout = testbed.Timeout
	member, err := cluster.NewMember(config, cluster.Membership{Group: streamGroup})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(member.Close)
	return streamBed{member.Stream(options), simulated.Brokers[0], c, cluster.Broker{Name: testbed.BrokerA, Master: simulated.Brokers[0].Address}}
}

func (b streamBed) store(count int, tag func(offset int) string, body string) {
	for offset := range count {
		b.sim.Store(message.Message{Topic: b.Queue.Topic, Body: []byte(body), Properties: message.Properties("").With(message.PropertyTags, tag(offset))}, 0)
	}
}

// watchPulls makes the broker distant, and counts the most pulls that were in flight at once.
func (b streamBed) watchPulls(answer sim.Hook) *atomic.Int64 {
	var inFlight, most atomic.Int64
	var mu sync.Mutex
	b.sim.SetHook(sim.On(wire.Pull, func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		mu.Lock()
		most.Store(max(most.Load(), inFlight.Add(1)))
		mu.Unlock()
		defer inFlight.Add(-1)
		time.Sleep(100 * time.Millisecond)
		return answer(request, serve)
	}))
	return &most
}

func anyTag(int) string { return "A" }

func TestPullingAheadReturnsEachMessageOnceAndInOrder(t *testing.T) {
	t.Parallel()
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			count, oneIn := 500+random.IntN(2500), []int{1, 1, 3, 900}[seed%4]
			options := cluster.StreamOptions{Buffer: cluster.NewBuffer(cluster.Load{Messages: 40 << random.IntN(8), Bytes: 8 << 20})}
			if oneIn > 1 {
				options.Filter = message.ParseTags("A")
			}
			bed := newStreamBed(t, options)
			var matching []int64
			bed.store(count, func(offset int) string {
				if random.IntN(oneIn) > 0 {
					return "B"
				}
				matching = append(matching, int64(offset))
				return "A"
			}, "body")
			resetAt, resetTo := int64(random.IntN(count)), int64(random.IntN(count))

			// Replies are short, late, out of order, busy or failed.
			var mu sync.Mutex
			bed.sim.SetHook(sim.On(wire.Pull, func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
				mu.Lock()
				fault, delay, limit := random.IntN(40), random.IntN(2000), 1+random.IntN(64)
				mu.Unlock()
				if start, _ := request.Fields.Int("queueOffset"); start > int64(count) {
					t.Errorf("pulled at %d, beyond the end at %d", start, count)
				}
				switch {
				case fault < 2:
					return &wire.Frame{Code: []int{wire.Busy, wire.SystemError}[fault]}
				case fault < 6:
					bed.sim.SetPullCap(limit, 256<<10)
				}
				defer time.Sleep(time.Duration(delay) * time.Microsecond)
				return serve()
			}))

			var got []int64
			from, asked, obeyed := int64(0), false, false
			check := func(end int64) {
				want := slices.DeleteFunc(slices.Clone(matching), func(offset int64) bool { return offset < from || offset >= end })
				if !slices.Equal(got, want) {
					t.Fatalf("from %d to %d: got %d messages, want %d", from, end, len(got), len(want))
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
			defer cancel()
			for next := int64(0); next < int64(count) || !obeyed; {
				if next >= resetAt && !asked {
					asked = true
					bed.helpers.CallAll(t, wire.Frame{Code: wire.Reset, Fields: wire.Fields{
						wire.Text("topic", bed.Queue.Topic), wire.Text("group", streamGroup), wire.Text("timestamp", "0"),
						wire.Text("isForce", "true"), wire.Text("queueId", "0"), wire.Number("offset", resetTo),
					}})
				}
				batch, err := bed.Next(ctx, bed.broker)
				if ctx.Err() != nil {
					t.Fatalf("stuck at %d of %d: %v", next, count, err)
				}
				if err != nil {
					continue
				}
				if batch.Reset {
					check(next)
					from, got, obeyed = resetTo, nil, true
				}
				for _, m := range batch.Messages {
					got = append(got, m.Offset)
				}
				next = batch.Next
				batch.Release()
			}
			check(int64(count))
			if bed.Close(); options.Buffer.Held() != (cluster.Load{}) {
				t.Errorf("%+v is still held", options.Buffer.Held())
			}
		})
	}
}

func TestPullsInFlightFollowTheBacklog(t *testing.T) {
	t.Parallel()
	bed := newStreamBed(t, cluster.StreamOptions{Follow: true, Buffer: cluster.NewBuffer(cluster.Load{Messages: 16384, Bytes: 8 << 20})})
	const count = 8000
	bed.store(count, anyTag, "body")
	most := bed.watchPulls(func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame { return serve() })
	for next := int64(0); next < count; {
		batch, err := bed.Next(t.Context(), bed.broker)
		if err != nil {
			t.Fatal(err)
		}
		next = batch.Next
		batch.Release()
	}
	if most.Load() < 8 {
		t.Errorf("with a backlog at a distance, at most %d pulls were in flight", most.Load())
	}

	most.Store(0)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	for ctx.Err() == nil {
		_, _ = bed.Next(ctx, bed.broker) // It ends with the context.
	}
	if most.Load() > 1 {
		t.Errorf("caught up, %d pulls were in flight", most.Load())
	}
}

func TestABusyBrokerGetsFewerPulls(t *testing.T) {
	t.Parallel()
	for _, code := range []int{wire.Busy, wire.FlowControl} {
		t.Run(fmt.Sprint("code ", code), func(t *testing.T) {
			t.Parallel()
			bed := newStreamBed(t, cluster.StreamOptions{Buffer: cluster.NewBuffer(cluster.Load{Messages: 16384, Bytes: 8 << 20})})
			bed.store(8000, anyTag, "body")
			var busy atomic.Bool
			most := bed.watchPulls(func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame {
				if busy.Load() {
					return &wire.Frame{Code: code}
				}
				return serve()
			})
			readUntilRefused := func() {
				for {
					batch, err := bed.Next(t.Context(), bed.broker)
					if errors.Is(err, cluster.ErrBusy) {
						return
					}
					if err != nil || batch.Next == batch.End {
						t.Fatalf("at %d, with at most %d pulls in flight: %v", batch.Next, most.Load(), err)
					}
					batch.Release()
					busy.Store(most.Load() >= 8)
				}
			}
			readUntilRefused()
			before := most.Swap(0)
			if readUntilRefused(); most.Load() > before/2 {
				t.Errorf("%d pulls were in flight before the refusals, and %d after", before, most.Load())
			}
		})
	}
}

func TestAStreamStopsAtItsShareOfTheBuffer(t *testing.T) {
	t.Parallel()
	buffer := cluster.NewBuffer(cluster.Load{Messages: 16384, Bytes: 2 << 20})
	bed := newStreamBed(t, cluster.StreamOptions{Buffer: buffer})
	bed.store(200, anyTag, strings.Repeat("x", 50<<10))
	var held []cluster.Batch
	for {
		timeout := testbed.Timeout
		if buffer.Held().Bytes >= 1<<20 {
			timeout = 500 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		batch, err := bed.Next(ctx, bed.broker)
		if cancel(); err != nil {
			break
		}
		held = append(held, batch)
	}
	if bytes := buffer.Held().Bytes; bytes < 1<<20 || bytes > 1<<20+256<<10 {
		t.Fatalf("one stream holds %d bytes of 2 MiB", bytes)
	}
	for _, batch := range held {
		batch.Release()
	}
	if batch, err := bed.Next(t.Context(), bed.broker); err != nil || batch.Messages[0].Offset != held[len(held)-1].Next {
		t.Fatalf("after the release: %+v, %v", batch.Next, err)
	}
}

func TestRepliesOfAnySizeArriveOnceThroughASmallBuffer(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 2))
		const queues, count = 8, 60
		topic := c.Topic(t, queues)
		for i := range queues * count {
			size := []int{10, 10, 10, 10, 10, 10, 20 << 10, 600 << 10}[random.IntN(8)]
			simulated.Brokers[0].Store(message.Message{Topic: topic, Queue: i % queues, Body: make([]byte, size)}, 0)
		}
		reader, spans := wholeTopic(t, c, topic)
		buffer := cluster.NewBuffer(cluster.Load{Messages: 1000, Bytes: 1 << (10 + random.IntN(12))})
		next := make([]int64, queues)
		_, err := reader.Scan(t.Context(), spans, cluster.ScanOptions{Buffer: buffer}, func(s cluster.Stretch) error {
			for _, m := range s.Messages {
				if m.Offset != next[s.Span] {
					return fmt.Errorf("got offset %d, want %d", m.Offset, next[s.Span])
				}
				next[s.Span]++
			}
			return nil
		})
		if err != nil || slices.Min(next) != count || buffer.Held() != (cluster.Load{}) {
			t.Errorf("seed %d: read up to %v, with %+v still held: %v", seed, next, buffer.Held(), err)
		}
	}
}
