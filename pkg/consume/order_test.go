package consume_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func keyed(key string, bodies ...string) []testbed.Message {
	messages := named(bodies...)
	for i := range messages {
		messages[i].Keys = []string{key}
	}
	return messages
}

func TestInQueueOrderAFailureHoldsWhatFollows(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 1), &inbox{decide: rejectUntilAttempt("5", 1000)}
		c.Send(t, topic, testbed.Numbered(8, "")...)
		consumer := consumerOf(c, topic, in)
		consumer.Order, consumer.Sink = config.OrderQueue, consume.BatchHandler(consume.Handler(in.handle).Deliver)
		r := start(t, consume.Options{}, consumer)
		testbed.Eventually(t, "two retries in place", func() bool { return len(in.attemptsAt("5")) >= 3 })
		r.mustStop(t)
		equalLists(t, "attempts", in.attemptsAt("5")[:3], []int{1, 2, 3})
		equal(t, "deliveries of the next message", len(in.attemptsAt("6")), 0)
		equal(t, "committed", c.Committed(t, consumer.Group, topic), 5)

		// The lock was handed back, or this would wait for a minute.
		consumer.Retries = new(1)
		equal(t, "counts", drainOneDead(t, consumer).Status()[0].Counts, consume.Counts{Accepted: 2, Retries: 1, DeadLetters: 1})
		awaitDeadLetters(t, c, consumer.Group, 1)
	})
}

func TestInKeyOrderAFailureHoldsOnlyItsKey(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 1), &inbox{decide: rejectUntilAttempt("a2", 1000)}
		c.Send(t, topic, keyed("a", "a1", "a2", "a3")...)
		c.Send(t, topic, keyed("b", "b1", "b2")...)
		c.Send(t, topic, named("keyless")...)
		consumer := consumerOf(c, topic, in)
		consumer.Order = config.OrderKey
		r := start(t, consume.Options{}, consumer)
		testbed.Eventually(t, "a retry", func() bool { return len(in.attemptsAt("a2")) >= 2 && len(in.messages()) == 4 })
		r.mustStop(t)
		equalLists(t, "bodies", in.bodies(), []string{"a1", "b1", "b2", "keyless"})
		equal(t, "committed", c.Committed(t, consumer.Group, topic), 1)
	})
}

func TestKeyOrderHoldsThroughFailuresAndRebalances(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		const queues, keys, each = 4, 40, 60
		topic := c.Topic(t, queues)
		for queue := range queues {
			var sent []testbed.Message
			for step := range each {
				for key := queue; key < keys; key += queues {
					sent = append(sent, testbed.Message{Body: fmt.Sprintf(`{"order":{"id":%d},"step":%d}`, key, step), Keys: []string{fmt.Sprint(step)}})
				}
			}
			c.SendTo(t, testbed.Queue(topic, queue), sent...)
		}

		var mu sync.Mutex
		random, busy, next, fresh := rand.New(rand.NewPCG(1, 2)), map[int]bool{}, map[int]int{}, 0
		in := &inbox{decide: func(_ context.Context, m *message.Message) error {
			var key, step int
			if _, err := fmt.Sscanf(string(m.Body), `{"order":{"id":%d},"step":%d}`, &key, &step); err != nil {
				t.Error(err)
			}
			mu.Lock()
			if busy[key] || step > next[key] {
				t.Errorf("key %d: step %d began while step %d was unfinished", key, step, next[key])
			}
			busy[key] = true
			mu.Unlock()
			time.Sleep(5 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			if busy[key] = false; random.IntN(100) == 0 {
				return errRefused
			}
			if step == next[key] {
				next[key], fresh = step+1, fresh+1
			}
			return nil
		}}
		consumer := consumerOf(c, topic, in)
		consumer.Order = config.OrderKey
		consumer.Key, _ = message.ParseKey("json:order.id")
		options := consume.Options{StopTimeout: testbed.Timeout}
		running := start(t, options, consumer)
		for part := 1; part <= 4; part++ {
			in.await(t, part*keys*each/6)
			newcomer := start(t, options, consumer)
			newcomer.awaitLog(t, "queues assigned")
			running.mustStop(t)
			running = newcomer
		}
		awaitCommitted(t, c, consumer.Group, topic, keys*each)
		mu.Lock()
		defer mu.Unlock()
		equal(t, "steps handled in order", fresh, keys*each)
	})
}

