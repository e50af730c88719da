package consume_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestTheQueuesOfAKilledCopyThatStaysListedAreRead(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, in := c.Topic(t, 4), &inbox{}
		consumer := consumerOf(c, topic, in)
		r := start(t, consume.Options{}, consumer)
		r.awaitQueues(t, 4)
		own := c.Members(t, consumer.Group)[0]
		killed := own[:strings.LastIndex(own, "-")] + "-KILLED"
		r.mustStop(t)

		heartbeat := wire.Frame{Code: wire.Heartbeat, OneWay: true, Body: fmt.Appendf(nil,
			`{"clientID":%q,"producerDataSet":[],"consumerDataSet":[{"groupName":%q,"consumeType":"CONSUME_PASSIVELY",`+
				`"messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","subscriptionDataSet":[]}]}`, killed, consumer.Group)}
		ask := wire.Frame{Code: wire.RunningInfo, Fields: wire.Fields{
			wire.Text("consumerGroup", consumer.Group), wire.Text("clientId", killed), wire.Text("jstackEnable", "false"),
		}}
		broker := c.Masters(t)[testbed.BrokerA]
		// It stays listed if the broker handles a heartbeat after the connection's end.
		testbed.Eventually(t, "a member that stays listed", func() bool {
			socket, err := net.Dial("tcp", broker)
			if err != nil {
				t.Fatal(err)
			}
			_, err = socket.Write(slices.Repeat(heartbeat.Append(nil), 30))
			socket.Close()
			testbed.Eventually(t, "the broker to catch up", func() bool { return c.Call(t, broker, ask).Code == wire.SystemError })
			return err == nil && staysListed(t, c, consumer.Group, killed)
		})

		sent := series("m", 40)
		c.Send(t, topic, sent...)
		start(t, consume.Options{}, consumer)
		in.awaitAll(t, sent)
		if !slices.Contains(c.Members(t, consumer.Group), killed) {
			t.Error("its queues were read only once the broker had dropped it")
		}
	})
}

// staysListed gives the broker time to handle the end of a connection.
func staysListed(t *testing.T, c *testbed.Cluster, group, id string) bool {
	time.Sleep(300 * time.Millisecond)
	return slices.Contains(c.Members(t, group), id)
}
