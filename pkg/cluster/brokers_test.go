package cluster_test

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/internal/testbed"
	"github.com/mqdual/mqdual/internal/wire"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// readerOf has a timeout with which a call that waited for a silent server would hang the test.
func readerOf(t *testing.T, nameServers []string) *cluster.Reader {
	reader, err := cluster.NewReader(config.Cluster{Name: "listed", NameServers: nameServers, Timeout: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Close)
	return reader
}

// askAll makes each kind of call to the name servers, on a reader of its own.
func askAll(t *testing.T, topic string, nameServers ...string) (errs []error) {
	for _, call := range []func(*cluster.Reader) error{
		func(r *cluster.Reader) error { _, err := r.Route(t.Context(), topic); return err },
		func(r *cluster.Reader) error { _, err := r.Brokers(t.Context()); return err },
		func(r *cluster.Reader) error { _, err := r.TopicNames(t.Context()); return err },
	} {
		errs = append(errs, call(readerOf(t, nameServers)))
	}
	return errs
}

func TestTwoClustersInOneListDoNotPassForOne(t *testing.T) {
	t.Parallel()
	v4, v5 := testbed.Pair(t)
	topic := v4.Topic(t, 1)
	for _, list := range [][]string{{v4.NameServer(), v5.NameServer()}, {v5.NameServer(), v4.NameServer()}} {
		// On a starved machine, one of them may answer too late to be compared.
		testbed.Eventually(t, "every call to fail", func() bool {
			errs := askAll(t, topic, list...)
			return errors.Is(errs[0], cluster.ErrMixed) && errors.Is(errs[1], cluster.ErrMixed) && errors.Is(errs[2], cluster.ErrMixed)
		})
	}
}

func TestAMixedListFailsUntilItsNameServersAgree(t *testing.T) {
	t.Parallel()
	var second atomic.Pointer[string]
	list := []string{nameServer(t, func() string { return brokerAt("mq1.example:10911") }), nameServer(t, func() string { return *second.Load() })}
	var reader *cluster.Reader
	ask := func(known string) error {
		second.Store(&known)
		_, err := reader.Brokers(t.Context())
		return err
	}
	testbed.Eventually(t, "both name servers to answer in time", func() bool {
		reader = readerOf(t, list)
		return ask(brokerAt("mq2.example:10911")) != nil
	})
	if err := ask(""); !errors.Is(err, cluster.ErrMixed) {
		t.Errorf("while one of the clusters restarts: %v", err)
	}
	testbed.Eventually(t, "the list to pass", func() bool { return ask(brokerAt("mq1.example:10911")) == nil })
}

// nameServer lists the brokers that it is told to.
func nameServer(t *testing.T, brokers func() string) string {
	return testbed.Serve(t, func(client net.Conn) {
		wire.NewConn(client, wire.Credentials{}, func(*wire.Conn, *wire.Frame) *wire.Frame {
			return &wire.Frame{Body: []byte(`{"brokerAddrTable":{` + brokers() + `}}`)}
		})
	})
}

func brokerAt(master string) string { return `"broker-a":{"brokerAddrs":{0:"` + master + `"}}` }

func TestANameServerThatIsSilentOrNewIsNoOtherCluster(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t)
	topic := c.Topic(t, 1)
	knowing := func(brokers string) string { return nameServer(t, func() string { return brokers }) }
	failedOver := `"broker-a":{"brokerAddrs":{0:"mq2.example:10911",1:"` + c.Masters(t)[testbed.BrokerA] + `"}}`
	for name, list := range map[string][]string{
		"silent":           {testbed.Silent(t), c.NameServer()},
		"empty":            {c.NameServer(), knowing("")},
		"after a failover": {c.NameServer(), knowing(failedOver)},
	} {
		if err := errors.Join(askAll(t, topic, list...)...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
