package change_test

import (
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/test/testbed"
)

func identify(t *testing.T, own config.Cluster, others ...config.Cluster) (change.Identity, error) {
	own.Timeout = testbed.Timeout
	reader, err := cluster.NewReader(own)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	identity, _, err := change.Identify(t.Context(), reader, others, testbed.Timeout)
	return identity, err
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*change.Refusal](err); !ok || !strings.Contains(refusal.Reason, text) || refusal.Next == "" {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestClustersAreToldApartByTheirBrokers(t *testing.T) {
	t.Parallel()
	v4, v5 := testbed.Pair(t)
	for _, pair := range [][2]*testbed.Cluster{{v4, v5}, {v5, v4}} {
		own, other := pair[0], pair[1]
		identity, err := identify(t, own.Config, other.Config)
		if err != nil || !identity.Has(own.Masters(t)[testbed.BrokerA]) {
			t.Fatalf("got %+v and %v", identity, err)
		}

		mixed := own.Config
		mixed.NameServers = []string{own.NameServer(), other.NameServer()}
		_, err = identify(t, mixed)
		wantRefusal(t, err, other.NameServer()+" knows broker-a ("+other.Masters(t)[testbed.BrokerA]+")")

		_, port, _ := net.SplitHostPort(own.NameServer())
		alias := config.Cluster{Name: "alias", NameServers: []string{other.NameServer(), "localhost:" + port}, Timeout: testbed.Timeout}
		_, err = identify(t, own.Config, alias)
		wantRefusal(t, err, "are the same cluster")
		alias.Namespace = "blue"
		if _, err := identify(t, own.Config, alias); err != nil {
			t.Errorf("another namespace gives %v", err)
		}
	}
}

func identityOf(name string, brokers ...change.Broker) change.Identity {
	return change.Identity{Cluster: name, Brokers: brokers}
}

func TestARecordStillMatchesAfterAFailover(t *testing.T) {
	before := identityOf("orders", change.Broker{Name: "a", Master: "mq1.example:1", Slaves: []string{"mq2.example:1"}})
	if err := identityOf("renamed", change.Broker{Name: "a", Master: "mq2.example:1"}).Match(before, "it"); err != nil {
		t.Error(err)
	}
	down := identityOf("orders", change.Broker{Name: "a"})
	wantRefusal(t, down.Match(down, "it"), "another cluster")
}

func TestALockCoversOneGroupOfOneClusterUnderAnyName(t *testing.T) {
	state := change.State(t.TempDir())
	a, b := change.Broker{Name: "a", Master: "mq1.example:1"}, change.Broker{Name: "b", Master: "mq2.example:1"}
	unlock, err := state.Lock(identityOf("orders", b), "G")
	if err != nil {
		t.Fatal(err)
	}
	_, err = state.Lock(identityOf("alias", a, b), "G")
	wantRefusal(t, err, "another mqdual")
	wantFree := func(identity change.Identity, group string) {
		release, err := state.Lock(identity, group)
		if err != nil {
			t.Fatal(err)
		}
		release()
	}
	wantFree(identityOf("orders", b), "H")
	wantFree(identityOf("other", a), "G")
	unlock()
	wantFree(identityOf("alias", a, b), "G")
}

func TestAJournalEntryIsReplacedWhole(t *testing.T) {
	journal, id := change.State(t.TempDir()).Journal("kind"), change.NewID(time.Now())
	if err := errors.Join(journal.Begin(id, "a long first entry"), journal.Put(id, "second")); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(journal.Path(id))
	files, _ := os.ReadDir(string(journal))
	if ids, err := journal.IDs(); err != nil || len(ids) != 1 || ids[0] != id || len(files) != 1 || string(data) != "\"second\"\n" {
		t.Errorf("the journal has %v (%v), holding %s", files, err, data)
	}
}