func TestLocksPassToAndFromAJavaMember(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 1), &inbox{}
		consumer := consumerOf(c, topic, in)
		consumer.Order, consumer.Join = config.OrderQueue, true
		r := start(t, consume.Options{}, consumer)
		c.Send(t, topic, named("a", "b")...)
		in.await(t, 2)
		r.mustStop(t)

		java := c.Consume(t, testbed.MemberOptions{Group: consumer.Group, Topics: consumer.Topics, Orderly: true, Sleep: 2 * time.Second, Only: "d"})
		c.Send(t, topic, named("c", "d")...)
		equal(t, "the first message for Java", java.Await(t, 2)[0].Body, "c")
		start(t, consume.Options{}, consumer).awaitLog(t, "queues assigned")
		awaitCommitted(t, c, consumer.Group, topic, 4)
		java.Stop(t)
		c.Send(t, topic, named("e")...)
		in.await(t, 3)
		equalLists(t, "bodies", in.bodies(), []string{"a", "b", "e"})
	})
}

func TestAQueueIsNotReadWhileAnotherMemberHoldsItsLock(t *testing.T) {
	t.Parallel()
	_, c := simtest.Start(t, sim.Options{})
	topic, release := c.Topic(t, 2), make(chan struct{})
	c.Send(t, topic, named("slow", "slow", "next", "next")...)
	first, second := &inbox{decide: blockOn("slow", release)}, &inbox{}
	consumer := consumerOf(c, topic, first)
	consumer.Order = config.OrderQueue
	holder := start(t, consume.Options{StopTimeout: testbed.Timeout}, consumer)
	testbed.Eventually(t, "both handlers to run", func() bool { return len(first.attemptsAt("slow")) == 2 })

	consumer.Sink = consume.Handler(second.handle)
	start(t, consume.Options{}, consumer).awaitLog(t, "mine=1")
	holder.awaitLog(t, "mine=1")
	time.Sleep(time.Second)
	equal(t, "deliveries before the handover", len(second.messages()), 0)
	close(release)
	awaitCommitted(t, c, consumer.Group, topic, 4)
	equalLists(t, "the new owner's messages", second.bodies(), []string{"next"})
}

func TestAQueueThatComesBackWaitsForItsHungHandler(t *testing.T) {
	t.Parallel()
	_, c := simtest.Start(t, sim.Options{})
	topic, release := c.Topic(t, 2), make(chan struct{})
	c.Send(t, topic, named("slow", "slow")...)
	in := &inbox{decide: blockOn("slow", release)}
	consumer := consumerOf(c, topic, in)
	consumer.Order = config.OrderQueue
	first := start(t, consume.Options{StopTimeout: 50 * time.Millisecond}, consumer)
	testbed.Eventually(t, "both handlers to run", func() bool { return len(in.attemptsAt("slow")) == 2 })
	second := start(t, consume.Options{}, consumer)
	first.awaitLog(t, "did not finish in time")
	second.mustStop(t)
	testbed.Eventually(t, "the queue to come back", func() bool { return first.Status()[0].Queues == 2 })
	time.Sleep(500 * time.Millisecond)
	equal(t, "calls while the handler hangs", len(in.attemptsAt("slow")), 2)
	close(release)
	awaitCommitted(t, c, consumer.Group, topic, 2)
}

func TestATagsRateLimitHoldsUpNoOtherTag(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 1), &inbox{}
		c.Send(t, topic, testbed.Numbered(5, "SLOW")...)
		c.Send(t, topic, testbed.Numbered(100, "FAST")...)
		consumer := consumerOf(c, topic, in)
		consumer.TagRates = map[string]float64{"SLOW": 0.001}
		r := start(t, consume.Options{}, consumer)
		in.await(t, 101)
		r.mustStop(t)
		equal(t, "accepted", len(in.messages()), 101)
		equal(t, "committed", c.Committed(t, consumer.Group, topic), 1)
	})
}

func TestRateLimitsAreNeverExceeded(t *testing.T) {
	t.Parallel()
	_, c := simtest.Start(t, sim.Options{})
	topic := c.Topic(t, 3)
	c.Send(t, topic, testbed.Numbered(111, "")...)
	for _, tuning := range []config.Tuning{{Rate: 100}, {TopicRates: map[string]float64{topic: 100}, Order: config.OrderQueue}} {
		consumer := consumerOf(c, topic, &inbox{})
		consumer.Tuning = tuning
		started := time.Now()
		drain(t, consumer)
		// The first 11 are the burst.
		if took := time.Since(started); took < time.Second {
			t.Errorf("%+v let 111 messages through in %s", tuning, took)
		}
	}
}
