package consume_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// series is messages whose bodies begin with a prefix.
func series(prefix string, count int) (messages []testbed.Message) {
	for i := range count {
		messages = append(messages, testbed.Message{Body: fmt.Sprint(prefix, i), Tag: prefix})
	}
	return messages
}

// of returns the accepted bodies that begin with a prefix, sorted, with any repeats.
func (in *inbox) of(prefix string) []string {
	return slices.DeleteFunc(in.bodies(), func(body string) bool { return !strings.HasPrefix(body, prefix) })
}

func (in *inbox) awaitAll(t *testing.T, sent []testbed.Message) {
	t.Helper()
	testbed.Eventually(t, "all of the messages "+sent[0].Tag, func() bool {
		return slices.Equal(slices.Compact(in.of(sent[0].Tag)), bodiesOf(sent))
	})
}

func makeAnew(t *testing.T, c *testbed.Cluster, topic string, queues int, messages []testbed.Message) {
	t.Helper()
	c.DeleteTopic(t, topic)
	c.CreateTopic(t, topic, queues)
	c.Send(t, topic, messages...)
}

// blindfold keeps a consumer's requests from its brokers for a while, so that it sees no error.
type blindfold struct{ sync.RWMutex }

func (b *blindfold) intercept(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
	for {
		b.RLock()
		b.RUnlock() //nolint:staticcheck // It only waits.
		reply := forward()
		// A poll that was waiting at the broker has seen the change, and is made again.
		if request.Code != wire.Pull || b.TryRLock() {
			if request.Code == wire.Pull {
				b.RUnlock()
			}
			return reply
		}
	}
}

func TestARunningConsumerReadsAllOfATopicMadeAnew(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		var cases sync.WaitGroup
		defer cases.Wait()
		// The new queues are shorter than the old, as long, and longer.
		for _, count := range []int{100, 250, 400} {
			for _, caughtUp := range []bool{false, true} {
				cases.Go(func() {
					t.Run(fmt.Sprintf("%d, caught up at the start: %v", count, caughtUp), func(t *testing.T) {
						testMadeAnew(t, c, count, caughtUp)
					})
				})
			}
		}
	})
}

func testMadeAnew(t *testing.T, c *testbed.Cluster, count int, caughtUp bool) {
	topic, in, blind := c.Topic(t, 2), &inbox{}, &blindfold{}
	c.Send(t, topic, series("old", 500)...)
	consumer := consumerOf(c, topic, in)
	consumer.Cluster.NameServers = []string{c.Intercepted(t, blind.intercept)}
	if caughtUp {
		consumer.From = config.Start{}
	}
	r := start(t, consume.Options{}, consumer)
	r.awaitQueues(t, 2)
	awaitCommitted(t, c, consumer.Group, topic, 500)

	fresh := series("new", 2*count)
	blind.Lock()
	makeAnew(t, c, topic, 2, fresh)
	blind.Unlock()
	in.awaitAll(t, fresh)
	awaitCommitted(t, c, consumer.Group, topic, int64(len(fresh)))
	r.awaitLog(t, "the topic was made anew")
}

func TestASlowSinkCommitsNoOldOffsetIntoATopicMadeAnew(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		release, blocked := make(chan struct{}), atomic.Bool{}
		topic, in := c.Topic(t, 1), &inbox{decide: func(_ context.Context, m *message.Message) error {
			if string(m.Body) == "old40" {
				blocked.Store(true)
				<-release
			}
			return nil
		}}
		c.Send(t, topic, series("old", 250)...)
		consumer := consumerOf(c, topic, in)
		consumer.Concurrency, consumer.Buffer.Messages = 1, 32
		r := start(t, consume.Options{}, consumer)
		testbed.Eventually(t, "the sink to block", blocked.Load)
		awaitCommitted(t, c, consumer.Group, topic, 40)
		if err := r.SetSuspended(consume.Selector{}, true); err != nil {
			t.Fatal(err)
		}

		fresh := series("new", 400)
		makeAnew(t, c, topic, 1, fresh)
		time.Sleep(time.Second) // For this long after a reply, a queue is taken to be unchanged.
		close(release)
		in.await(t, 41)
		r.mustStop(t)
		equal(t, "the offset", c.Committed(t, consumer.Group, topic), 0)
		drain(t, consumer)
		equalLists(t, "bodies", in.of("new"), bodiesOf(fresh))
	})
}

