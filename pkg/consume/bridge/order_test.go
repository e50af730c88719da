package bridge_test

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// checkQueues is checkKeys for numbered messages that were dealt over some queues, whose order must be kept.
func checkQueues(t *testing.T, copies []*message.Message, queues, count int) {
	t.Helper()
	byQueue := make([]*message.Message, len(copies))
	for i, m := range copies {
		number, _ := strconv.Atoi(string(m.Body))
		byQueue[i] = m.Clone()
		byQueue[i].Properties = message.Properties("").With(message.PropertyKeys, fmt.Sprint("queue-", number%queues))
	}
	checkKeys(t, byQueue, count)
}

// The producer orders by shipment, and gives each message a key of its own.
func TestAnOrderlyConsumerGetsEachQueueInOrderAcrossARestartAndMoreQueues(t *testing.T) {
	t.Parallel()
	from, to := testbed.Pair(t)
	source, target := newEnd(t, from, 4), newEnd(t, to, 3)
	messages, bridge := keyed(432, 432), newJob(t, source, target, "")
	from.Send(t, source.topic, messages[:216]...)
	bridge.drain(t, 0)
	target.await(t, 216)
	to.CreateTopic(t, target.topic, 7)
	from.Send(t, source.topic, messages[216:]...)
	bridge.drain(t, 0)

	consumer := to.Consume(t, testbed.MemberOptions{Group: to.Group(t), Topics: map[string]string{target.topic: "*"}, Orderly: true})
	next := []int{0, 1, 2, 3}
	for _, r := range consumer.Await(t, 432) {
		number, _ := strconv.Atoi(r.Body)
		if number != next[number%4] {
			t.Fatalf("got %d where %d was next", number, next[number%4])
		}
		next[number%4] += 4
	}
	checkQueues(t, target.await(t, 432), 4, 432)
}

func TestKeyOrderGoesByAFIFOMessagesShardingKeyOrTheKeyThatIsNamed(t *testing.T) {
	t.Parallel()
	to, from := testbed.Pair(t)
	source, messages := newEnd(t, from, 1), keyed(160, 160)
	for i := range messages {
		messages[i].Properties = map[string]string{"__SHARDINGKEY": fmt.Sprint("shipment-", i%16), "customer": fmt.Sprint(i % 10)}
	}
	from.Send(t, source.topic, messages...)
	for settings, keys := range map[string]int{"order: key": 16, "key: 'property:customer'": 10} {
		target := newEnd(t, to, 8)
		newJob(t, source, target, settings).drain(t, 0)
		copies := target.await(t, 160)
		checkQueues(t, copies, keys, 160)
		if copies[0].Queue == copies[159].Queue {
			t.Errorf("%s: all are in one queue", settings)
		}
	}
}

func TestQueuesStayInOrderThroughRefusalsAndLostReplies(t *testing.T) {
	t.Parallel()
	_, from := simtest.Start(t, sim.Options{})
	simulated, to := simtest.Start(t, sim.Options{Brokers: 2})
	source, target := newEnd(t, from, 5), newEnd(t, to, 2)
	from.Send(t, source.topic, keyed(200, 200)...)
	var sends atomic.Int32
	for _, broker := range simulated.Brokers {
		broker.SetHook(func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
			if request.Code != wire.Send && request.Code != wire.SendBatch {
				return serve()
			}
			switch sends.Add(1) % 5 {
			case 1:
				return &wire.Frame{Code: wire.Busy}
			case 3:
				serve()
				return &wire.Frame{Code: wire.FlushTimeout}
			}
			return serve()
		})
	}
	start(t, source, target, config.Tuning{Batch: 7, Retries: new(0)}).awaitCommitted(t, 200)
	checkQueues(t, target.await(t, 200), 5, 200)
}

func TestACutOverSkipsJustWhatWasConsumedInEitherOrder(t *testing.T) {
	t.Parallel()
	from, to := testbed.Pair(t)
	for _, order := range []string{"queue", "key"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			source, group, messages := newEnd(t, from, 2), from.Group(t), keyed(80, 80)
			target := end{to, source.topic}
			to.CreateTopic(t, target.topic, 3)
			bridge := newJob(t, source, target, "order: "+order)
			from.Send(t, source.topic, messages[:40]...)
			bridge.drain(t, 0)
			time.Sleep(5 * time.Millisecond)
			from.Send(t, source.topic, messages[40:]...)
			bridge.drain(t, 0)
			copies := target.await(t, 80)
			for _, queue := range from.Queues(t, source.topic) {
				from.SetOffset(t, group, queue, 20)
			}
			reset := bridge.command(t, "reset", "--cluster", "to", "-g", group, "-t", target.topic, "--to", "group:"+group+"@from",
				"--overlap", "0", "--create", "--execute", "--confirm", "to", "--allow-skip")
			if reset.Wait(t) != 0 {
				t.Fatal(reset)
			}
			offsets := to.Offsets(t, group, target.topic)
			for _, m := range copies {
				number, _ := strconv.Atoi(string(m.Body))
				if skipped := m.Offset < offsets[testbed.Queue(target.topic, m.Queue)]; skipped != (number < 40) {
					t.Fatalf("message %d is at %d:%d, and the offsets are %v", number, m.Queue, m.Offset, offsets)
				}
			}
		})
	}
}
