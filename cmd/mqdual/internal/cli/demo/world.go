package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/message"
)

const (
	demoQueues = 4
	// demoRetention is how many messages a queue keeps, so that --serve can run for days.
	demoRetention = 20_000
)

// demoCluster is a simulated cluster with steady traffic on one topic.
type demoCluster struct {
	*sim.Cluster
	name, topic, tag string
	interval         time.Duration
	sent             atomic.Int64
}

// demoWorld is the demo's clusters, and a folder with a config for them.
type demoWorld struct {
	orders, logistics *demoCluster
	dir               string

	stopTraffic context.CancelFunc
	producers   sync.WaitGroup
}

func startDemoWorld() (_ *demoWorld, err error) {
	ctx, stop := context.WithCancel(context.Background())
	w := &demoWorld{
		orders:      &demoCluster{name: "orders", topic: "PAYMENTS", tag: "PAID", interval: 10 * time.Millisecond},
		logistics:   &demoCluster{name: "logistics", topic: "SHIPMENTS", tag: "SHIPPED", interval: 20 * time.Millisecond},
		stopTraffic: stop,
	}
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	for _, c := range w.clusters() {
		if c.Cluster, err = sim.Start(sim.Options{Version5: c == w.logistics}); err != nil {
			return nil, err
		}
		c.Brokers[0].CreateTopic(c.topic, demoQueues)
		w.producers.Go(func() { c.produce(ctx) })
	}
	w.leaveBillingBehind()
	if w.dir, err = os.MkdirTemp("", "mqdual-demo-"); err != nil {
		return nil, err
	}
	for name, content := range w.files() {
		path := filepath.Join(w.dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	return w, err
}

func (w *demoWorld) clusters() []*demoCluster { return []*demoCluster{w.orders, w.logistics} }

func (w *demoWorld) endTraffic() {
	w.stopTraffic()
	w.producers.Wait()
}

func (w *demoWorld) close() {
	w.endTraffic()
	for _, c := range w.clusters() {
		if c.Cluster != nil {
			c.Close()
		}
	}
	os.RemoveAll(w.dir)
}

func (c *demoCluster) produce(ctx context.Context) {
	for tick := time.Tick(c.interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		m := demoMessage(c.topic, c.tag, c.sent.Add(1))
		c.Brokers[0].Expire(c.topic, m.Queue, c.Brokers[0].Store(m, 0)-demoRetention)
	}
}

func demoMessage(topic, tag string, number int64) message.Message {
	order := fmt.Sprint("o-", number)
	return message.Message{
		Topic: topic, Queue: int(number % demoQueues), Body: fmt.Appendf(nil, "order %s", order),
		Properties: message.Properties("").With(message.PropertyTags, tag).With(message.PropertyKeys, order),
	}
}

// leaveBillingBehind stores two hours of invoices, and a group that stopped 20 minutes ago.
func (w *demoWorld) leaveBillingBehind() {
	const topic, every = "INVOICES", 2 * time.Second
	broker, now := w.orders.Brokers[0], time.Now()
	broker.CreateTopic(topic, demoQueues)
	for number, age := int64(1), 2*time.Hour; age > 0; number, age = number+1, age-every {
		m := demoMessage(topic, "ISSUED", number)
		m.StoredMillis = now.Add(-age).UnixMilli()
		if offset := broker.Store(m, 0); age > 20*time.Minute {
			broker.SetOffset("billing", topic, m.Queue, offset+1)
		}
	}
}

func (w *demoWorld) config() string {
	return fmt.Sprintf(`clusters:
  orders:
    name-server: %s
  logistics:
    name-server: %s
consumers:
  payments:
    cluster: orders
    group: audit_orders
    topics: {PAYMENTS: PAID}
    from: earliest
  shipments:
    cluster: logistics
    group: audit_logistics
    topics: {SHIPMENTS: "*"}
    from: earliest
`, w.orders.NameServer.Address, w.logistics.NameServer.Address)
}

// files are the config, and a service with a mistake for lint to find.
func (w *demoWorld) files() map[string]string {
	const listener = `package shop;

@RocketMQMessageListener(topic = "PAYMENTS", selectorExpression = %q, consumerGroup = "shop_payments")
public class %s implements RocketMQListener<String> {
    public void onMessage(String order) {}
}
`
	return map[string]string{
		"mqdual.yaml":                 w.config(),
		"shop/application.properties": "rocketmq.name-server=" + w.orders.NameServer.Address + "\n",
		"shop/PaidListener.java":      fmt.Sprintf(listener, "PAID", "PaidListener"),
		"shop/RefundListener.java":    fmt.Sprintf(listener, "REFUNDED", "RefundListener"),
	}
}