// A 4.x broker keeps the offsets of a deleted topic, and a 5.x broker does not.
func TestAStoppedGroupReadsAllOfATopicMadeAnew(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 2), &inbox{}
		c.Send(t, topic, series("old", 500)...)
		consumer := consumerOf(c, topic, in)
		r := start(t, consume.Options{}, consumer)
		awaitCommitted(t, c, consumer.Group, topic, 500)
		testbed.Eventually(t, "the retry topic to be read", func() bool {
			return len(c.Offsets(t, consumer.Group, "%RETRY%"+consumer.Group)) > 0
		})
		r.mustStop(t)

		fresh := series("new", 480)
		makeAnew(t, c, topic, 2, fresh)
		consumer.From = config.Start{}
		drain(t, consumer)
		equalLists(t, "bodies", in.of("new"), bodiesOf(fresh))
		equal(t, "the offsets", c.Committed(t, consumer.Group, topic), 480)
	})
}

func TestAnUnchangedQueueIsNeverReadAgain(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, neighbour, in := c.Topic(t, 1), c.Topic(t, 1), &inbox{}
		consumer := consumerOf(c, topic, in)
		var pulls atomic.Int64
		consumer.Cluster.NameServers = []string{c.Intercepted(t, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
			if request.Code == wire.Pull && pulls.Add(1)%7 == 0 {
				return &wire.Frame{Code: wire.SystemError}
			}
			return forward()
		})}
		r := start(t, consume.Options{}, consumer)
		sent := series("m", 20)
		for i, m := range sent {
			// A new queue could lie in such a stretch of the commit log.
			c.Send(t, neighbour, testbed.Message{Body: strings.Repeat("x", 4000)})
			c.Send(t, topic, m)
			in.await(t, i+1)
		}
		r.mustStop(t)
		equalLists(t, "bodies", in.bodies(), bodiesOf(sent))
	})
}

// testLostTail has three groups: one that is stopped, and two that run but see the queue only once it
// has grown past their offset again. One of those had passed over the lost messages with its filter.
func testLostTail(t *testing.T, c *testbed.Cluster, broker *testbed.Server) {
	sendOtherTails, checkOtherTopics := stopOverACrash(t, c, broker)
	topic, queue := testbed.Unique("T"), wire.Queue{BrokerName: broker.Name}
	queue.Topic = topic
	c.CreateTopic(t, topic, 1, broker.Name)
	c.Send(t, topic, slices.Concat(series("kept", 1000), series("lost", 50))...)
	cut := c.Read(t, queue)[1000].CommitLogOffset
	sendOtherTails()

	stopped, running, filtering, blind := &inbox{}, &inbox{}, &inbox{}, &blindfold{}
	stoppedConsumer := consumerOf(c, topic, stopped)
	drain(t, stoppedConsumer)
	nameServer := c.Intercepted(t, blind.intercept)
	var runs []*run
	for in, filter := range map[*inbox]string{running: "*", filtering: "kept || new || more"} {
		consumer := consumerOf(c, topic, in)
		consumer.Cluster.NameServers, consumer.Topics[topic] = []string{nameServer}, filter
		runs = append(runs, start(t, consume.Options{}, consumer))
		awaitCommitted(t, c, consumer.Group, topic, 1050)
	}

	blind.Lock()
	broker.LoseTail(t, cut)
	testbed.Eventually(t, "the route", func() bool { return len(c.Queues(t, topic)) == 1 })
	equal(t, "the end after the crash", c.MaxOffset(t, queue), 1000)
	fresh, more := series("new", 20), series("more", 60)
	c.Send(t, topic, fresh...)
	drain(t, stoppedConsumer).awaitLog(t, "lost its newest messages")
	c.Send(t, topic, more...)
	blind.Unlock()

	equalLists(t, "new messages of the stopped group", stopped.of("new"), bodiesOf(fresh))
	// A pause among the last tenth could have been an earlier restart.
	if count := len(stopped.of("kept")); count > 1100 {
		t.Errorf("the stopped group got %d of the 1000 that were kept", count)
	}
	for _, in := range []*inbox{running, filtering} {
		in.awaitAll(t, fresh)
		in.awaitAll(t, more)
		equal(t, "kept messages of a running group", len(in.of("kept")), 1000)
	}
	for _, r := range runs {
		r.awaitLog(t, "lost its newest messages")
	}
	checkOtherTopics()
}

