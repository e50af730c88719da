package peek_test

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/clitest"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func startPeek(t *testing.T, c *testbed.Cluster, topic string, args ...string) *clitest.Call {
	t.Helper()
	return clitest.Start(t, clitest.PatientYAML(c), append([]string{"peek", "-t", topic, "-o", "json"}, args...)...)
}

func numbersFrom(from, until int) (numbers []string) {
	for n := from; n < until; n++ {
		numbers = append(numbers, strconv.Itoa(n))
	}
	return numbers
}

func TestPeekReadsByTimeAndOffsetInTheOrderOfStoring(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 3)
		var times []string
		for i, m := range testbed.Numbered(12, "A") {
			if i%5 == 0 {
				m.Tag = "RARE"
			}
			time.Sleep(2 * time.Millisecond)
			times = append(times, fmt.Sprint(time.Now().UnixMilli()))
			c.SendTo(t, testbed.Queue(topic, i*i%3), m)
		}
		bodies := func(want []string, args ...string) *clitest.Call {
			t.Helper()
			r := startPeek(t, c, topic, args...).Ends(t, 0)
			r.Shows(t, "body", want...)
			return r
		}
		bodies(numbersFrom(0, 12))
		bodies(numbersFrom(8, 12), "--limit", "4").Ends(t, 0, "more than 4 messages")
		bodies(numbersFrom(0, 3), "--from", "earliest", "--limit", "3").Ends(t, 0, "more than 3 messages")
		bodies(numbersFrom(0, 12), "--limit", "0")
		bodies(numbersFrom(4, 9), "--from", times[4], "--to", times[9], "--tz", "+08:00").Ends(t, 0, "+08:00")
		bodies(numbersFrom(7, 9), "--to", times[9], "--limit", "2")
		bodies([]string{"5", "10"}, "--filter", "RARE", "--limit", "2")
		bodies([]string{"6"}, "--queue", "broker-a:0", "--offset", "2", "--limit", "1")
		bodies(nil, "--queue", "broker-a:0", "--offset", "99").Ends(t, 0, "has no offset 99")
		if r := bodies(numbersFrom(0, 12), "--limit", "12"); r.Says("more than") {
			t.Errorf("it claims to have left some out:\n%s", r)
		}
	})
}

func TestPeekFindsEveryMessageOfAKeyAndNoOther(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 1)
		// "Aa" and "BB" have one hash. The index gives 64 at a time, and cannot page within a second.
		var messages []testbed.Message
		for _, m := range testbed.Numbered(200, "A") {
			m.Keys = []string{"订单", "Aa"}
			messages = append(messages, m, testbed.Message{Body: "other", Keys: []string{"BB"}})
		}
		c.Send(t, topic, messages[:20]...)
		time.Sleep(1100 * time.Millisecond)
		c.Send(t, topic, messages[20:380]...)
		time.Sleep(1100 * time.Millisecond)
		c.Send(t, topic, messages[380:]...)
		clitest.AwaitIndex(t, c)
		startPeek(t, c, topic, "--key", "Aa", "--limit", "0").Ends(t, 0).Shows(t, "body", numbersFrom(0, 200)...)
		startPeek(t, c, topic, "--key", "订单").Ends(t, 0, "more than 20").Shows(t, "body", numbersFrom(180, 200)...)
		startPeek(t, c, topic, "--key", "Aa", "--from", "-1h", "--limit", "3").Ends(t, 0).Shows(t, "body", "0", "1", "2")
		startPeek(t, c, topic, "--key", "Aa", "--scan", "--limit", "70").Ends(t, 0).Shows(t, "body", numbersFrom(130, 200)...)
		startPeek(t, c, topic, "--key", "C#").Ends(t, 0, "no such message").Shows(t, "body")
	})
}

