//go:build compat

package consume_test

import (
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/test/testbed"
)

func testStartSurvivesAFailover(t *testing.T, c *testbed.Cluster) {
	topic, in := c.Topic(t, 2), &inbox{}
	c.Send(t, topic, series("old", 20)...)
	// Replicas copy their master every ten seconds. Just after a copy, the next is too late to help.
	for _, replica := range c.Brokers {
		testbed.Eventually(t, "a replica's copy of the topic", func() bool {
			return c.Call(t, replica.Address, wire.Frame{Code: wire.TopicStats, Fields: wire.Fields{wire.Text("topic", topic)}}).Code == wire.OK
		})
	}
	consumer := consumerOf(c, topic, in)
	consumer.From = config.Start{}
	r := start(t, consume.Options{}, consumer)
	r.awaitLog(t, "queues assigned")
	r.mustStop(t)

	c.FailOver(t)
	testbed.Eventually(t, "the route", func() bool { return len(c.Queues(t, topic)) == 2 })
	sent := series("new", 20)
	c.Send(t, topic, sent...)
	r = start(t, consume.Options{}, consumer)
	awaitCommitted(t, c, consumer.Group, topic, 40)
	r.mustStop(t)
	equalLists(t, "bodies", in.bodies(), bodiesOf(sent))
}

func TestSlowANewGroupsStartSurvivesAFailover(t *testing.T) {
	t.Parallel()
	testStartSurvivesAFailover(t, testbed.Start(t, testbed.Options{Election: testbed.DLedger}))
}

func TestSlowANewGroupsStartSurvivesAControllersFailover(t *testing.T) {
	t.Parallel()
	testStartSurvivesAFailover(t, testbed.Start(t, testbed.Options{Version: testbed.V5, Election: testbed.Controller}))
}
