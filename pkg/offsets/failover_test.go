//go:build compat

package offsets_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestSlowFailoverKeepsAVerifiedReset(t *testing.T) {
	for _, options := range []testbed.Options{
		{Version: testbed.V4, Election: testbed.DLedger},
		{Version: testbed.V5, Election: testbed.Controller},
		{Version: testbed.V5, Election: testbed.DLedger},
	} {
		t.Run(options.Version+" "+string(options.Election), func(t *testing.T) {
			c := testbed.Start(t, options)
			for _, delay := range []time.Duration{time.Second, 6 * time.Second} {
				t.Run(fmt.Sprint("offline, killed after ", delay), func(t *testing.T) {
					o := newOperator(t, c, 10, 8, 9) // The replicas know neither the topic nor the group yet.
					o.execute("offset:3").want(0)
					defer c.Rejoin(t, o.failOverAfter(delay, 2))
					o.wantOffsets(3, 3)
				})
			}
			t.Run("online", func(t *testing.T) {
				o := newOperator(t, c, 300, 0, 0)
				member := o.consume(testbed.MemberOptions{Client: c.Version, Orderly: true, Sleep: time.Second})
				o.execute("latest", "--online", "--allow-skip").want(0)
				o.wantOnEveryReplica(300, 300)
				member.Kill()
				o.failOverAfter(time.Second, 2)
				o.wantOffsets(300, 300)
			})
		})
	}
}

// A 5.x master keeps a reset in memory until a member pulls, also after it has become a replica.
func TestSlowFailoverDoesNotBringBackAnEarlierReset(t *testing.T) {
	c := testbed.Start(t, testbed.Options{Version: testbed.V5, Election: testbed.Controller})
	o := newOperator(t, c, 10, 8)
	o.execute("latest", "--allow-skip").want(0)
	o.switchMaster()
	o.execute("latest").want(0)
	o.execute("offset:2").want(5, "earlier reset", "restart that replica")
	c.Rejoin(t, o.follower())
	o.again("resume", "last").want(0)
	o.failOverAfter(time.Second, 1)

	reply := c.Call(t, c.Leader(t).Address, wire.Frame{Code: wire.QueryOffset, Fields: wire.Fields{
		wire.Text("consumerGroup", o.group), wire.Text("topic", o.topic), wire.Number("queueId", 0),
	}})
	if offset := reply.Fields.Get("offset"); offset != "2" {
		t.Errorf("a member would start at %q", offset)
	}
}

// switchMaster has the controller elect the other replica, as mqadmin electMaster does.
func (o *operator) switchMaster() {
	const electMaster = 1002
	c, next := o.cluster, o.follower()
	settings := string(c.Call(o.T, next.Address, wire.Frame{Code: wire.BrokerConfig}).Body)
	_, rest, _ := strings.Cut(settings, "\ncontrollerAddr=")
	controller, _, _ := strings.Cut(rest, "\n")
	// One of the two ids is the present master's, whose election is refused.
	for id := 1; id <= 2; id++ {
		reply := c.Call(o.T, controller, wire.Frame{Code: electMaster, Fields: wire.Fields{
			wire.Text("clusterName", "DefaultCluster"), wire.Text("brokerName", testbed.BrokerA), wire.Number("brokerId", id),
			wire.Text("designateElect", "true"), wire.Number("invokeTime", time.Now().UnixMilli()),
		}})
		if reply.Code == wire.OK {
			break
		}
	}
	testbed.Eventually(o.T, "the other master", func() bool { return c.Leader(o.T) == next })
	c.AwaitReplicas(o.T)
}
