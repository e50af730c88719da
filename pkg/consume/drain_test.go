package consume_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func startDrain(t *testing.T, consumer consume.Consumer) *run {
	t.Helper()
	return start(t, consume.Options{UntilDrained: true, GiveUpAfter: testbed.Timeout}, consumer)
}

// expectRejected waits for a drain that reads everything and leaves rejected messages.
func (r *run) expectRejected(t *testing.T, want consume.RejectedError) *run {
	t.Helper()
	err := r.wait(t)
	got, rejected := errors.AsType[*consume.RejectedError](err)
	if !rejected || *got != want || errors.Is(err, consume.ErrNotDrained) {
		t.Fatalf("got %v, want %v", err, &want)
	}
	return r
}

func (r *run) expectNotDrained(t *testing.T, text string) {
	t.Helper()
	if err := r.wait(t); !errors.Is(err, consume.ErrNotDrained) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want it not drained for %q", err, text)
	}
}

// drainOneDead is drain for a run that dead-letters one message.
func drainOneDead(t *testing.T, consumer consume.Consumer) *run {
	t.Helper()
	return startDrain(t, consumer).expectRejected(t, consume.RejectedError{Dead: 1})
}

func TestADrainCountsRetriesUntilTheyAreAccepted(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{RetryDelay: time.Hour})
	topic, in := c.Topic(t, 2), &inbox{decide: rejectUntilAttempt("b", 2)}
	c.Send(t, topic, named("a", "b", "b")...)
	consumer := consumerOf(c, topic, in)
	startDrain(t, consumer).expectRejected(t, consume.RejectedError{Retrying: 2})

	simulated.Brokers[0].DeliverDelayed(3)
	startDrain(t, consumer).expectRejected(t, consume.RejectedError{Retrying: 1})
	simulated.Brokers[0].DeliverDelayed(3)
	drain(t, consumer)
	equalLists(t, "bodies", in.bodies(), []string{"a", "b", "b"})
}

func TestADrainTakesTheRetriesThatBecomeDueMeanwhile(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{RetryDelay: time.Hour})
	topic, rejectOnce := c.Topic(t, 1), rejectUntilAttempt("a", 2)
	c.Send(t, topic, named("a", "b")...)
	in := &inbox{decide: func(ctx context.Context, m *message.Message) error {
		if string(m.Body) == "b" {
			simulated.Brokers[0].DeliverDelayed(3)
		}
		return rejectOnce(ctx, m)
	}}
	consumer := consumerOf(c, topic, in)
	consumer.Concurrency = 1
	drain(t, consumer)
	equalLists(t, "bodies", in.bodies(), []string{"a", "b"})
}

func TestADrainCountsANewerMessageThatItRetriesInPlace(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	broker, topic := simulated.Brokers[0], c.Topic(t, 2)
	c.SendTo(t, testbed.Queue(topic, 0), named("old")...)
	var tries atomic.Int64
	in := &inbox{decide: func(ctx context.Context, m *message.Message) error {
		if string(m.Body) == "new" {
			tries.Add(1)
			return errors.New("refused by the test")
		}
		for tries.Load() < 2 && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	}}
	consumer := consumerOf(c, topic, in)
	consumer.Order, consumer.Concurrency = config.OrderQueue, 2
	broker.SetOffset(consumer.Group, topic, 0, 0)
	var endRead atomic.Bool
	broker.SetHook(sim.On(wire.MaxOffset, func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		reply := serve()
		if request.Fields.Get("topic") == topic && request.Fields.Get("queueId") == "1" && !endRead.Swap(true) {
			broker.Store(message.Message{Topic: topic, Queue: 1, Body: []byte("new")}, 0)
		}
		return reply
	}))
	startDrain(t, consumer).expectRejected(t, consume.RejectedError{Retrying: 1})
}

func TestADrainCountsWhatAnotherMemberRejects(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{RetryDelay: time.Hour})
	topic := c.Topic(t, 1)
	c.Send(t, topic, named("a", "b", "c")...)
	stored, release := c.Read(t, testbed.Queue(topic, 0)), make(chan struct{})
	consumer := consumerOf(c, topic, &inbox{decide: func(context.Context, *message.Message) error {
		<-release
		return nil
	}})
	c.DeadLetter(t, consumer.Group, stored[0])
	var deadLettersRead atomic.Bool
	simulated.Brokers[0].SetHook(sim.On(wire.MaxOffset, func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		defer deadLettersRead.CompareAndSwap(false, request.Fields.Get("topic") == "%DLQ%"+consumer.Group)
		return serve()
	}))
	r := startDrain(t, consumer)
	testbed.Eventually(t, "the drain to note the earlier dead letter", deadLettersRead.Load)
	c.DeadLetter(t, consumer.Group, stored[1])
	c.Retry(t, consumer.Group, 3, stored[2])
	close(release)
	r.expectRejected(t, consume.RejectedError{Retrying: 1, Dead: 1}).awaitLog(t, "dead letters before this run")
}

func TestADrainThatMayNotSeeTheDelaysCountsOnlyItsOwnRetries(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{RetryDelay: time.Hour})
	topic := c.Topic(t, 1)
	c.Send(t, topic, named("a")...)
	simulated.Brokers[0].SetHook(sim.On(wire.DelayOffsets, sim.Refuse(wire.NoPermission, "User:x has no permission")))
	consumer := consumerOf(c, topic, &inbox{decide: rejectUntilAttempt("b", 2)})
	drain(t, consumer)
	simulated.Brokers[0].Delay(message.Message{Topic: "%RETRY%other"}, 3)
	drain(t, consumer)
	c.Send(t, topic, named("b")...)
	startDrain(t, consumer).expectRejected(t, consume.RejectedError{Retrying: 1})
	startDrain(t, consumer).expectNotDrained(t, "wait out their delay are unknown")

	// A new group has no retries but its own, and needs no right to count those.
	simulated.Brokers[0].SetHook(func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		if request.Code == wire.DelayOffsets || request.Fields.Get("topic") == "SCHEDULE_TOPIC_XXXX" {
			return sim.Refuse(wire.NoPermission, "User:x has no permission")(request, serve)
		}
		return serve()
	})
	drain(t, consumerOf(c, topic, &inbox{}))
	consumer.Group = testbed.Unique("G")
	startDrain(t, consumer).expectRejected(t, consume.RejectedError{Retrying: 1})
}

