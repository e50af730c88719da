package lag_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lag"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestALargeLookSearchesInFullBeforeItSaysCaughtUp(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	group, shrunk := c.Group(t), c.Topic(t, 8)
	c.SendTo(t, testbed.Queue(shrunk, 7), testbed.Numbered(3, "")...)
	c.CreateTopic(t, shrunk, 1)
	c.SetOffset(t, group, testbed.Queue(shrunk, 0), 0)
	// With that many topics, each one's share of a quick search ends before queue 7.
	for range 24 {
		c.SetOffset(t, group, testbed.Queue(c.Topic(t, 1), 0), 0)
	}
	var probes atomic.Int64
	nameServer := c.Intercepted(t, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		if request.Code == wire.MaxOffset {
			probes.Add(1)
		}
		return forward()
	})
	m := monitor(t, config.Cluster{NameServers: []string{nameServer}}, lag.Options{Groups: []string{group}})
	var counts []int64
	for range 2 {
		expect(t, figures(m.Look(t.Context()).Groups[0]), "no-consumer members 0 lag 3 retry 0 dead 0")
		counts = append(counts, probes.Swap(0))
	}
	if counts[1] > counts[0]*2/3 {
		t.Errorf("the second look searched the unchanged topics in full again: %v requests", counts)
	}
}

// withSetting leads to a cluster whose brokers report one more setting.
func withSetting(t *testing.T, c *testbed.Cluster, setting string) config.Cluster {
	return config.Cluster{NameServers: []string{c.Intercepted(t, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		reply := forward()
		if request.Code == wire.BrokerConfig {
			reply.Body = fmt.Appendf(reply.Body, "\n%s\n", setting)
		}
		return reply
	})}}
}

func TestAGroupWithoutAConfigIsWaitedForWhereAFailoverMayHaveLostIt(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t) // A 4.x broker takes offsets of a group that it does not have.
	group, topic := testbed.Unique("G"), c.Topic(t, 1)
	c.Send(t, topic, testbed.Numbered(5, "")...)
	c.SetOffset(t, group, testbed.Queue(topic, 0), 1)
	options := lag.Options{Topics: []string{topic}, Waiting: true}
	waitsFor := func(settings config.Cluster) []string {
		return new(lag.Goal).Remaining(monitor(t, settings, options).Look(t.Context())).Groups
	}
	expect(t, len(waitsFor(c.Config)), 0)
	electing := withSetting(t, c, "enableDLegerCommitLog=true")
	expect(t, waitsFor(electing), []string{group})
	options.Settings.Ignore = []string{group}
	expect(t, len(waitsFor(electing)), 0)
}
