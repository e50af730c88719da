package testbed

import (
	"fmt"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// StartProxy puts a proxy in front of a private 5.x cluster without ACL or TLS, and returns the
// address of its remoting endpoint. It listens on all interfaces, as it has no setting for that.
func (c *Cluster) StartProxy(t testing.TB) string {
	t.Helper()
	classes, err := resolve("proxy-"+c.Version, c.Version, "proxy")
	must(t, err)
	port, hold, err := reservePorts()
	must(t, err)
	t.Cleanup(func() { hold.Close() })
	home := t.TempDir()
	must(t, newHome(home, map[string]string{"proxy.json": fmt.Sprintf(
		`{"rocketMQClusterName":"DefaultCluster","namesrvAddr":%q,"localServeAddr":"127.0.0.1",`+
			`"remotingAccessAddr":"127.0.0.1","remotingListenPort":%d,"grpcServerPort":%d}`,
		c.NameServer(), port, port+1)}))
	args := append(quickStart(), "-Xmx512m", "org.apache.rocketmq.proxy.ProxyStartup", "-pm", "cluster", "-pc", "proxy.json")
	Spawn(t, java(home, classes, args...)).WaitFor(t, "startup successfully")
	return fmt.Sprintf("127.0.0.1:%d", port)
}

// ServeByPop tells a 5.x cluster to hand a topic to a group by POP.
func (c *Cluster) ServeByPop(t testing.TB, group, topic string) {
	t.Helper()
	const setRequestMode = 401
	body := fmt.Appendf(nil, `{"topic":%q,"consumerGroup":%q,"mode":"POP","popShareQueueNum":8}`, topic, group)
	c.CallAll(t, wire.Frame{Code: setRequestMode, Body: body})
}
