package testbed

import (
	"maps"
	"slices"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

// DeadLetter rejects messages that Read returned, as a member with no retries left does. It returns
// once they can be read as the group's dead letters.
func (c *Cluster) DeadLetter(t testing.TB, group string, messages ...*message.Message) {
	t.Helper()
	for _, queue := range c.sendAllBack(t, group, -1, wire.Queue{Topic: "%DLQ%" + group}, messages) {
		Eventually(t, "the route of "+queue.Topic, func() bool { return slices.Contains(c.Queues(t, queue.Topic), queue) })
	}
}

// Retry rejects messages that Read returned, so that they come again after the delay of a level, from 1.
// It returns once they can be read among that level's delayed messages.
func (c *Cluster) Retry(t testing.TB, group string, level int, messages ...*message.Message) {
	t.Helper()
	c.sendAllBack(t, group, level, wire.Queue{Topic: "SCHEDULE_TOPIC_XXXX", QueueID: level - 1}, messages)
}

// sendAllBack waits until each message shows in the given queue of its own broker, and returns those queues.
func (c *Cluster) sendAllBack(t testing.TB, group string, level int, queue wire.Queue, messages []*message.Message) []wire.Queue {
	t.Helper()
	masters := c.Masters(t)
	ends := map[wire.Queue]int64{}
	for _, m := range messages {
		queue.BrokerName = m.Broker
		if _, known := ends[queue]; !known {
			ends[queue] = c.MaxOffset(t, queue)
		}
		ends[queue]++
		c.sendBack(t, masters[m.Broker], group, level, m)
	}
	for queue, end := range ends {
		Eventually(t, "what "+group+" sent back", func() bool { return c.MaxOffset(t, queue) >= end })
	}
	return slices.Collect(maps.Keys(ends))
}

func (c *Cluster) sendBack(t testing.TB, master, group string, level int, m *message.Message) {
	t.Helper()
	_, err := c.call(master, wire.Frame{Code: wire.SendBack, Fields: wire.Fields{
		wire.Number("offset", m.CommitLogOffset), wire.Text("group", group), wire.Number("delayLevel", level), wire.Text("originMsgId", m.ID()),
		wire.Text("originTopic", m.Topic), wire.Text("unitMode", "false"), wire.Text("maxReconsumeTimes", "16"),
	}})
	must(t, err)
}
