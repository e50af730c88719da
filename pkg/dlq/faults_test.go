package dlq_test

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/dlq"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// onSend disturbs the nth send.
func onSend(broker *sim.Broker, nth int32, disturb sim.Hook) {
	var sends atomic.Int32
	broker.SetHook(sim.On(wire.Send, func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		if sends.Add(1) == nth {
			return disturb(request, serve)
		}
		return serve()
	}))
}

func TestAFailedSendIsNeitherSkippedNorRepeated(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		disturb sim.Hook
		retries string
		offset  int64
	}{
		"refused": {sim.Refuse(wire.Busy, "busy"), "a0 b1 c2", 1},
		"stored but unconfirmed": {func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame {
			serve()
			return &wire.Frame{Code: wire.SlaveTimeout}
		}, "a0 b1 c2", 1},
		"confirmed but lost": {func(*wire.Frame, func() *wire.Frame) *wire.Frame { return &wire.Frame{} }, "a0 c2 b1", 1},
		"unfit":              {sim.Refuse(wire.IllegalMessage, "too large"), "a0 c2 b1", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulated, cluster := simtest.Start(t, sim.Options{})
			o := newOperator(t, cluster)
			o.settings = "timeout: 5s"
			o.kill(o.topic, tagged("A", "B", "C")...)
			onSend(simulated.Brokers[0], 2, c.disturb)
			o.redrive().want(5, "NOT complete")
			o.wantOffset(c.offset)
			o.redrive().want(0)
			o.wantRetries(c.retries)
			o.wantOffset(3)
		})
	}
}

func TestABrokerThatForgetsItsOffsetsCausesNoResend(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	o := newOperator(t, c)
	o.kill(o.topic, tagged("A", "B")...)
	simulated.Brokers[0].SetHook(sim.On(wire.UpdateOffset, func(*wire.Frame, func() *wire.Frame) *wire.Frame { return &wire.Frame{} }))
	o.redrive().want(0, "Verified: 2 letters")
	simulated.Brokers[0].SetHook(nil)
	o.redrive().want(0, "Verified: 0 letters")
	o.wantRetries("a0 b1")
	o.wantOffset(2)
}

func TestWhatCannotBeReadHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	o := newOperator(t, c)
	o.kill(o.topic, tagged("A", "B", "C", "D", "E", "F")...)
	simulated.Brokers[0].Damage("%DLQ%"+o.group, 0, 1, sim.BadChecksum)
	simulated.Brokers[1].SetHook(sim.On(wire.Pull, sim.Refuse(wire.NoPermission, "no")))
	o.run("list").want(3, "At least 2 dead letters", "1 dead letter cannot be decoded", "broker-b")
	o.redrive().want(3, "Verified: 2 letters")
	o.wantRetries("a0 e4")
	o.wantOffset(1)

	simulated.Brokers[1].SetHook(sim.On(wire.BrokerConfig, sim.Refuse(wire.NoPermission, "no")))
	o.run("list").want(3, "unknown", "broker-b")
	o.redrive().want(3, "Verified: 3 letters")
}

func TestABouncedCopyStandsInForALetterThatHasExpired(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	o, broker := newOperator(t, c), simulated.Brokers[0]
	o.kill(o.topic, tagged("A", "B")...)
	for _, m := range c.Read(t, testbed.Queue("%DLQ%"+o.group, 0)) {
		for range 2 {
			properties := m.Properties.With(message.PropertyRedriven, "broker-a:"+strconv.FormatInt(m.CommitLogOffset, 10))
			broker.Store(message.Message{Topic: m.Topic, Body: m.Body, Properties: properties, Attempt: 1}, 0)
		}
	}
	broker.Expire("%DLQ%"+o.group, 0, 1)
	o.redrive("--tag", "A").want(0, "Verified: 1 letter")
	o.redrive().want(0, "Verified: 1 letter")
	o.wantRetries("a0 b1")
}

func TestACopyFromTheFirstReleaseStillCountsAsRedriven(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c)
		o.kill(o.topic, tagged("A", "B")...)
		letter := c.Read(t, testbed.Queue("%DLQ%"+o.group, 0))[1]
		mark := map[string]string{message.PropertyRedriven: "broker-a:" + strconv.FormatInt(letter.CommitLogOffset, 10)}
		c.SendTo(t, testbed.Queue("%RETRY%"+o.group, 0), testbed.Message{Body: "b1", Properties: mark})
		o.redrive().want(0, "Verified: 1 letter")
		o.wantRetries("b1 a0")
	})
}

func TestABrokerThatIsMissingIsNamedAndRefusesARedrive(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	o := newOperator(t, c)
	o.settings = "timeout: 1m, expect-brokers: ['broker-a=" + c.Masters(t)["broker-a"] + "', 'broker-b=mq2.example:10911']"
	o.run("list").want(3, "None was found on broker-a", "broker-b")
	o.kill(o.topic, tagged("A")...)
	o.run("export").want(3, `"a0"`, "At least 1 dead letter", "on broker-a", "broker forget broker-b")
	listing := decode[dlq.Listing](o.run("list", "-o", "json").want(3, "broker-b"))
	if listing.DeadLetters != nil || listing.Selected != 1 || !slices.Equal(listing.Brokers, []string{"broker-a"}) {
		t.Errorf("%+v", listing)
	}
	o.redrive().want(4, "broker-b")
	o.wantRetries("")
}
