//go:build unix

package run_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// popOnce writes a JSON header by hand, as the request's code is too large for a binary one.
func (r *sinkRun) popOnce(c *testbed.Cluster, group string, invisible time.Duration) (records []byte) {
	r.Helper()
	const popMessage, nothingToPop = 200050, 210
	header := fmt.Appendf(nil, `{"code":%d,"language":"GO","version":%d,"opaque":1,"flag":0,"extFields":{"consumerGroup":%q,"topic":%q,`+
		`"queueId":"-1","maxMsgNums":"32","invisibleTime":"%d","pollTime":"0","bornTime":"%d","initMode":"0","expType":"TAG","exp":"*"}}`,
		popMessage, wire.ClientVersion, group, r.topic, invisible.Milliseconds(), time.Now().UnixMilli())
	conn, err := net.Dial("tcp", c.Masters(r)[testbed.BrokerA])
	r.must(err)
	defer conn.Close()
	be := binary.BigEndian
	_, err = conn.Write(append(be.AppendUint32(be.AppendUint32(nil, uint32(4+len(header))), uint32(len(header))), header...))
	r.must(err)

	var sizes struct{ Frame, Header uint32 }
	r.must(binary.Read(conn, be, &sizes))
	reply := make([]byte, sizes.Frame-4)
	_, err = io.ReadFull(conn, reply)
	r.must(err)
	if code := gjson.GetBytes(reply[:sizes.Header], "code").Int(); code != wire.OK && code != nothingToPop {
		r.Fatalf("pop: %s", reply[:sizes.Header])
	}
	return reply[sizes.Header:]
}

// pop takes some messages as a proxy does for a gRPC client, and acknowledges none.
func (r *sinkRun) pop(c *testbed.Cluster, group string, count int, invisible time.Duration) (bodies []string) {
	r.Helper()
	testbed.Eventually(r, "messages to pop", func() bool {
		for rest := r.popOnce(c, group, invisible); len(rest) > 0; {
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

	c.ServeByPop(r, group, r.topic)
	member := c.Consume(r, testbed.MemberOptions{Client: c.Version, Group: group, Topics: map[string]string{r.topic: "B"}, Pop: true})
	r.command(append(redrive, "--again", "--tag", "B")...)
	if got := member.Await(r, 1)[0]; got.Body != "b" || got.Queue.Topic != r.topic {
		r.Errorf("a Java member got %+v", got)
	}
}
