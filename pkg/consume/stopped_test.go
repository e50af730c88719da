package consume_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/lag"
	"github.com/mqdual/mqdual/test/testbed"
)

// commitAll gives a group the same offset in every queue, as a 4.x broker leaves it in a topic made anew.
func commitAll(t *testing.T, c *testbed.Cluster, group, topic string, offset int64) {
	t.Helper()
	for _, queue := range c.Queues(t, topic) {
		c.SetOffset(t, group, queue, offset)
	}
}

// expectLag checks what `mqdual lag` would show on the consumer's machine.
func expectLag(t *testing.T, consumer consume.Consumer, want int) {
	t.Helper()
	monitor, err := lag.NewMonitor(consumer.Cluster, lag.Options{Groups: []string{consumer.Group}})
	if err != nil {
		t.Fatal(err)
	}
	defer monitor.Close()
	look := monitor.Look(t.Context())
	if len(look.Groups) != 1 || look.Groups[0].Lag == nil {
		t.Fatalf("the lag is not known: %v", look.Errors)
	}
	equal(t, "the lag", *look.Groups[0].Lag, int64(want))
}

func TestAGroupThatHasLostOneTopicsOffsetsIsNotNew(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t) // A 5.x broker deletes a topic's offsets with the topic.
	topic, other, in := c.Topic(t, 2), c.Topic(t, 1), &inbox{}
	consumer := consumerOf(c, topic, in)
	consumer.From, consumer.Cluster.State, consumer.Topics[other] = config.Start{}, t.TempDir(), "*"
	drain(t, consumer)

	fresh := series("new", 20)
	makeAnew(t, c, topic, 2, fresh)
	drain(t, consumer).awaitLog(t, fmt.Sprintf("-g %s -t %s --to latest", consumer.Group, topic))
	equalLists(t, "bodies", in.bodies(), bodiesOf(fresh))
}

func TestTheStartThatAnEarlierRunHasLeft(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic := c.Topic(t, 1)
	c.Send(t, topic, named("old")...)
	time.Sleep(5 * time.Millisecond)
	since := time.Now().Format(time.RFC3339Nano)
	time.Sleep(5 * time.Millisecond)
	c.Send(t, topic, named("new")...)
	for record, want := range map[string]string{
		`{"version":1,"time":"` + since + `"}`: "new",
		`{"version":1}`:                        "new old",
		`{"version":2,"time":"` + since + `"}`: "new old",
		`{"vers`:                               "new old",
	} {
		in := &inbox{}
		consumer := consumerOf(c, topic, in)
		consumer.From, consumer.Cluster.State = config.Start{}, t.TempDir()
		c.CreateTopic(t, "%RETRY%"+consumer.Group, 1) // A broker that is killed just after the start keeps this.
		writeStart(t, consumer, topic, record)
		drain(t, consumer)
		equal(t, record, strings.Join(in.bodies(), " "), want)
	}
}

// writeStart leaves a start.json in the consumer's state folder, and returns its path.
func writeStart(t *testing.T, consumer consume.Consumer, topic, record string) string {
	t.Helper()
	nameServer := strings.ReplaceAll(consumer.Cluster.NameServers[0], ":", "%3A")
	folder := filepath.Join(consumer.Cluster.State, "groups", nameServer, consumer.Group, topic)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(folder, "start.json")
	if err := os.WriteFile(path, []byte(record), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAProvisionalStartIsFinalOnceTheBrokersHaveHadTimeToRegister(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic := c.Topic(t, 1)
	for answering, stays := range map[time.Duration]bool{0: true, 2 * time.Minute: false} {
		consumer := consumerOf(c, topic, &inbox{})
		consumer.From, consumer.Cluster.State = config.Start{}, t.TempDir()
		since := time.Now().Add(-answering).Format(time.RFC3339Nano)
		const record = `{"version":1,"time":%q,"provisional":{"brokers":[%q],"answering_since":%[1]q}}`
		path := writeStart(t, consumer, topic, fmt.Sprintf(record, since, testbed.BrokerA))
		drain(t, consumer)
		left, err := os.ReadFile(path)
		if err != nil || strings.Contains(string(left), "provisional") != stays {
			t.Errorf("after %s: %s %v", answering, left, err)
		}
	}
}

func TestOneOffsetPastTheEndShowsThatTheOtherQueuesAreNewToo(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		// With 240, the short queue by itself could be what a crash has left.
		for _, length := range []int{10, 240} {
			topic, in := c.Topic(t, 2), &inbox{}
			short, long := series("short", length), series("long", 400)
			c.SendTo(t, testbed.Queue(topic, 0), short...)
			c.SendTo(t, testbed.Queue(topic, 1), long...)
			consumer := consumerOf(c, topic, in)
			consumer.Group = c.Group(t)
			commitAll(t, c, consumer.Group, topic, 250)
			expectLag(t, consumer, length+400)
			drain(t, consumer)
			equalLists(t, "bodies", in.bodies(), bodiesOf(slices.Concat(short, long)))
		}
	})
}

