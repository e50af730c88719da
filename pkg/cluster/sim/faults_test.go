package sim_test

import (
	"errors"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestStoreFaults(t *testing.T) {
	t.Parallel()
	simtest.Each(t, func(t *testing.T, broker *sim.Broker, c *testbed.Cluster) {
		s := newScene(t, c)
		s.send(testbed.Numbered(20, "")...)
		broker.Expire(s.topic, 0, 5)
		equal(s, "expired", s.pull(0, "*"), "code 21, 0 messages, next 5")
		broker.SetPullCap(8, 64<<10)
		equal(s, "capped", s.pull(5, "*"), "code 0, 8 messages, next 13")
		broker.Damage(s.topic, 0, 5, sim.BadChecksum)
		_, err := s.stream(s.client.Reader, cluster.StreamOptions{Queue: s.first, From: 5}).Next(t.Context(), s.broker)
		s.is(err, wire.ErrCorrupt)
	})
}

func TestNetworkFaults(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	s, broker := newScene(t, c), simulated.Brokers[0]
	ask := func() error {
		_, err := s.client.MaxOffset(t.Context(), s.broker, s.first)
		return err
	}
	broker.SetHook(sim.On(wire.MaxOffset, sim.Refuse(wire.Busy, "too many requests")))
	s.is(ask(), cluster.ErrBusy)
	broker.SetHook(sim.Delay(20 * time.Millisecond))
	start := time.Now()
	s.is(ask(), nil)
	equal(s, "delayed", time.Since(start) >= 20*time.Millisecond, true)

	for end, want := range map[string]error{"resume": nil, "drop": wire.ErrClosed} {
		broker.Stall()
		asked, answer := broker.Requests(wire.MaxOffset), make(chan error, 1)
		go func() { answer <- ask() }()
		testbed.Eventually(t, "the request", func() bool { return broker.Requests(wire.MaxOffset) > asked })
		if end == "drop" {
			broker.DropConnections()
		}
		broker.Resume()
		if err := <-answer; !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", end, err, want)
		}
	}

	broker.SetDown(true)
	equal(s, "queues with one broker down", len(c.Queues(t, s.topic)), 2)
	equal(s, "unreachable", ask() != nil, true)
	broker.SetDown(false)
	equal(s, "queues after its return", len(c.Queues(t, s.topic)), 4)
}

func TestOfficialClientConsumesFromTheSimulator(t *testing.T) {
	t.Parallel()
	_, c := simtest.Start(t, sim.Options{Version5: true})
	topic, group := c.Topic(t, 2), c.Group(t)
	member := c.Consume(t, testbed.MemberOptions{Group: group, Topics: map[string]string{topic: "支付"}})
	c.Send(t, topic, testbed.Numbered(10, "支付")...)
	member.Await(t, 10)
	member.Stop(t)
	testbed.Eventually(t, "the last commit", func() bool { return c.Committed(t, group, topic) == 10 })
}
