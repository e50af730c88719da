package cluster_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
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

// startSchedule gives a broker that delivers delayed messages only when told to, and the call that counts them.
func startSchedule(t *testing.T, namespace string) (*sim.Broker, func() (map[string]int64, error)) {
	t.Helper()
	simulated, c := simtest.Start(t, sim.Options{RetryDelay: time.Hour})
	settings := c.Config
	settings.Namespace, settings.Timeout = namespace, testbed.Timeout
	reader, err := cluster.NewReader(settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Close)
	broker, schedule := simulated.Brokers[0], reader.Schedule()
	return broker, func() (map[string]int64, error) {
		return schedule.WaitingRetries(t.Context(), cluster.Broker{Name: broker.Name, Master: broker.Address}, cluster.Settings{})
	}
}

func delayedFor(topic string) message.Message {
	return message.Message{Topic: topic, Body: []byte("x")}
}

func TestWaitingRetriesFollowAnyMixOfArrivalsAndDeliveries(t *testing.T) {
	t.Parallel()
	broker, count := startSchedule(t, "ns")
	random := rand.New(rand.NewPCG(1, 2))
	topics := []string{"%RETRY%ns%a", "%RETRY%ns%a", "%RETRY%ns%b", "%RETRY%other%a", "%RETRY%a", "ns%ORDERS"}
	levels := map[int][]string{}
	for round := range 100 {
		for range random.IntN(80) {
			level := []int{1, 3, 18}[random.IntN(3)]
			if random.IntN(2) == 0 {
				topic := topics[random.IntN(len(topics))]
				broker.Delay(delayedFor(topic), level)
				levels[level] = append(levels[level], topic)
			} else if len(levels[level]) > 0 {
				broker.DeliverDelayed(level)
				levels[level] = levels[level][1:]
			}
		}
		want := map[string]int64{}
		for _, waiting := range levels {
			for _, topic := range waiting {
				if group, isOurs := strings.CutPrefix(topic, "%RETRY%ns%"); isOurs {
					want[group]++
				}
			}
		}
		got, err := count()
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("round %d: got %v and %v, want %v", round, got, err, want)
		}
	}
}

func TestEachDelayedMessageIsReadOnce(t *testing.T) {
	t.Parallel()
	broker, count := startSchedule(t, "")
	var requests, pulls atomic.Int64
	broker.SetHook(func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		requests.Add(1)
		if request.Code == wire.Pull {
			pulls.Add(1)
		}
		return serve()
	})
	if got, err := count(); err != nil || len(got) != 0 || requests.Load() != 2 {
		t.Fatalf("an idle broker gave %v and %v in %d requests, want nothing in 2", got, err, requests.Load())
	}
	broker.Delay(delayedFor("%RETRY%g"), 3)
	for range 3 {
		if got, err := count(); err != nil || got["g"] != 1 || pulls.Load() != 1 {
			t.Fatalf("got %v and %v after %d pulls, want 1 retry after 1", got, err, pulls.Load())
		}
	}
}

func TestManyDelayedMessagesAreUnknownUntilAllAreRead(t *testing.T) {
	t.Parallel()
	broker, count := startSchedule(t, "")
	broker.SetPullCap(1000, 1<<20)
	for range 50_000 {
		broker.Store(message.Message{Topic: cluster.ScheduleTopic, Queue: 2}, 0)
	}
	broker.Delay(delayedFor("%RETRY%g"), 3)
	if got, err := count(); !errors.Is(err, cluster.ErrManyDelayed) {
		t.Fatalf("the first call gave %v and %v", got, err)
	}
	if got, err := count(); err != nil || got["g"] != 1 {
		t.Fatalf("the second call gave %v and %v", got, err)
	}
}

func TestWaitingRetriesThatCannotBeReadAreAnError(t *testing.T) {
	t.Parallel()
	for _, code := range []int{wire.DelayOffsets, wire.Pull} {
		broker, count := startSchedule(t, "")
		broker.Delay(delayedFor("%RETRY%g"), 3)
		broker.SetHook(sim.On(code, sim.Refuse(wire.NoPermission, "User:x has no permission")))
		if got, err := count(); !errors.Is(err, cluster.ErrDenied) {
			t.Errorf("without request %d: got %v and %v", code, got, err)
		}
	}
	broker, count := startSchedule(t, "")
	broker.Delay(delayedFor("%RETRY%g"), 3)
	broker.Damage(cluster.ScheduleTopic, 2, 0, sim.BadChecksum)
	if got, err := count(); !errors.Is(err, wire.ErrCorrupt) {
		t.Errorf("with a damaged record: got %v and %v", got, err)
	}
}

func TestWaitingRetriesWaitForTheConsumeQueues(t *testing.T) {
	t.Parallel()
	broker, count := startSchedule(t, "")
	broker.Delay(delayedFor("ORDERS"), 3)
	var asked atomic.Int64
	broker.SetHook(sim.On(wire.BrokerRuntime, func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		if asked.Add(1) < 3 {
			return &wire.Frame{Body: []byte(`{"table":{"commitLogMaxOffset":"1","dispatchBehindBytes":"1"}}`)}
		}
		broker.Delay(delayedFor("%RETRY%g"), 3)
		return serve()
	}))
	if got, err := count(); err != nil || got["g"] != 1 {
		t.Errorf("got %v and %v, want the retry that showed late", got, err)
	}
}
