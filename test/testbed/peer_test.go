package testbed_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestMembersReportRetryAndCommit(t *testing.T) {
	t.Parallel()
	v4, v5 := testbed.Pair(t)
	for client, c := range map[string]*testbed.Cluster{testbed.V4: v5, testbed.V5: v4, testbed.GoClient: v4} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			topic, group := c.Topic(t, 2), c.Group(t)
			c.CreateTopic(t, "%RETRY%"+group, 1)
			sent := c.Send(t, topic, testbed.Numbered(4, "A")...)
			c.Send(t, topic, testbed.Numbered(2, "other")...)
			// A broker can lose one of a group's first commits if they come at once, as they do at a stop.
			c.SetOffset(t, group, testbed.Queue(topic, 0), 0)
			member := c.Consume(t, testbed.MemberOptions{
				Client: client, Group: group, Topics: map[string]string{topic: "A"}, Fail: true, Only: "3", MaxRetries: 1,
			})
			received := member.Await(t, 5)
			for _, s := range sent {
				if want := (testbed.Received{Queue: s.Queue, Offset: s.Offset, Attempt: 1, ID: s.ID, Tag: "A", Body: s.Body}); !slices.Contains(received, want) {
					t.Errorf("%v is not in %v", want, received)
				}
			}
			// The retry can overtake the first messages of the other queue.
			if !slices.ContainsFunc(received, func(r testbed.Received) bool { return r.Body == "3" && r.Attempt == 2 }) {
				t.Errorf("the retry is not in %v", received)
			}
			if code := member.Stop(t); code != 0 {
				t.Errorf("stopping: %s", member)
			}
			testbed.Eventually(t, "the last commit", func() bool { return c.Committed(t, group, topic) >= 4 })
		})
	}
}

func TestJavaProducerFormsDecode(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t)
	body := strings.Repeat("已支付 ", 2000)
	for name, options := range map[string]testbed.ProducerOptions{
		"zlib in a transaction": {Compression: "ZLIB", Transactional: true},
		"lz4":                   {Compression: "LZ4"},
		"zstd":                  {Compression: "ZSTD", Client: testbed.V5},
		"batch":                 {Batch: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			queue := testbed.Queue(c.Topic(t, 1), 0)
			sent := c.Produce(t, queue.Topic, options, slices.Repeat([]testbed.Message{{Body: body, Tag: "支付"}}, 2)...)
			testbed.Eventually(t, "both messages", func() bool { return c.MaxOffset(t, queue) == 2 })
			stored := c.Read(t, queue)
			for _, s := range sent {
				if !slices.ContainsFunc(stored, func(m *message.Message) bool { return m.ID() == s.ID && m.Tag() == s.Tag && string(m.Body) == body }) {
					t.Errorf("%s was not read back", s.ID)
				}
			}
			reply := c.Call(t, c.Masters(t)[testbed.BrokerA], testbed.PullRequest("TOOLS_CONSUMER", queue, 0, "*"))
			if compressed := len(reply.Body) < len(body); reply.Code != wire.OK || compressed != (options.Compression != "") {
				t.Errorf("code %d with %d bytes", reply.Code, len(reply.Body))
			}
		})
	}
}
