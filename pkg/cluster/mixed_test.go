package cluster_test

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/mqdual/mqdual/internal/testbed"
	"github.com/mqdual/mqdual/internal/wire"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// askAll makes each kind of call to the name servers, on a reader of its own.
func askAll(t *testing.T, topic string, nameServers ...string) (errs []error) {
	for _, call := range []func(*cluster.Reader) error{
		func(r *cluster.Reader) error { _, err := r.Route(t.Context(), topic); return err },
		func(r *cluster.Reader) error { _, err := r.Brokers(t.Context()); return err },
		func(r *cluster.Reader) error { _, err := r.TopicNames(t.Context()); return err },
	} {
		// With this timeout, a call that waited for a silent server would hang the test.
		reader, err := cluster.NewReader(config.Cluster{Name: "listed", NameServers: nameServers, Timeout: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		errs = append(errs, call(reader))
		reader.Close()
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

func TestANameServerThatIsSilentOrNewIsNoOtherCluster(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t)
	topic := c.Topic(t, 1)
	silent := testbed.Serve(t, func(client net.Conn) {
		defer client.Close()
		_, _ = io.Copy(io.Discard, client) // It ends when the reader hangs up.
	})
	knowing := func(brokers string) string {
		return testbed.Serve(t, func(client net.Conn) {
			wire.NewConn(client, wire.Credentials{}, func(*wire.Conn, *wire.Frame) *wire.Frame {
				return &wire.Frame{Body: []byte(`{"brokerAddrTable":{` + brokers + `}}`)}
			})
		})
	}
	failedOver := `"broker-a":{"brokerAddrs":{0:"mq2.example:10911",1:"` + c.Masters(t)[testbed.BrokerA] + `"}}`
	for name, list := range map[string][]string{
		"silent":           {silent, c.NameServer()},
		"empty":            {c.NameServer(), knowing("")},
		"after a failover": {c.NameServer(), knowing(failedOver)},
	} {
		if err := errors.Join(askAll(t, topic, list...)...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