func TestPeekFindsBothKindsOfIDAndDialsNoAddressInThem(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		const shared = "7F000001A1B218B4AAC2000001F4000A"
		topic := c.Topic(t, 2)
		messages := testbed.Numbered(50, "A")
		messages[3].ID, messages[5].ID = shared, shared
		messages[7].Keys = []string{shared}
		c.Send(t, topic, messages...)
		clitest.AwaitIndex(t, c)
		startPeek(t, c, topic, "--id", shared).Ends(t, 0).Shows(t, "body", "3", "5")
		startPeek(t, c, topic, "--id", strings.ToLower(shared)).Ends(t, 0).Shows(t, "body", "3", "5")

		stored := c.Read(t, testbed.Queue(topic, 1))
		for _, m := range []*message.Message{stored[0], stored[11], stored[24]} {
			startPeek(t, c, topic, "--id", m.OffsetID()).Ends(t, 0).Shows(t, "body", string(m.Body))
		}
		misaligned := *stored[11]
		misaligned.CommitLogOffset += 3
		startPeek(t, c, topic, "--id", misaligned.OffsetID()).Ends(t, 0, "no such message").Shows(t, "body")

		stranger, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer stranger.Close()
		var dialled atomic.Bool
		go func() {
			if conn, err := stranger.Accept(); err == nil {
				dialled.Store(true)
				conn.Close()
			}
		}()
		foreign := *stored[11]
		foreign.StoreHost = netip.MustParseAddrPort(stranger.Addr().String())
		startPeek(t, c, topic, "--id", foreign.OffsetID()).Ends(t, 0, "no such message").Shows(t, "body")
		if dialled.Load() {
			t.Error("the address in the id was dialled")
		}
	})
}

func TestPeekFindsAnIDThatTheIndexHidesInABatch(t *testing.T) {
	t.Parallel()
	v4, _ := testbed.Pair(t)
	topic := v4.Topic(t, 1)
	v4.Produce(t, topic, testbed.ProducerOptions{Client: testbed.V5, Batch: true}, testbed.Numbered(3, "A")...)
	clitest.AwaitIndex(t, v4)
	id := v4.Read(t, testbed.Queue(topic, 0))[1].ID()
	startPeek(t, v4, topic, "--id", id).Ends(t, 0).Shows(t, "body", "1")
}

func TestPeekSaysWhetherAGroupHasPassedAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, group, absent := c.Topic(t, 2), c.Group(t), testbed.Unique("absent")
		queue := testbed.Queue(topic, 0)
		keyed := func(body string) testbed.Message { return testbed.Message{Body: body, Keys: []string{"k"}} }
		c.SendTo(t, queue, keyed("done"), keyed("rejected"), keyed("next"))
		c.SendTo(t, testbed.Queue(topic, 1), keyed("untouched"))
		c.SetOffset(t, group, queue, 2)
		c.CallAll(t, wire.Frame{Code: wire.SendBack, Fields: wire.Fields{
			wire.Number("offset", c.Read(t, queue)[1].CommitLogOffset), wire.Text("group", group), wire.Number("delayLevel", -1),
			wire.Text("originTopic", topic), wire.Text("unitMode", "false"), wire.Number("maxReconsumeTimes", 16),
		}})
		testbed.Eventually(t, "the dead letter", func() bool { return len(c.Queues(t, "%DLQ%"+group)) > 0 })
		clitest.AwaitIndex(t, c)

		r := startPeek(t, c, topic, "--key", "k", "-g", group).Ends(t, 0)
		r.Shows(t, "group.state", "passed", "dead-lettered", "pending", "no-offset")
		r.Shows(t, "group.passed", "true", "true", "false", "false")
		startPeek(t, c, topic, "-g", group, "-o", "table").Ends(t, 0, "pending 20")
		startPeek(t, c, "%DLQ%"+group, "--key", "k").Ends(t, 0).Shows(t, "topic", topic)
		startPeek(t, c, topic, "-g", absent, "--limit", "1").Ends(t, 0).Shows(t, "group.state", "no-offset")

		if offsets := c.Offsets(t, group, topic); len(offsets) != 1 || offsets[queue] != 2 {
			t.Errorf("the group's offsets are now %v", offsets)
		}
		if offsets := c.Offsets(t, "TOOLS_CONSUMER", topic); len(offsets) != 0 {
			t.Errorf("it committed %v", offsets)
		}
		if groups := c.CallAll(t, wire.Frame{Code: wire.AllGroups})[testbed.BrokerA].Body; strings.Contains(string(groups), absent) {
			t.Error("asking about a group created it")
		}
	})
}

