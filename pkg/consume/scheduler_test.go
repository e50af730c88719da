package consume

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// TestNoCommitPassesAnUnfinishedMessage runs the scheduler on a fake clock, against a sink and a
// broker that fail in every way that they can.
func TestNoCommitPassesAnUnfinishedMessage(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		tuning := config.Tuning{
			Order:       rapid.SampledFrom([]config.Order{config.OrderNone, config.OrderQueue, config.OrderKey}).Draw(r, "order"),
			Concurrency: rapid.IntRange(1, 5).Draw(r, "concurrency"), Batch: rapid.IntRange(1, 6).Draw(r, "batch"),
			Retries: new(rapid.IntRange(0, 3).Draw(r, "retries")), Rate: rapid.SampledFrom([]float64{0, 50}).Draw(r, "rate"),
		}.WithDefaults()
		keys := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 60).Draw(r, "keys")
		world := &faultyWorld{order: tuning.Order, keys: keys, safe: make([]bool, len(keys))}
		world.faults = rapid.SliceOfN(rapid.IntRange(0, 9), 0, 60).Draw(r, "faults")
		chunkSize := rapid.IntRange(1, 10).Draw(r, "chunk")

		synctest.Test(t, func(*testing.T) {
			spec := Consumer{Sink: BatchHandler(world.deliver), Timeout: time.Minute, Tuning: tuning}
			s := newScheduler(context.Background(), spec, slog.New(slog.DiscardHandler), world.sendBack)
			l := newLedger(cluster.Queue{}, 0, world.commit)
			for first := 0; first < len(keys); first += chunkSize {
				batch := cluster.Batch{Next: int64(min(first+chunkSize, len(keys)))}
				for offset := int64(first); offset < batch.Next; offset++ {
					m := message.Message{Offset: offset, Attempt: 1}
					if keys[offset] > 0 {
						m.Properties = m.Properties.With(message.PropertyKeys, strconv.Itoa(keys[offset]))
					}
					batch.Messages = append(batch.Messages, m)
				}
				s.add(l, batch)
			}
			time.Sleep(24 * time.Hour)
			s.close(l)
			<-l.settled
		})
		if world.violation != "" || world.committed != int64(len(keys)) {
			r.Fatalf("committed %d of %d; %s", world.committed, len(keys), world.violation)
		}
	})
}

func TestASlowSinkGetsEveryWorkerAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		release := make(chan struct{})
		defer close(release)
		s := schedulerFor(config.Tuning{Concurrency: 20, Batch: 1}, func(context.Context, []*message.Message) error {
			calls.Add(1)
			<-release
			return nil
		})
		s.add(newLedger(cluster.Queue{}, 0, func(int64) {}), cluster.Batch{Next: 32, Messages: make([]message.Message, 32)})
		if synctest.Wait(); calls.Load() != 20 {
			t.Errorf("%d calls at once", calls.Load())
		}
	})
}

// A closing queue must catch up with its highest message even while another's worker is starting.
func TestAClosingQueueCommitsAllThatWasHandled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := schedulerFor(config.Tuning{Concurrency: 2, Batch: 1}, func(context.Context, []*message.Message) error { return nil })
		var committed atomic.Int64
		l := newLedger(cluster.Queue{}, 0, committed.Store)
		s.update(func() { s.starting = true })
		s.add(l, cluster.Batch{Next: 3, Messages: []message.Message{{Offset: 0}, {Offset: 1}, {Offset: 2}}})
		s.update(func() { l.highestStarted = 1 })
		s.close(l)
		s.update(func() { s.starting = false })
		if <-l.settled; committed.Load() != 2 {
			t.Errorf("committed %d", committed.Load())
		}
	})
}

func TestALaneOutlivesTheReplyThatNamedIt(t *testing.T) {
	s := schedulerFor(config.Tuning{Suspended: true, TagRates: map[string]float64{"A": 1}}, nil)
	reply := []byte(message.Properties("").With(message.PropertyTags, "A"))
	l, properties := newLedger(cluster.Queue{}, 0, func(int64) {}), message.Properties(unsafe.String(&reply[0], len(reply)))
	s.add(l, cluster.Batch{Next: 1, Messages: []message.Message{{Properties: properties}}})
	if clear(reply); l.readyLists["A"] == nil {
		t.Errorf("the lanes are %v", l.readyLists)
	}
}

func schedulerFor(tuning config.Tuning, handler BatchHandler) *scheduler {
	return newScheduler(context.Background(), Consumer{Sink: handler, Tuning: tuning.WithDefaults()}, slog.New(slog.DiscardHandler), nil)
}

type faultyWorld struct {
	order config.Order
	// keys holds each message's key, with 0 for none.
	keys []int

	mu     sync.Mutex
	faults []int
	// safe marks what the sink has accepted or the broker taken back.
	safe      []bool
	committed int64
	violation string
}

func (w *faultyWorld) nextFault() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.faults) == 0 {
		return 9
	}
	fault := w.faults[0]
	w.faults = w.faults[1:]
	return fault
}

func (w *faultyWorld) deliver(_ context.Context, batch []*message.Message) error {
	fault, refused := w.nextFault(), errors.New("refused")
	time.Sleep(time.Duration(fault) * time.Millisecond)
	switch fault {
	case 0:
		return refused
	case 1:
		return Unavailable(refused)
	case 2:
		panic(refused)
	case 3:
		time.Sleep(2 * time.Minute)
		return refused
	case 4, 5:
		half := len(batch) / 2
		w.accept(batch[:half])
		return StoppedAt(half, len(batch), map[int]error{4: refused, 5: Unavailable(refused)}[fault])
	}
	w.accept(batch)
	return nil
}

func (w *faultyWorld) accept(batch []*message.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range batch {
		for earlier := range m.Offset {
			sameKey := w.keys[earlier] > 0 && w.keys[earlier] == w.keys[m.Offset]
			if !w.safe[earlier] && (w.order == config.OrderQueue || w.order == config.OrderKey && sameKey) {
				w.violation = "a message overtook an earlier one"
			}
		}
		if w.safe[m.Offset] {
			w.violation = "a finished message came again"
		}
		w.safe[m.Offset] = true
	}
}

func (w *faultyWorld) sendBack(_ context.Context, m *message.Message, _ int) error {
	if w.nextFault() < 4 {
		return errors.New("the broker is down")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.safe[m.Offset] = true
	return nil
}

func (w *faultyWorld) commit(position int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for offset := range position {
		if !w.safe[offset] {
			w.violation = "a commit passed an unfinished message"
		}
	}
	w.committed = position
}
