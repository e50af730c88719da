package cluster_test

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/mqdual/mqdual/internal/testbed"
	"github.com/mqdual/mqdual/internal/wire"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// readerOf has a timeout that outlasts a starved name server.
func readerOf(t *testing.T, nameServers []string) *cluster.Reader {
	return open(t, config.Cluster{Name: "listed", NameServers: nameServers, Timeout: testbed.Patience})
}

func open(t *testing.T, settings config.Cluster) *cluster.Reader {
	reader, err := cluster.NewReader(settings)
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
		func(r *cluster.Reader) error { _, err := r.View(t.Context()); return err },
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
		for _, err := range askAll(t, topic, list...) {
			if !errors.Is(err, cluster.ErrMixed) {
				t.Errorf("%s: got %v", list, err)
			}
		}
	}
}

func TestAMixedListFailsUntilItsNameServersAgree(t *testing.T) {
	t.Parallel()
	var second atomic.Pointer[string]
	list := []string{nameServer(t, func() string { return brokerAt("mq1.example:10911") }), nameServer(t, func() string { return *second.Load() })}
	var reader *cluster.Reader
	ask := func(known string) error {
		second.Store(&known)
		_, err := reader.View(t.Context())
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

