package consume_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

type closingSink struct {
	consume.Handler
	closed atomic.Bool
}

func (s *closingSink) Close() error {
	s.closed.Store(true)
	return nil
}

func TestAReplacementStartsOnlyOnceTheOldSinkIsClosed(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic := c.Topic(t, 1)
	c.Send(t, topic, named("first", "second")...)
	entered, release := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(entered) })
	old := &closingSink{Handler: func(context.Context, *message.Message) error {
		enter()
		<-release
		return nil
	}}
	var overlapped atomic.Bool
	in := &inbox{decide: func(context.Context, *message.Message) error {
		overlapped.CompareAndSwap(false, !old.closed.Load())
		return nil
	}}
	renamed := consumerOf(c, topic, in)
	renamed.Name, renamed.Concurrency, renamed.Batch = "new", 1, 1
	first := renamed
	first.Name, first.Sink = "old", old
	r := start(t, consume.Options{StopTimeout: testbed.Timeout}, first)
	<-entered

	invalid := renamed
	invalid.Topics = nil
	equal(t, "an invalid replacement is refused", r.Replace([]consume.Selector{{Name: "old"}}, renamed, invalid) != nil, true)
	equal(t, "the consumer after that", r.Status()[0].Name, "old")
	equal(t, "error", r.Replace([]consume.Selector{{Name: "old"}}, renamed), nil)
	close(release)
	testbed.Eventually(t, "the old sink to be closed", old.closed.Load)
	c.Send(t, topic, named("third")...)
	awaitCommitted(t, c, renamed.Group, topic, 3)
	equal(t, "the first message came again", len(in.attemptsAt("first")), 0)
	equal(t, "overlapped", overlapped.Load(), false)
}

func TestATagLimitSetWhileRunningKeepsEachKeyInOrder(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t)
	topic, in := c.Topic(t, 1), &inbox{}
	c.Send(t, topic,
		testbed.Message{Body: "a1", Tag: "SLOW", Keys: []string{"a"}}, testbed.Message{Body: "b1", Tag: "SLOW", Keys: []string{"b"}},
		testbed.Message{Body: "b2", Tag: "FAST", Keys: []string{"b"}}, testbed.Message{Body: "c1", Tag: "FAST", Keys: []string{"c"}})
	consumer := consumerOf(c, topic, in)
	consumer.Order, consumer.Suspended = config.OrderKey, true
	r := start(t, consume.Options{}, consumer)
	testbed.Eventually(t, "the fetch", func() bool { return r.Status()[0].Buffered.Messages == 4 })

	all := consume.Selector{}
	equal(t, "error", r.SetTagRate(all, "SLOW", 0.001), nil)
	equal(t, "error", r.SetSuspended(all, false), nil)
	in.await(t, 2)
	equalLists(t, "let through", in.bodies(), []string{"a1", "c1"})
	equal(t, "error", r.SetTagRate(all, "SLOW", 0), nil)
	in.await(t, 4)
	equal(t, "last", string(in.messages()[3].Body), "b2")
}
