package consume_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestADamagedOffsetUnderAFilterIsNeverCommitted(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, release := c.Topic(t, 1), make(chan struct{})
		defer close(release)
		in := &inbox{decide: func(_ context.Context, m *message.Message) error {
			if string(m.Body) == "damaged" {
				<-release
			}
			return nil
		}}
		wanted := func(body string) []testbed.Message { return []testbed.Message{{Body: body, Tag: "A"}} }
		c.Send(t, topic, slices.Concat(wanted("first"), testbed.Numbered(9, "B"), wanted("damaged"), testbed.Numbered(9, "B"), wanted("last"))...)
		consumer := consumerOf(c, topic, in)
		consumer.Topics[topic] = "A"
		consumer.Cluster.NameServers = []string{c.Intercepted(t, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
			if offset, _ := request.Fields.Int("commitOffset"); offset > 10 && !closed(release) {
				t.Errorf("it committed %d while the message at 10 was in the sink", offset)
			}
			reply := forward()
			if request.Code == wire.Pull && reply != nil {
				claimOffset(reply.Body, "damaged", 15)
			}
			return reply
		})}
		start(t, consume.Options{}, consumer)
		testbed.Eventually(t, "the commit to reach the message", func() bool { return c.Committed(t, consumer.Group, topic) >= 10 })
	})
}

// claimOffset changes the queue offset in the record that has some text.
func claimOffset(records []byte, text string, offset uint64) {
	for len(records) > 0 {
		size := binary.BigEndian.Uint32(records)
		if bytes.Contains(records[:size], []byte(text)) {
			binary.BigEndian.PutUint64(records[20:], offset)
		}
		records = records[size:]
	}
}

func closed(channel chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
