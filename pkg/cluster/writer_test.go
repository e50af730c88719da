package cluster_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// commitAllAtOnce gives a new group an offset on every queue, and checks that each is stored.
func commitAllAtOnce(t *testing.T, c *testbed.Cluster, topic string) {
	t.Helper()
	config := c.Config
	config.Timeout = testbed.Timeout
	writer, err := cluster.NewWriter(config)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	group := c.Group(t)
	route, err := writer.Route(t.Context(), topic)
	if err == nil {
		_, err = cluster.Each(route.Queues(), func(queue cluster.Queue) (struct{}, error) {
			return struct{}{}, writer.Commit(t.Context(), route.Broker(queue.BrokerName), group, queue, 1)
		})
	}
	if stored := c.Committed(t, group, topic); err != nil || stored != int64(len(route.Queues())) {
		t.Fatalf("%d of %d offsets are stored: %v", stored, len(route.Queues()), err)
	}
}

func TestANewGroupKeepsEveryOffset(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 32)
		for range 5 {
			commitAllAtOnce(t, c, topic)
		}
	})
}

func TestTheFirstCommitGoesAlone(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	var arrived atomic.Int32
	simulated.Brokers[0].SetHook(sim.On(wire.UpdateOffset, func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		if arrived.Add(1) == 1 {
			if time.Sleep(200 * time.Millisecond); arrived.Load() > 1 {
				t.Errorf("%d commits came before the first was answered", arrived.Load())
			}
		}
		return serve()
	}))
	commitAllAtOnce(t, c, c.Topic(t, 32))
}
