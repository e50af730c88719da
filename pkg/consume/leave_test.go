package consume_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestAStopDuringAHeartbeatUnregistersAfterIt(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 1)
		// A stop waits only a second for a broker, which a starved machine can miss.
		testbed.Eventually(t, "a stop that unregisters after its heartbeat", func() bool {
			consumer := consumerOf(c, topic, &inbox{})
			var beating, registered, leftAfter atomic.Bool
			stopped := make(chan struct{})
			consumer.Cluster.NameServers = []string{c.Intercepted(t, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
				switch request.Code {
				case wire.Heartbeat:
					beating.Store(true)
					<-stopped
					time.Sleep(50 * time.Millisecond)
					defer registered.Store(true)
				case wire.Unregister:
					leftAfter.Store(registered.Load())
				}
				return forward()
			})}
			r := start(t, consume.Options{}, consumer)
			testbed.Eventually(t, "the first heartbeat", beating.Load)
			r.cancel()
			close(stopped)
			if err := r.wait(t); err != nil {
				t.Fatal(err)
			}
			return leftAfter.Load() && len(c.Members(t, consumer.Group)) == 0
		})
	})
}
