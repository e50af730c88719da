package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

// shape is a kind of backlog. Both clusters hold the same one.
type shape struct {
	name string
	// messages is the number stored on each cluster.
	messages, queues int
	body             string
	sysFlag          int
	properties       int
	// oneIn is the share of messages that the consumer's tag matches.
	oneIn     int
	roundTrip time.Duration
	// cold gives every pull the caps of a read from disk.
	cold bool
	// topicPrefix makes the topic a system one.
	topicPrefix string
}

func shapes() []shape {
	text := func(unit string, size int) string {
		return strings.ToValidUTF8(strings.Repeat(unit, size/len(unit)+1)[:size], "")
	}
	const plain = "order 20270102 paid in full by card "
	vary := func(name string, change func(*shape)) shape {
		s := shape{name: name, messages: 500_000, queues: 8, body: text(plain, 1024), oneIn: 1}
		change(&s)
		s.messages = min(s.messages, setting("BENCH_MESSAGES", s.messages))
		return s
	}
	const order = `{"order":"o-20270102","状态":"已支付","note":"say \"thanks\"","amount":1299},`
	return []shape{
		vary("standard", func(*shape) {}),
		vary("distant", func(s *shape) { s.roundTrip = 20 * time.Millisecond }),
		vary("small", func(s *shape) { s.body = text(plain, 100) }),
		vary("large", func(s *shape) { s.messages, s.body = 4000, text(plain, 256<<10) }),
		vary("json", func(s *shape) { s.body = text(order, 1024) }),
		// Producers compress only bodies over 4 KiB.
		vary("zlib", func(s *shape) {
			s.messages, s.body, s.sysFlag = 200_000, testbed.Deflate(text(order, 5<<10)), testbed.Zlib
		}),
		vary("properties", func(s *shape) { s.properties = 20 }),
		vary("selective", func(s *shape) { s.messages, s.body, s.oneIn = 4_000_000, text(plain, 100), 100 }),
		vary("1queue", func(s *shape) { s.queues = 1 }),
		vary("256queues", func(s *shape) { s.queues = 256 }),
		vary("cold", func(s *shape) { s.cold = true }),
	}
}

func (s shape) topic() string { return fmt.Sprintf("%sbench_%s_%d", s.topicPrefix, s.name, s.messages) }

func (s shape) filter() string {
	if s.oneIn > 1 {
		return "PAID"
	}
	return "*"
}

// matches is the number of messages that a consumer gets from each cluster.
func (s shape) matches() int {
	count := 0
	for i := range s.messages {
		if s.matched(i) {
			count++
		}
	}
	return count
}

// matched spreads the wanted messages evenly over the queues.
func (s shape) matched(index int) bool { return index/s.queues%s.oneIn == 0 }

// load stores the backlog, unless an earlier run on this pair has.
func (s shape) load(t testing.TB, c *testbed.Cluster) {
	c.CreateTopic(t, s.topic(), s.queues)
	stored := 0
	for _, queue := range c.Queues(t, s.topic()) {
		stored += int(c.MaxOffset(t, queue))
	}
	if stored != 0 && stored != s.messages {
		t.Fatalf("%s holds %d messages from a run that was cut short; start a new pair", s.topic(), stored)
	}
	properties := map[string]string{}
	for i := range s.properties {
		properties[fmt.Sprintf("property-%02d", i)] = "a value of usual length"
	}
	const chunk = 1 << 16 // A multiple of every number of queues.
	for stored < s.messages {
		messages := make([]testbed.Message, min(chunk, s.messages-stored))
		for i := range messages {
			messages[i] = testbed.Message{Body: s.body, SysFlag: s.sysFlag, Tag: "OTHER", Keys: []string{fmt.Sprint("o-", stored)}, Properties: properties}
			if s.matched(stored) {
				messages[i].Tag = "PAID"
			}
			stored++
		}
		c.Send(t, s.topic(), messages...)
	}
}

func setPullCap(t testing.TB, c *testbed.Cluster, messages, size int) {
	c.CallAll(t, wire.Frame{Code: wire.UpdateConfig, Body: fmt.Appendf(nil,
		"maxTransferCountOnMessageInMemory=%d\nmaxTransferBytesOnMessageInMemory=%d\n", messages, size)})
}
