package testbed_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestSentMessagesAreStoredWhereSendSays(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 2)
		messages := append(testbed.Numbered(6001, "支付"), testbed.Message{Body: "x", Keys: []string{"k"}, Properties: map[string]string{"p": "v"}})
		sent := append(c.Send(t, topic, messages...), c.SendTo(t, testbed.Queue(topic, 1), testbed.Message{Body: "alone"})...)
		stored := [][]string{nil, nil}
		for id := range stored {
			for _, m := range c.Read(t, testbed.Queue(topic, id)) {
				stored[id] = append(stored[id], m.ID()+m.Tag()+strings.Join(m.Keys(), "")+m.Properties.Get("p")+string(m.Body))
			}
		}
		for _, s := range sent {
			if got, want := stored[s.Queue.QueueID][s.Offset], s.ID+s.Tag+strings.Join(s.Keys, "")+s.Properties["p"]+s.Body; got != want {
				t.Fatalf("%v offset %d holds %q, want %q", s.Queue, s.Offset, got, want)
			}
		}

		group := c.Group(t)
		c.SetOffset(t, group, testbed.Queue(topic, 1), 7)
		if got := c.Offsets(t, group, topic); !maps.Equal(got, map[wire.Queue]int64{testbed.Queue(topic, 1): 7}) {
			t.Errorf("offsets: %v", got)
		}
	})
}
