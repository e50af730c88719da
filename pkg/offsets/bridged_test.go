package offsets_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

// crossing is an operator whose topic and group are also on the cluster "other", with bridges to hand.
type crossing struct {
	*operator
	other   *testbed.Cluster
	out, in string
}

func newCrossing(t *testing.T, c *testbed.Cluster, queuesHere, queuesThere int) *crossing {
	x := &crossing{operator: newOperator(t, c, 0, []int64{none, none}[:queuesHere]...), other: otherOf(t, c)}
	x.out, x.in = c.Group(t), x.other.Group(t)
	x.other.CreateTopic(t, x.topic, queuesThere)
	x.other.CreateGroup(t, x.group)
	x.configure("name-server: "+c.NameServer(), "other: {name-server: "+x.other.NameServer()+", timeout: 1m}")
	x.write("bridges.yaml", fmt.Sprintf(`clusters: {prod: {name-server: %q, timeout: 1m}, other: {name-server: %q, timeout: 1m}}
consumers:
  out: {cluster: prod, group: %s, topics: {%[5]s: "*"}, from: earliest, order: queue, sink: {rocketmq: {cluster: other}}}
  in: {cluster: other, group: %[4]s, topics: {%[5]s: "*"}, from: earliest, order: queue, sink: {rocketmq: {cluster: prod}}}
`, c.NameServer(), x.other.NameServer(), x.out, x.in, x.topic))
	return x
}

// bridge drains one way, and waits until the target's index has that many messages.
func (x *crossing) bridge(name string, target *testbed.Cluster, total int64) {
	x.Helper()
	run := testbed.Mqdual(x.T, "run", "--config", x.path("bridges.yaml"), "--only", name, "--until-drained", "--control", "off")
	if run.Wait(x.T) != 0 {
		x.Fatal(run)
	}
	testbed.Eventually(x.T, "the copies", func() bool { return target.MaxOffset(x.T, testbed.Queue(x.topic, 0)) == total })
}

func (x *crossing) produce(c *testbed.Cluster, queue, count int) {
	c.SendTo(x.T, testbed.Queue(x.topic, queue), testbed.Numbered(count, "A")...)
	pause()
}

func (x *crossing) takeOver(more ...string) outcome {
	return x.execute("group:"+x.group+"@other", append(more, "--overlap", "0", "--allow-skip")...)
}

func TestCuttingOverGoesByOriginalTimesAndCountsWhatIsStillToCome(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		x := newCrossing(t, c, 1, 1)
		for range 4 {
			x.produce(x.other, 0, 10)
		}
		x.other.SetOffset(t, x.group, testbed.Queue(x.topic, 0), 30)
		x.bridge("in", c, 40) // Every copy is younger than every original.
		x.produce(x.other, 0, 7)
		x.takeOver().want(0, "Not yet bridged from other to here by "+x.in+": 7 messages")
		x.wantOffsets(30)

		// What is produced here, the other group has never seen, however far it has come.
		x.produce(c, 0, 2)
		x.produce(x.other, 0, 1)
		x.produce(x.other, 0, 1)
		x.bridge("in", c, 51)
		x.other.SetOffset(t, x.group, testbed.Queue(x.topic, 0), 49)
		x.takeOver().want(0, "produced here")
		x.wantOffsets(40)

		// Unless a bridge has brought it there.
		x.bridge("out", x.other, 51)
		x.produce(x.other, 0, 1)
		x.bridge("in", c, 52)
		x.other.SetOffset(t, x.group, testbed.Queue(x.topic, 0), 51)
		x.takeOver().want(0, "to other by "+x.out+": 0 messages")
		x.wantOffsets(51)
	})
}

func TestRollingBackSkipsNothingThatTheBridgeHasNotCarried(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		x := newCrossing(t, c, 2, 1)
		there := testbed.Queue(x.topic, 0)
		// Queue 0 is the older, and crosses last.
		x.produce(c, 0, 5)
		x.produce(c, 0, 5)
		x.produce(c, 1, 10)
		x.produce(c, 1, 10)
		c.SetOffset(t, x.out, testbed.Queue(x.topic, 0), 10)
		c.SetOffset(t, x.out, testbed.Queue(x.topic, 1), 0)
		x.bridge("out", x.other, 20)
		c.SetOffset(t, x.out, testbed.Queue(x.topic, 0), 5)
		x.other.SetOffset(t, x.group, there, 20)
		x.takeOver().want(0, "Not yet bridged from here to other by "+x.out+": 5 messages")
		x.wantOffsets(5, 10)

		// The oldest original that is unconsumed lies behind younger ones.
		x.bridge("out", x.other, 25)
		x.other.SetOffset(t, x.group, there, 12)
		x.takeOver().want(0, ": 0 messages")
		x.wantOffsets(5, 0)

		x.produce(x.other, 0, 3)
		x.other.SetOffset(t, x.group, there, 25)
		x.takeOver().want(0, "Up to 3 messages", "will never get them")
		x.wantOffsets(10, 20)

		// The bridge's offset has passed a dead letter of its own.
		x.produce(c, 1, 1)
		x.produce(x.other, 0, 1)
		x.other.SetOffset(t, x.group, there, 29)
		c.DeadLetter(t, x.out, c.Read(t, testbed.Queue(x.topic, 1))[20])
		c.SetOffset(t, x.out, testbed.Queue(x.topic, 1), 21)
		x.takeOver().want(0, ": 1 message of")
		x.wantOffsets(10, 20)
	})
}

func TestAConfiguredBridgeCountsBeforeItHasCarriedAnything(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	x := newCrossing(t, c, 1, 1)
	x.produce(c, 0, 10)
	c.SetOffset(t, x.out, testbed.Queue(x.topic, 0), 4)
	x.produce(x.other, 0, 1)
	x.other.SetOffset(t, x.group, testbed.Queue(x.topic, 0), 1)
	if result := x.takeOver("--config", x.path("bridges.yaml")).want(0, ": 6 messages"); strings.Contains(result.stdout, x.in) {
		t.Error("a bridge that has never run was counted")
	}
	x.wantOffsets(4)
}