func TestPeekLeavesAPendingResetToItsGroup(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t)
	topic, group := c.Topic(t, 1), c.Group(t)
	queue := testbed.Queue(topic, 0)
	c.Send(t, topic, testbed.Numbered(3, "A")...)
	c.SetOffset(t, group, queue, 3)
	c.CallAll(t, wire.Frame{Code: wire.Reset, Fields: wire.Fields{
		wire.Text("topic", topic), wire.Text("group", group), wire.Number("timestamp", 0), wire.Text("isForce", "true"),
		wire.Number("queueId", 0), wire.Number("offset", 1),
	}})
	startPeek(t, c, topic, "-g", group).Ends(t, 0).Shows(t, "group.state", "passed", "pending", "pending")
	if reply := c.Call(t, c.Masters(t)[testbed.BrokerA], testbed.PullRequest(group, queue, 3, "*")); !strings.Contains(reply.Remark, "OFFSET_RESET") {
		t.Errorf("the group's next pull got %d %q", reply.Code, reply.Remark)
	}
}

func TestPeekKnowsFiltersAndBroadcastOfLiveMembers(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic, group, broadcast := c.Topic(t, 1), c.Group(t), c.Group(t)
	c.Send(t, topic, testbed.Message{Body: "a", Tag: "A"}, testbed.Message{Body: "b", Tag: "B"})
	c.SetOffset(t, group, testbed.Queue(topic, 0), 2)
	c.Consume(t, testbed.MemberOptions{Client: testbed.GoClient, Group: group, Topics: map[string]string{topic: "A"}})
	c.Consume(t, testbed.MemberOptions{Client: testbed.GoClient, Group: broadcast, Topics: map[string]string{topic: "*"}, Broadcast: true})
	startPeek(t, c, topic, "-g", group).Ends(t, 0).Shows(t, "group.state", "passed", "filtered-out")
	startPeek(t, c, topic, "-g", broadcast, "--limit", "1").Ends(t, 0, `"state":"broadcast","passed":null`)
}

func TestPeekReadsAllClustersAndSpellsOutEscapes(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b]0;title\a\x1b[2J\u009b31m\r\x7f"
	v4, v5 := testbed.Pair(t)
	topic, onlyNew := v4.Topic(t, 1), v5.Topic(t, 1)
	v5.CreateTopic(t, topic, 1)
	v4.Send(t, topic, testbed.Message{Body: hostile + "\nforged line", Tag: hostile, Keys: []string{hostile}})
	v5.Send(t, topic, testbed.Message{Body: "\xff\x1b[2J"})
	yaml := clitest.PatientYAML(v4, v5)
	for _, format := range []string{"table", "json"} {
		r := clitest.Start(t, yaml, "peek", "-t", topic, "-o", format).Ends(t, 0, "v4", "v5", "forged line")
		if len(r.Stdout.Lines()) != 2 || clitest.HasControlCode(r.String()) {
			t.Errorf("%s: %q", format, r)
		}
	}
	clitest.Start(t, yaml, "peek", "-t", topic, "--cluster", "v5", "-o", "json").Ends(t, 0).Shows(t, "cluster", "v5")
	clitest.Start(t, yaml, "peek", "-t", onlyNew).Ends(t, 0, "v4: it has no topic", "v5: no such message")
	clitest.Start(t, yaml, "peek", "-t", onlyNew+"x").Ends(t, 2, `did you mean "`+onlyNew)
	clitest.Start(t, yaml, "peek", "-t", topic, "--queue", "broker-a:7").Ends(t, 2, "no queue")
}

