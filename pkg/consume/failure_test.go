package consume_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

var errRefused = errors.New("refused by the test")

func rejectUntilAttempt(body string, attempt int) func(context.Context, *message.Message) error {
	return func(_ context.Context, m *message.Message) error {
		if string(m.Body) == body && m.Attempt < attempt {
			return errRefused
		}
		return nil
	}
}

// blockOn holds one body in the handler until release is closed, whatever its context says.
func blockOn(body string, release chan struct{}) func(context.Context, *message.Message) error {
	return func(_ context.Context, m *message.Message) error {
		if string(m.Body) == body {
			<-release
		}
		return nil
	}
}

func awaitDeadLetters(t *testing.T, c *testbed.Cluster, group string, count int64) {
	t.Helper()
	testbed.Eventually(t, "the dead letters", func() bool { return c.MaxOffset(t, testbed.Queue("%DLQ%"+group, 0)) == count })
}

func TestErrorsPanicsAndTimeoutsAreRetriedThenDeadLettered(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, release := c.Topic(t, 1), make(chan struct{})
		defer close(release)
		c.Send(t, topic, named("error", "panic", "hang", "fine")...)
		in := &inbox{decide: func(_ context.Context, m *message.Message) error {
			switch string(m.Body) {
			case "panic":
				panic("in the test")
			case "hang":
				<-release
			case "fine":
				return nil
			}
			return errRefused
		}}
		consumer := consumerOf(c, topic, in)
		consumer.Retries, consumer.Timeout = new(1), 2*time.Second
		r := start(t, consume.Options{}, consumer)
		awaitDeadLetters(t, c, consumer.Group, 3)
		for _, body := range []string{"error", "panic", "hang"} {
			equalLists(t, "attempts at "+body, in.attemptsAt(body), []int{1, 2})
		}
		r.mustStop(t)
		equal(t, "counts", r.Status()[0].Counts, consume.Counts{Accepted: 1, Retries: 3, DeadLetters: 3})
		equal(t, "committed", c.Committed(t, consumer.Group, topic), 4)
	})
}

func TestARejectedBatchTakesOnlyTheCulpritAlong(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 1), &inbox{}
		c.Send(t, topic, testbed.Numbered(20, "")...)
		consumer := consumerOf(c, topic, in)
		consumer.Retries = new(0)
		consumer.Sink = consume.BatchHandler(func(ctx context.Context, batch []*message.Message) error {
			if slices.ContainsFunc(batch, func(m *message.Message) bool { return m.Offset == 7 }) {
				return errRefused
			}
			return consume.Handler(in.handle).Deliver(ctx, batch)
		})
		drainOneDead(t, consumer)
		equal(t, "accepted", len(in.messages()), 19)
		awaitDeadLetters(t, c, consumer.Group, 1)
	})
}

func TestWithoutRetryQueuesARejectedMessageHoldsTheOffset(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 1), &inbox{decide: rejectUntilAttempt("b", 1000)}
		c.Send(t, topic, named("a", "b", "c")...)
		consumer := consumerOf(c, topic, in)
		c.CreateGroup(t, consumer.Group, `"retryQueueNums":0`)
		r := start(t, consume.Options{}, consumer)
		r.awaitLog(t, "has no retry queue")
		testbed.Eventually(t, "a retry in the process", func() bool { return slices.Contains(in.attemptsAt("b"), 2) })
		r.mustStop(t)
		equal(t, "committed", c.Committed(t, consumer.Group, topic), 1)

		in.decide = nil
		drain(t, consumer)
		equalLists(t, "bodies", in.bodies(), []string{"a", "b", "c", "c"})
	})
}

func TestAnUnavailableSinkSpendsNoRetry(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, sent := c.Topic(t, 2), testbed.Numbered(50, "")
		c.Send(t, topic, sent...)
		var failures atomic.Int64
		in := &inbox{decide: func(context.Context, *message.Message) error {
			if failures.Add(1) <= 6 {
				return consume.Unavailable(errRefused)
			}
			return nil
		}}
		consumer := consumerOf(c, topic, in)
		consumer.Retries, consumer.Concurrency = new(0), 2
		r := drain(t, consumer)
		equalLists(t, "bodies", in.bodies(), bodiesOf(sent))
		equal(t, "counts", r.Status()[0].Counts, consume.Counts{Accepted: 50})
	})
}

