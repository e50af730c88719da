package change

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/test/testbed"
)

func identifyAmong(t *testing.T, own config.Cluster, others ...config.Cluster) (Identity, error) {
	own.Timeout = testbed.Timeout
	reader, err := cluster.NewReader(own)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	identity, _, err := identify(t.Context(), reader, others, testbed.Timeout)
	return identity, err
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*Refusal](err); !ok || !strings.Contains(refusal.Reason, text) || refusal.Next == "" {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestClustersAreToldApartByTheirBrokers(t *testing.T) {
	t.Parallel()
	v4, v5 := testbed.Pair(t)
	for _, pair := range [][2]*testbed.Cluster{{v4, v5}, {v5, v4}} {
		own, other := pair[0], pair[1]
		identity, err := identifyAmong(t, own.Config, other.Config)
		if err != nil || !identity.Has(own.Masters(t)[testbed.BrokerA]) {
			t.Fatalf("got %+v and %v", identity, err)
		}

		mixed := own.Config
		mixed.NameServers = []string{own.NameServer(), other.NameServer()}
		_, err = identifyAmong(t, mixed)
		wantRefusal(t, err, other.NameServer()+" knows broker-a ("+other.Masters(t)[testbed.BrokerA]+")")

		_, port, _ := net.SplitHostPort(own.NameServer())
		alias := config.Cluster{Name: "alias", NameServers: []string{other.NameServer(), "localhost:" + port}, Timeout: testbed.Timeout}
		_, err = identifyAmong(t, own.Config, alias)
		wantRefusal(t, err, "are the same cluster")
		alias.Namespace = "blue"
		if _, err := identifyAmong(t, own.Config, alias); err != nil {
			t.Errorf("another namespace gives %v", err)
		}
	}
}

func identityOf(name string, brokers ...Broker) Identity {
	return Identity{Cluster: name, Brokers: brokers}
}

func TestARecordStillMatchesAfterAFailover(t *testing.T) {
	before := identityOf("orders", Broker{Name: "a", Master: "mq1.example:1", Slaves: []string{"mq2.example:1"}})
	if !identityOf("renamed", Broker{Name: "a", Master: "mq2.example:1"}).Same(before) {
		t.Error("the cluster is not recognised by its former slave")
	}
	if down := identityOf("orders", Broker{Name: "a"}); down.Same(down) {
		t.Error("a cluster is recognised by a broker's name alone")
	}
}

func TestALockCoversOneGroupOfOneClusterUnderAnyName(t *testing.T) {
	state := State(t.TempDir())
	a, b := Broker{Name: "a", Master: "mq1.example:1"}, Broker{Name: "b", Master: "mq2.example:1"}
	first := locks{state: state}
	if err := first.lockSubject(identityOf("orders", b), Group("G")); err != nil {
		t.Fatal(err)
	}
	try := func(identity Identity, group string) error {
		second := locks{state: state}
		defer second.release()
		return second.lockSubject(identity, Group(group))
	}
	wantRefusal(t, try(identityOf("alias", a, b), "G"), "another mqdual")
	if err := errors.Join(try(identityOf("orders", b), "H"), try(identityOf("other", a), "G")); err != nil {
		t.Error(err)
	}
	first.release()
	if err := try(identityOf("alias", a, b), "G"); err != nil {
		t.Error(err)
	}
}