func testEmptiedBroker(t *testing.T, c *testbed.Cluster, broker *testbed.Server) {
	topic, in, blind := testbed.Unique("T"), &inbox{}, &blindfold{}
	c.CreateTopic(t, topic, 2, broker.Name)
	c.Send(t, topic, series("old", 500)...)
	consumer := consumerOf(c, topic, in)
	consumer.Cluster.NameServers = []string{c.Intercepted(t, blind.intercept)}
	start(t, consume.Options{}, consumer)
	awaitCommitted(t, c, consumer.Group, topic, 500)
	stopped := &inbox{}
	stoppedConsumer := consumerOf(c, topic, stopped)
	stoppedConsumer.From, stoppedConsumer.Cluster.State = config.Start{}, t.TempDir()
	drain(t, stoppedConsumer)

	fresh := series("new", 800)
	blind.Lock()
	broker.Wipe(t)
	c.CreateTopic(t, topic, 2, broker.Name)
	c.Send(t, topic, fresh...)
	blind.Unlock()
	in.awaitAll(t, fresh)
	awaitCommitted(t, c, consumer.Group, topic, 800)
	drain(t, stoppedConsumer)
	equalLists(t, "bodies of the stopped group", stopped.bodies(), bodiesOf(fresh))
}

func TestAQueueWhoseMessagesHadAllExpiredIsSeenToBeMadeAnew(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in, blind := c.Topic(t, 1), &inbox{}, &blindfold{}
		c.Send(t, topic, series("old", 250)...)
		// A broker deletes only whole files of its commit log, so the relay makes the old messages expire.
		var remade, answered atomic.Bool
		expire := func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
			if request.Code != wire.Pull || request.Fields.Get("topic") != topic || remade.Load() {
				return forward()
			}
			defer answered.Store(true)
			return &wire.Frame{Code: wire.NothingNew, Fields: wire.Fields{
				wire.Number("nextBeginOffset", 250), wire.Number("minOffset", 250), wire.Number("maxOffset", 250),
			}}
		}
		consumer := consumerOf(c, topic, in)
		consumer.From = config.Start{}
		consumer.Cluster.NameServers = []string{c.Intercepted(t, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
			return blind.intercept(request, func() *wire.Frame { return expire(request, forward) })
		})}
		r := start(t, consume.Options{}, consumer)
		testbed.Eventually(t, "the empty queue to be read", func() bool { return answered.Load() && r.Status()[0].Lag != nil })

		fresh := series("new", 400)
		blind.Lock()
		makeAnew(t, c, topic, 1, fresh)
		remade.Store(true)
		blind.Unlock()
		awaitCommitted(t, c, consumer.Group, topic, 400)
		equal(t, "new messages", len(slices.Compact(in.of("new"))), len(fresh))
	})
}

func TestAQueueWhoseFirstPullIsLateIsSeenToBeMadeAnew(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic, in := c.Topic(t, 1), &inbox{}
	c.Send(t, topic, series("old", 250)...)
	// The stream's pulls are held up as by a full buffer. Looks at a single message pass.
	held, looked := make(chan struct{}), atomic.Int64{}
	consumer := consumerOf(c, topic, in)
	consumer.Cluster.NameServers = []string{c.Intercepted(t, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		if request.Fields.Get("topic") != topic {
			return forward()
		}
		if request.Code == wire.Pull && request.Fields.Get("maxMsgNums") != "1" {
			<-held
		}
		if request.Code == wire.MaxOffset {
			looked.Add(1)
		}
		return forward()
	})}
	consumer.From = config.Start{}
	start(t, consume.Options{}, consumer).awaitQueues(t, 1)
	before := looked.Load()
	testbed.Eventually(t, "two looks at the waiting queue", func() bool { return looked.Load() >= before+3 })

	fresh := series("new", 400)
	makeAnew(t, c, topic, 1, fresh)
	close(held)
	awaitCommitted(t, c, consumer.Group, topic, 400)
	equal(t, "new messages", len(slices.Compact(in.of("new"))), len(fresh))
}