func TestAStoppedGroupNoticesANewTopicThatHasGrownToItsOffset(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic, in := c.Topic(t, 2), &inbox{}
	old := series("old", 500)
	c.Send(t, topic, old...)
	consumer := consumerOf(c, topic, in)
	consumer.Cluster.State = t.TempDir()
	drain(t, consumer)
	expectLag(t, consumer, 0)
	drain(t, consumer)
	equalLists(t, "bodies of an unchanged topic", in.bodies(), bodiesOf(old))

	for _, fresh := range [][]testbed.Message{series("as-long", 500), series("longer", 800)} {
		makeAnew(t, c, topic, 2, fresh)
		expectLag(t, consumer, len(fresh))
		drain(t, consumer).awaitLog(t, "the topic was made anew")
		equalLists(t, "bodies", in.of(fresh[0].Tag), bodiesOf(fresh))
		expectLag(t, consumer, 0)
	}

	// An offset that somebody has chosen since stands.
	makeAnew(t, c, topic, 2, series("chosen", 900))
	commitAll(t, c, consumer.Group, topic, 445)
	drain(t, consumer)
	equal(t, "messages after a reset", len(in.of("chosen")), 10)
}

// stopOverACrash prepares two topics: one made anew before the crash and almost as long again, and
// one whose three queues lose nothing, their tail, and a tail that then grows back. It shares
// another test's crash, which must lose what sendTails sends.
func stopOverACrash(t *testing.T, c *testbed.Cluster, broker *testbed.Server) (sendTails, check func()) {
	remade, crashed, in := testbed.Unique("T"), testbed.Unique("T"), &inbox{}
	queue := func(id int) wire.Queue { return wire.Queue{Topic: crashed, BrokerName: broker.Name, QueueID: id} }
	// More lies before it in the commit log than a search reads.
	earlier := testbed.Unique("T")
	c.CreateTopic(t, earlier, 2, broker.Name)
	c.Send(t, earlier, series("earlier", 10_000)...)
	c.CreateTopic(t, remade, 2, broker.Name)
	c.Send(t, remade, series("old", 500)...)
	remembering := consumerOf(c, remade, in)
	remembering.Cluster.State = t.TempDir()
	drain(t, remembering)
	elsewhere := &inbox{}
	withoutState := consumerOf(c, remade, elsewhere)
	drain(t, withoutState)
	fresh, longer := series("new", 240), series("longer", 300)
	c.DeleteTopic(t, remade)
	c.CreateTopic(t, remade, 2, broker.Name)
	c.SendTo(t, wire.Queue{Topic: remade, BrokerName: broker.Name}, fresh...)
	c.SendTo(t, wire.Queue{Topic: remade, BrokerName: broker.Name, QueueID: 1}, longer...)

	c.CreateTopic(t, crashed, 3, broker.Name)
	c.Send(t, crashed, series("kept", 1500)...)
	forgetful := consumerOf(c, crashed, in)
	sendTails = func() {
		c.SendTo(t, queue(1), series("lost", 10)...)
		c.SendTo(t, queue(2), series("lost", 10)...)
		drain(t, forgetful)
	}
	return sendTails, func() {
		drain(t, remembering)
		equalLists(t, "bodies of the topic made anew", in.of("new"), bodiesOf(fresh))
		expectLag(t, withoutState, len(fresh)+len(longer))
		drain(t, withoutState)
		equalLists(t, "bodies without a bookmark", elsewhere.of("new"), bodiesOf(fresh))
		equalLists(t, "bodies of the queue that grew past its offset", elsewhere.of("longer"), bodiesOf(longer))

		after := series("after", 30)
		c.SendTo(t, queue(2), after...)
		drain(t, forgetful)
		equalLists(t, "bodies of the tail that grew back", in.of("after"), bodiesOf(after))
		// A pause among the last tenth of two queues could have been an earlier restart.
		if count := len(in.of("kept")); count > 1600 {
			t.Errorf("it got %d of the 1500 that were kept", count)
		}
	}
}

func TestAGroupThatHasLostEveryOffsetIsKnownByItsRetryTopic(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 2), &inbox{}
		consumer := consumerOf(c, topic, in)
		consumer.From, consumer.Group = config.Start{}, c.Group(t)
		c.CreateTopic(t, "%RETRY%"+consumer.Group, 1) // This is all that a broker without its file of offsets has left.
		sent := series("unread", 20)
		c.Send(t, topic, sent...)
		drain(t, consumer).awaitLog(t, "it has run before")
		equalLists(t, "bodies", in.bodies(), bodiesOf(sent))
	})
}

func TestAGroupThatHasLostEveryOffsetIsKnownAfterALateStartToo(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic, in := c.Topic(t, 2), &inbox{}
	consumer := consumerOf(c, topic, in)
	consumer.From = config.Start{}
	c.CreateTopic(t, "%RETRY%"+consumer.Group, 1)
	sent := series("unread", 20)
	c.Send(t, topic, sent...)
	var up atomic.Bool
	consumer.Cluster.NameServers = []string{c.Intercepted(t, func(_ *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		if !up.Load() {
			return &wire.Frame{Code: wire.SystemError, Remark: "still starting"}
		}
		return forward()
	})}
	r := start(t, consume.Options{}, consumer)
	r.awaitLog(t, "still starting")
	up.Store(true)
	r.awaitLog(t, fmt.Sprintf("-g %s -t %s --to latest", consumer.Group, topic))
	in.awaitAll(t, sent)
}