func TestAMessageThatAloneBreaksTheSinkIsRejected(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 1)
		c.Send(t, topic, testbed.Numbered(10, "")...)
		consumer := consumerOf(c, topic, nil)
		consumer.Retries = new(0)
		consumer.Sink = consume.BatchHandler(func(_ context.Context, batch []*message.Message) error {
			if slices.ContainsFunc(batch, func(m *message.Message) bool { return m.Offset == 9 }) {
				return consume.Unavailable(errRefused)
			}
			return nil
		})
		equal(t, "counts", drainOneDead(t, consumer).Status()[0].Counts, consume.Counts{Accepted: 9, DeadLetters: 1})
		awaitDeadLetters(t, c, consumer.Group, 1)
	})
}

func TestABlamelessOutageRejectsNothingHoweverSelective(t *testing.T) {
	t.Parallel()
	v4, _ := testbed.Pair(t)
	topic := v4.Topic(t, 1)
	v4.Send(t, topic, named("limited", "b", "c")...)
	var failures atomic.Int64
	consumer := consumerOf(v4, topic, &inbox{decide: func(_ context.Context, m *message.Message) error {
		if string(m.Body) == "limited" && failures.Add(1) <= 5 {
			return &consume.UnavailableError{Err: errRefused, Blameless: true}
		}
		return nil
	}})
	consumer.Retries, consumer.Concurrency = new(0), 1
	equal(t, "counts", drain(t, consumer).Status()[0].Counts, consume.Counts{Accepted: 3})
}

func TestStoppingWaitsForHandlersUntilTheDeadline(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 1)
		c.Send(t, topic, testbed.Numbered(7, "")...)
		for _, finishes := range []bool{true, false} {
			release := make(chan struct{})
			in := &inbox{decide: blockOn("5", release)}
			consumer, options, want := consumerOf(c, topic, in), consume.Options{StopTimeout: testbed.Timeout}, int64(7)
			if !finishes {
				options.StopTimeout, want = 200*time.Millisecond, 5
				defer close(release)
			}
			r := start(t, options, consumer)
			in.await(t, 6)
			awaitCommitted(t, c, consumer.Group, topic, 5)
			if finishes {
				time.AfterFunc(300*time.Millisecond, func() { close(release) })
			}
			r.mustStop(t)
			equal(t, "committed", c.Committed(t, consumer.Group, topic), want)
			awaitNoMembers(t, c, consumer.Group)
		}
	})
}

func TestStoppingAndRestartingRepeatsNothing(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, sent := c.Topic(t, 4), testbed.Numbered(3000, "")
		for i := range sent {
			sent[i].Keys = []string{sent[i].Body[:1]}
		}
		c.Send(t, topic, sent...)
		for _, order := range []config.Order{config.OrderNone, config.OrderKey} {
			in := &inbox{decide: func(_ context.Context, m *message.Message) error {
				time.Sleep(time.Duration(m.Offset%3) * 200 * time.Microsecond)
				return nil
			}}
			consumer := consumerOf(c, topic, in)
			consumer.Order = order
			for part := range 3 {
				r := start(t, consume.Options{StopTimeout: testbed.Timeout}, consumer)
				in.await(t, 400*(part+1))
				r.mustStop(t)
			}
			drain(t, consumer)
			equalLists(t, "bodies with order "+string(order), in.bodies(), bodiesOf(sent))
		}
	})
}

func TestAFullBufferStopsOnlyItsOwnConsumer(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, release := c.Topic(t, 2), make(chan struct{})
		c.Send(t, topic, slices.Repeat(named(strings.Repeat("x", 1000)), 3000)...)
		stuck, free := &inbox{decide: blockOn(strings.Repeat("x", 1000), release)}, &inbox{}
		slow := consumerOf(c, topic, stuck)
		slow.Buffer = config.Buffer{Messages: 200}
		r := start(t, consume.Options{}, slow, consumerOf(c, topic, free))
		free.await(t, 3000)
		testbed.Eventually(t, "the whole lag to show", func() bool {
			lag := r.Status()[0].Lag
			return lag != nil && *lag == 3000
		})
		if held := r.Status()[0].Buffered.Messages; held == 0 || held > 200+32 {
			t.Errorf("the stuck consumer holds %d messages", held)
		}
		close(release)
		stuck.await(t, 3000)
		awaitCommitted(t, c, slow.Group, topic, 3000)
		equal(t, "what is still held", r.Status()[0].Buffered.Bytes, 0)
	})
}
