package cluster_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// The simulator has no replicas, so a second broker stands in for one. The real ones are in pkg/offsets.
func TestReplicateOutlastsWhatAReplicaDoesMeanwhile(t *testing.T) {
	t.Parallel()
	stale := func(*wire.Frame, func() *wire.Frame) *wire.Frame { return &wire.Frame{} } // Confirmed, and overwritten.
	noTopic := sim.Refuse(wire.NoTopic, "no such topic")
	for name, test := range map[string]struct {
		setting string
		fault   sim.Hook
		// faults is how many commits meet the fault.
		faults  int32
		failure string
		want    int64
	}{
		"a copy overwrites the first write": {setting: "enableDLegerCommitLog", fault: stale, faults: 1, want: 3},
		"it never keeps the offset":         {setting: "enableDLegerCommitLog", fault: stale, faults: 1000, failure: "did not keep", want: 8},
		"it learns of the topic late":       {setting: "enableControllerMode", fault: noTopic, faults: 3, want: 3},
		"an acting slave lacks the topic":   {setting: "enableSlaveActingMaster", fault: noTopic, faults: 1000, want: 8},
		"a plain slave is written to":       {setting: "plain", want: 3},
		"a plain slave refuses":             {setting: "plain", fault: sim.Refuse(wire.Busy, "busy"), faults: 1000, want: 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
			topic, group, addresses := c.Topic(t, 1), c.Group(t), c.Masters(t)
			onReplica := wire.Queue{Topic: topic, BrokerName: "broker-b"}
			c.SetOffset(t, group, testbed.Queue(topic, 0), 3)
			c.SetOffset(t, group, onReplica, 8)
			simulated.Brokers[0].SetHook(sim.On(wire.BrokerConfig, func(*wire.Frame, func() *wire.Frame) *wire.Frame {
				return &wire.Frame{Body: []byte(test.setting + "=true\n")}
			}))
			var commits atomic.Int32
			simulated.Brokers[1].SetHook(sim.On(wire.UpdateOffset, func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
				if commits.Add(1) <= test.faults {
					return test.fault(request, serve)
				}
				return serve()
			}))
			writer, err := cluster.NewWriter(c.Config)
			if err != nil {
				t.Fatal(err)
			}
			defer writer.Close()

			// The name servers do not list this name, and so never say that the replica has gone.
			broker := cluster.Broker{Name: "pair", Master: addresses[testbed.BrokerA], Slaves: []string{addresses["broker-b"]}}
			err = writer.Replicate(t.Context(), broker, group, map[cluster.Queue]int64{{Topic: topic, BrokerName: "pair"}: 3})
			if (err != nil) != (test.failure != "") || err != nil && !strings.Contains(err.Error(), test.failure) {
				t.Errorf("the error is %v, want %q", err, test.failure)
			}
			if got := c.Offsets(t, group, topic)[onReplica]; got != test.want {
				t.Errorf("the replica has %d, want %d", got, test.want)
			}
		})
	}
}