func TestPeekFollowsAKeyFromItsPastIntoNewQueues(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 1)
		c.Send(t, topic, testbed.Message{Body: "past", Keys: []string{"k"}})
		clitest.AwaitIndex(t, c)
		r := startPeek(t, c, topic, "--key", "k", "--follow", "--limit", "3")
		r.Await(t, "past")
		c.Send(t, topic, testbed.Message{Body: "other"}, testbed.Message{Body: "second", Keys: []string{"k"}})
		r.Await(t, "second")
		c.CreateTopic(t, topic, 2)
		c.SendTo(t, testbed.Queue(topic, 1), testbed.Message{Body: "third", Keys: []string{"k"}})
		r.Ends(t, 0).Shows(t, "body", "past", "second", "third")
	})
}

func TestPeekFollowsThroughAnOutage(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	topic, broker := c.Topic(t, 1), simulated.Brokers[1]
	broker.Store(message.Message{Topic: topic, Body: []byte("old")}, 0)
	r := startPeek(t, c, topic, "--follow")
	testbed.Eventually(t, "a second look", func() bool { return broker.Requests(wire.TopicStats) > 1 })
	broker.SetDown(true)
	r.Await(t, "broker broker-b (")
	broker.Store(message.Message{Topic: topic, Body: []byte("meanwhile")}, 0)
	broker.SetDown(false)
	r.Await(t, "can be read again")
	r.Stop()
	r.Ends(t, 0).Shows(t, "body", "meanwhile")
}

func TestPeekNeverCallsTheUnreadAbsent(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	frozen, other := simtest.Start(t, sim.Options{Version5: true})
	topic, broker := c.Topic(t, 1), simulated.Brokers[0]
	other.CreateTopic(t, topic, 1)
	messages := testbed.Numbered(6, "A")
	messages[4].Keys = []string{"k"}
	c.Send(t, topic, messages...)

	frozen.Brokers[0].Stall()
	r := clitest.Start(t, clitest.PatientYAML(c, other), "peek", "-t", topic)
	r.Await(t, "broker-a:0@5") // The other cluster has not answered yet.
	r.Stop()
	r.Ends(t, 3, "interrupted")

	broker.SetHook(sim.On(wire.QueryByKey, sim.Refuse(wire.NotFound, "can not find message")))
	startPeek(t, c, topic, "--key", "k").Ends(t, 3, "messageIndexEnable", "--scan")
	startPeek(t, c, topic, "--key", "k", "--scan").Ends(t, 0).Shows(t, "body", "4")

	broker.SetHook(sim.On(wire.QueryOffset, sim.Refuse(wire.NoPermission, "denied")))
	startPeek(t, c, topic, "-g", "G", "--limit", "1").Ends(t, 3, `"state":"unknown","passed":null`)

	broker.Expire(topic, 0, 2)
	startPeek(t, c, topic, "--offset", "1", "--limit", "1").Ends(t, 3, "offset 1 has expired")
	startPeek(t, c, topic, "--from", "-1h").Ends(t, 0, "have expired").Shows(t, "body", numbersFrom(2, 6)...)
	broker.Damage(topic, 0, 3, sim.BadChecksum)
	startPeek(t, c, topic).Ends(t, 3, "offset 3", "checksum").Shows(t, "body", "2", "4", "5")
	broker.SetDown(true)
	startPeek(t, c, topic).Ends(t, 3)
}

func TestPeekRefusesBadFlagsBeforeConnecting(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	for text, args := range map[string][]string{
		"do not go together": {"--key", "a", "--id", "b"},
		"--key is empty":     {"--key", ""},
		"separates keys":     {"--key", "a b"},
		"must not be":        {"--limit", "-1"},
		"not BROKER:ID":      {"--queue", "3"},
		"is not a time":      {"--from", "yesterday"},
		"is not after":       {"--from", "-1h", "--to", "-2h"},
		"no SQL":             {"--filter", "sql: a > 1"},
		"name a topic":       {"-t", ""},
	} {
		startPeek(t, c, "T", args...).Ends(t, 2, text)
	}
	if asked := simulated.NameServer.Requests(wire.Route); asked > 0 {
		t.Errorf("it asked for %d routes", asked)
	}
}
