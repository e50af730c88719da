package cli_test

import (
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/internal/testbed"
	"github.com/mqdual/mqdual/internal/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

// pop takes some messages as a proxy does for a gRPC client, and acknowledges none.
func (r *sinkRun) pop(c *testbed.Cluster, group string, count int, invisible time.Duration) (bodies []string) {
	r.Helper()
	const popMessage, nothingToPop = 200050, 210
	testbed.Eventually(r, "messages to pop", func() bool {
		reply := c.Call(r, c.Masters(r)[testbed.BrokerA], wire.Frame{Code: popMessage, Fields: wire.Fields{
			wire.Text("consumerGroup", group), wire.Text("topic", r.topic), wire.Number("queueId", -1), wire.Number("maxMsgNums", 32),
			wire.Number("invisibleTime", invisible.Milliseconds()), wire.Number("pollTime", 0), wire.Number("bornTime", time.Now().UnixMilli()),
			wire.Number("initMode", 0), wire.Text("expType", "TAG"), wire.Text("exp", "*"), wire.Text("order", "false"),
		}})
		if reply.Code != wire.OK && reply.Code != nothingToPop {
			r.Fatalf("pop: code %d: %s", reply.Code, reply.Remark)
		}
		for rest := reply.Body; len(rest) > 0; {
			var m message.Message
			var err error
			rest, err = wire.ReadRecord(rest, &m)
			r.must(err)
			bodies = append(bodies, string(m.Body))
		}
		return len(bodies) >= count
	})
	return bodies
}

func lettersReachAGroupThatPops(r *sinkRun, c *testbed.Cluster) {
	group := c.Group(r)
	c.CreateTopic(r, r.topic, 1)
	c.Send(r, r.topic, testbed.Message{Body: "a", Tag: "A"}, testbed.Message{Body: "b", Tag: "B"}, testbed.Message{Body: "c", Tag: "C"})
	keys := uniqueKeysIn(r.command("peek", "-t", r.topic, "-o", "json"))

	// A proxy sends back what has come through the retry topic too often.
	r.pop(c, group, 3, time.Second)
	retries := testbed.Queue("%RETRY%"+group+"_"+r.topic, 0)
	testbed.Eventually(r, "the retries", func() bool { return c.MaxOffset(r, retries) == 3 })
	r.pop(c, group, 3, time.Hour)
	c.DeadLetter(r, group, c.Read(r, retries)...)

	exported := r.command("dlq", "export", "-g", group, "-t", r.topic)
	if strings.Count(exported, `"topic":"`+r.topic+`"`) != 3 || !slices.Equal(uniqueKeysIn(exported), keys) {
		r.Fatalf("want the keys %v under %s:\n%s", keys, r.topic, exported)
	}
	redrive := []string{"dlq", "redrive", "-g", group, "--execute", "--confirm", c.Config.Name}
	r.command(append(redrive, "--tag", "B")...)
	if left := gjson.Get(r.command("dlq", "list", "-g", group, "-o", "json"), "dead_letters").Int(); left != 2 {
		r.Errorf("%d letters are left, want 2", left)
	}
	r.command(redrive...)
	if got := slices.Sorted(slices.Values(r.pop(c, group, 3, time.Hour))); !slices.Equal(got, []string{"a", "b", "c"}) {
		r.Errorf("the group popped %v", got)
	}
	if copies := c.MaxOffset(r, retries) - 3; copies != 3 {
		r.Errorf("%d copies were sent", copies)
	}
}