func TestADrainDoesNotPassAQueueThatOthersHoldAtAnOffsetBeyondItsEnd(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	broker, topic, in := simulated.Brokers[0], c.Topic(t, 1), &inbox{}
	c.Send(t, topic, named("a", "b")...)
	consumer := consumerOf(c, topic, in)
	broker.SetOffset(consumer.Group, topic, 0, 250)
	// A member that sorts first has the only queue, and never reads it.
	broker.SetHook(sim.On(wire.MemberIDs, func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		reply := serve()
		reply.Body = []byte(strings.Replace(string(reply.Body), `["`, `["!other","`, 1))
		return reply
	}))
	r := startDrain(t, consumer)
	testbed.Eventually(t, "some looks at the other member's offset", func() bool { return broker.Requests(wire.QueryOffset) > 6 })
	broker.SetOffset(consumer.Group, topic, 0, 2)
	if err := r.wait(t); err != nil {
		t.Fatal(err)
	}
}

func TestADrainReadsTheOtherBrokersAndNamesTheMissingOne(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	topic, in := c.Topic(t, 1), &inbox{}
	c.Send(t, topic, named("a", "b")...)
	consumer := consumerOf(c, topic, in)
	consumer.Cluster.ExpectBrokers = []string{simulated.Brokers[0].Address, simulated.Brokers[1].Address}
	simulated.Brokers[1].SetDown(true)
	start(t, consume.Options{UntilDrained: true, GiveUpAfter: time.Hour}, consumer).
		expectNotDrained(t, simulated.Brokers[1].Address+" is missing")
	equalLists(t, "bodies", in.bodies(), []string{"a"})
}

func TestADrainEndsWhenTheBrokerDoesNotTakeARejectedMessageBack(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 1), &inbox{decide: rejectUntilAttempt("b", 1000)}
		c.Send(t, topic, named("a", "b", "c")...)
		consumer := consumerOf(c, topic, in)
		c.CreateGroup(t, consumer.Group, `"retryQueueNums":0`)
		options := consume.Options{UntilDrained: true, GiveUpAfter: 5 * time.Second}
		start(t, options, consumer).expectRejected(t, consume.RejectedError{Retrying: 1})
		equalLists(t, "bodies", in.bodies(), []string{"a", "c"})
		equal(t, "committed", c.Committed(t, consumer.Group, topic), 1)

		consumer.Order, consumer.Retries = config.OrderQueue, new(0)
		start(t, options, consumer).expectNotDrained(t, "does not take it back")
		equal(t, "committed", c.Committed(t, consumer.Group, topic), 1)
	})
}

func TestADrainCountsARetryThatTheBrokerIsSlowToShow(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{RetryDelay: time.Hour})
	topic := c.Topic(t, 1)
	c.Send(t, topic, named("b")...)
	var dispatched atomic.Bool
	simulated.Brokers[0].SetHook(func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		if request.Code == wire.BrokerRuntime {
			dispatched.Store(true)
		}
		if dispatched.Load() || request.Fields.Get("topic") != "SCHEDULE_TOPIC_XXXX" {
			return serve()
		}
		return &wire.Frame{Fields: wire.Fields{wire.Number("offset", 0)}, Body: []byte(`{"offsetTable":{}}`)}
	})
	startDrain(t, consumerOf(c, topic, &inbox{decide: rejectUntilAttempt("b", 2)})).expectRejected(t, consume.RejectedError{Retrying: 1})
}

func TestADrainDoesNotTakeTheGroupForNewOnABrokerThatWasMissing(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2, RetryDelay: time.Hour})
	topic, second := c.Topic(t, 1), simulated.Brokers[1]
	c.Send(t, topic, named("a", "b")...)
	consumer := consumerOf(c, topic, &inbox{decide: rejectUntilAttempt("b", 2)})
	consumer.Cluster.ExpectBrokers = []string{simulated.Brokers[0].Address, second.Address}
	startDrain(t, consumer).expectRejected(t, consume.RejectedError{Retrying: 1})

	c.SendTo(t, testbed.Queue(topic, 0), named("c")...)
	second.SetHook(sim.On(wire.DelayOffsets, sim.Refuse(wire.NoPermission, "User:x has no permission")))
	second.SetDown(true)
	consumer.Sink = consumerOf(c, topic, &inbox{decide: func(context.Context, *message.Message) error {
		second.SetDown(false)
		return nil
	}}).Sink
	startDrain(t, consumer).expectNotDrained(t, "wait out their delay are unknown")
}

func TestADrainCountsOnceARetryThatBecomesDueWhileItCounts(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{RetryDelay: time.Hour})
	broker, topic := simulated.Brokers[0], c.Topic(t, 1)
	c.Send(t, topic, named("b", "b")...)
	broker.SetHook(sim.On(wire.DelayOffsets, func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		defer broker.DeliverDelayed(3)
		return serve()
	}))
	startDrain(t, consumerOf(c, topic, &inbox{decide: rejectUntilAttempt("b", 2)})).expectRejected(t, consume.RejectedError{Retrying: 2})
}
