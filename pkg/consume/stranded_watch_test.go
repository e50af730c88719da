package consume_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestMessagesBeyondTheReadQueuesAreATroubleUntilTheyAreRead(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in, sent := c.Topic(t, 4), &inbox{}, series("m", 40)
		c.Send(t, topic, sent...)
		c.CreateTopic(t, topic, 2)
		r := start(t, consume.Options{}, consumerOf(c, topic, in))
		testbed.Eventually(t, "the trouble", func() bool {
			status := r.Status()[0]
			return status.State == consume.Troubled && status.Lag == nil && strings.Contains(fmt.Sprint(status.Problem), "20 unread messages")
		})

		c.CreateTopic(t, topic, 4)
		in.awaitAll(t, sent)
		r.awaitQueues(t, 4)
	})
}
