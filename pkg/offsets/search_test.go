package offsets_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestATimeSearchRunsSideBySideAndScansNothing(t *testing.T) {
	t.Parallel()
	const queues, perQueue = 1024, 40
	s, c := simtest.Start(t, sim.Options{})
	o, broker, start := newOperator(t, c, 0, 0), s.Brokers[0], time.Now().Add(-time.Hour).UnixMilli()
	c.CreateTopic(t, o.topic, queues)
	for i := range queues * perQueue {
		broker.Store(message.Message{Topic: o.topic, Queue: i % queues, Body: []byte("x"), StoredMillis: start + int64(i/queues)*1000}, 0)
	}
	// No search is answered until many have been asked.
	var asked atomic.Int64
	many := make(chan struct{})
	r := o.throughRelay()
	r.on(wire.SearchOffset, func(_ *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		if asked.Add(1) == cluster.MaxInFlight {
			close(many)
		}
		select {
		case <-many:
		case <-time.After(testbed.Timeout):
		}
		return forward()
	})
	o.execute(strconv.FormatInt(start+20_001, 10), "--allow-skip").want(0)
	if sum, pulls := c.Committed(t, o.group, o.topic), broker.Requests(wire.Pull); sum != queues*21 || pulls > 3*queues {
		t.Errorf("the offsets add up to %d, after %d pulls", sum, pulls)
	}
}
