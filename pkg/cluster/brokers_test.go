package cluster_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/test/testbed"
)

// readerOf has a timeout that outlasts a starved name server.
func readerOf(t *testing.T, nameServers []string) *cluster.Reader {
	return open(t, config.Cluster{Name: "listed", NameServers: nameServers, Timeout: testbed.Timeout})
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

// listing is a name server whose brokers a test changes. Each is NAME=MASTER.
type listing struct {
	address string
	brokers atomic.Pointer[[]string]
	delay   atomic.Int64
}

func newListing(t *testing.T, brokers ...string) *listing {
	l := &listing{}
	l.set(brokers...)
	l.address = nameServer(t, func() string {
		time.Sleep(time.Duration(l.delay.Load()))
		var entries []string
		for _, broker := range *l.brokers.Load() {
			name, master, _ := strings.Cut(broker, "=")
			entries = append(entries, fmt.Sprintf(`%q:{"brokerAddrs":{0:%q}}`, name, master))
		}
		return strings.Join(entries, ",")
	})
	return l
}

func (l *listing) set(brokers ...string) { l.brokers.Store(&brokers) }

const brokerA, brokerB = "a=mq1.example:1", "b=mq2.example:1"

// describe gives a view's brokers, then those that are missing, and checks that the error says the same.
func describe(t *testing.T, reader *cluster.Reader) string {
	t.Helper()
	view, err := reader.View(t.Context())
	text := strings.Join(cluster.Map(view.Brokers, func(b cluster.Broker) string { return b.Name }), ",")
	for _, missing := range view.Missing {
		text += " -" + missing.Name
	}
	if (len(view.Missing) > 0 || len(view.Brokers) == 0) != cluster.IsIncomplete(err) {
		t.Errorf("the view %q comes with %v", text, err)
	}
	return text
}

func TestANameServerThatIsSilentOrNewHidesNothingThatIsExpected(t *testing.T) {
	t.Parallel()
	full, empty, silent := newListing(t, brokerA, brokerB), newListing(t), testbed.Silent(t)
	for _, list := range [][]string{{silent, full.address}, {empty.address, full.address}, {full.address, empty.address}} {
		// A call that waited out this timeout would hang the test.
		reader := open(t, config.Cluster{NameServers: list, ExpectBrokers: []string{brokerA, brokerB}, Timeout: time.Hour})
		if got := describe(t, reader); got != "a,b" {
			t.Errorf("%s: got %q", list, got)
		}
	}
}

func TestASlowNameServerIsAwaitedWhileItMayKnowMore(t *testing.T) {
	t.Parallel()
	quick, slow := newListing(t, brokerA), newListing(t, brokerA, brokerB)
	slow.delay.Store(int64(time.Second))
	settings := config.Cluster{NameServers: []string{quick.address, slow.address}, State: t.TempDir(), Timeout: testbed.Timeout}
	for _, when := range []string{"nothing is known of it", "its broker is missed"} {
		if got := describe(t, open(t, settings)); got != "a,b" {
			t.Errorf("when %s: got %q", when, got)
		}
	}
}

func TestANameServerThatWasSilentIsComparedWhenItAnswers(t *testing.T) {
	t.Parallel()
	thawed := make(chan struct{})
	late := nameServer(t, func() string {
		<-thawed
		return brokerAt("mq9.example:1")
	})
	own := newListing(t, brokerA)
	reader := open(t, config.Cluster{NameServers: []string{late, own.address}, ExpectBrokers: []string{brokerA}, Timeout: time.Hour})
	if got := describe(t, reader); got != "a" || len(reader.Notes()) != 1 {
		t.Errorf("got %q and the notes %q", got, reader.Notes())
	}
	close(thawed)
	testbed.Eventually(t, "the list to fail", func() bool {
		_, err := reader.View(t.Context())
		return errors.Is(err, cluster.ErrMixed)
	})
}

func TestNameServersThatDisagreeOnAMasterGiveNoWholeView(t *testing.T) {
	t.Parallel()
	first, second := newListing(t, brokerA, brokerB), newListing(t, brokerA, "b=mq3.example:1")
	view, err := readerOf(t, []string{first.address, second.address}).View(t.Context())
	if !cluster.IsIncomplete(err) || !strings.Contains(err.Error(), "disagree on the master of broker b") || len(view.Brokers) != 2 {
		t.Errorf("got %v and %v", view.Brokers, err)
	}
}

func TestPinsKnowABrokerByNameAndAClusterByAddress(t *testing.T) {
	t.Parallel()
	listed := newListing(t, brokerA, "b=mq3.example:1")
	reader := open(t, config.Cluster{NameServers: []string{listed.address}, ExpectBrokers: []string{brokerA, brokerB}})
	if got := describe(t, reader); got != "a,b" {
		t.Errorf("with one new address: %q", got)
	}
	listed.set("a=mq4.example:1", "b=mq3.example:1")
	if _, err := reader.View(t.Context()); !errors.Is(err, cluster.ErrOtherCluster) {
		t.Errorf("with no pinned address: %v", err)
	}
}

func TestTheBrokersOfAnotherClusterAreNotRemembered(t *testing.T) {
	t.Parallel()
	listed := newListing(t, "a=mq4.example:1", "staging=mq5.example:1")
	settings := config.Cluster{NameServers: []string{listed.address}, ExpectBrokers: []string{brokerA}, State: t.TempDir()}
	if _, err := open(t, settings).View(t.Context()); !errors.Is(err, cluster.ErrOtherCluster) {
		t.Fatalf("got %v", err)
	}
	listed.set(brokerA)
	if got := describe(t, open(t, settings)); got != "a" {
		t.Errorf("got %q", got)
	}
}

func TestWithoutAStateFolderAReaderStillMissesABroker(t *testing.T) {
	t.Parallel()
	listed := newListing(t, brokerA, brokerB)
	reader := open(t, config.Cluster{NameServers: []string{listed.address}, State: os.DevNull})
	describe(t, reader)
	listed.set(brokerA)
	if got := describe(t, reader); got != "a -b" {
		t.Errorf("got %q", got)
	}
}

func TestARecordOfAnyVersionOrADamagedOneKeepsABrokerExpected(t *testing.T) {
	t.Parallel()
	listed, state := newListing(t, brokerA), t.TempDir()
	folder := filepath.Join(state, "brokers", url.QueryEscape(listed.address))
	if err := os.Mkdir(filepath.Dir(folder), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(folder, fstest.MapFS{
		"b.json":         {Data: []byte(`{"version":1,"addresses":["mq2.example:1"]}`)},
		"forgotten.json": {Data: []byte(`{"version":1,"addresses":["mq3.example:1"],"forgotten":true}`)},
		"later.json":     {Data: []byte(`{"version":9,"addresses":{}}`)},
		"torn.json":      {Data: []byte(`{"version":1,"forgotten":true,"addr`)},
	}); err != nil {
		t.Fatal(err)
	}
	if got := describe(t, open(t, config.Cluster{NameServers: []string{listed.address}, State: state})); got != "a -b -later -torn" {
		t.Errorf("got %q", got)
	}
}

// Brokers come, go, move and are forgotten, and each look is a new process on the same machine.
func TestExactlyTheBrokersThatWereSeenAndNotForgottenAreMissed(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(15, 36))
	servers := []*listing{newListing(t), newListing(t)}
	settings := config.Cluster{NameServers: []string{servers[0].address, servers[1].address}, State: t.TempDir(), Timeout: testbed.Timeout}
	names, expected := []string{"b", "c/../d", "机房@e"}, map[string]bool{}
	for round := range 200 {
		lists, up := [][]string{{brokerA}, {brokerA}}, []string{"a"}
		for _, name := range names {
			if random.IntN(2) == 0 {
				// Both list it or neither, since a name server that is passed over may be slow on a starved machine.
				entry := fmt.Sprintf("%s=mq%d.example:%d", name, len(up)+1, round+1)
				lists[0], lists[1], up, expected[name] = append(lists[0], entry), append(lists[1], entry), append(up, name), true
			}
		}
		servers[0].set(lists[0]...)
		servers[1].set(lists[1]...)
		want := strings.Join(up, ",")
		for _, name := range names {
			if expected[name] && !slices.Contains(up, name) {
				want += " -" + name
			}
		}
		reader := open(t, settings)
		if got := describe(t, reader); got != want {
			t.Fatalf("round %d: got %q, want %q", round, got, want)
		}
		view, err := reader.View(t.Context())
		if err != nil && random.IntN(2) == 0 {
			expected[view.Missing[0].Name] = false
			if err := reader.Forget(view.Missing[0]); err != nil {
				t.Fatal(err)
			}
		}
		reader.Close()
	}
}

func TestASilentNameServerIsDoubtedOnlyUntilItsListIsKnown(t *testing.T) {
	t.Parallel()
	quick, late := newListing(t, brokerA), newListing(t, brokerA)
	settings := config.Cluster{NameServers: []string{quick.address, late.address}, State: t.TempDir(), Timeout: 3 * time.Second}
	doubted := func(delay time.Duration) bool {
		late.delay.Store(int64(delay))
		_, err := open(t, settings).View(t.Context())
		_, silent := errors.AsType[*cluster.SilentNameServer](err)
		return silent
	}
	if got := []bool{doubted(5 * time.Second), doubted(0), doubted(5 * time.Second)}; !slices.Equal(got, []bool{true, false, false}) {
		t.Errorf("before, at and after its first answer: %v", got)
	}
}

func TestManyRoutesShareAListOfBrokers(t *testing.T) {
	t.Parallel()
	var lists atomic.Int64
	var dead atomic.Bool
	address := testbed.Serve(t, func(client net.Conn) {
		wire.NewConn(client, wire.Credentials{}, func(_ *wire.Conn, request *wire.Frame) *wire.Frame {
			names := []string{"a", "b"}
			if dead.Load() {
				names = names[:1]
			}
			var table, brokers, queues []string
			for _, name := range names {
				broker := fmt.Sprintf(`{"brokerName":%q,"brokerAddrs":{0:"%[1]s.example:1"}}`, name)
				table = append(table, fmt.Sprintf("%q:%s", name, broker))
				brokers = append(brokers, broker)
				queues = append(queues, fmt.Sprintf(`{"brokerName":%q}`, name))
			}
			if request.Code == wire.ClusterInfo {
				lists.Add(1)
				return &wire.Frame{Body: fmt.Appendf(nil, `{"brokerAddrTable":{%s}}`, strings.Join(table, ","))}
			}
			return &wire.Frame{Body: fmt.Appendf(nil, `{"brokerDatas":[%s],"queueDatas":[%s]}`, strings.Join(brokers, ","), strings.Join(queues, ","))}
		})
	})
	reader, started := readerOf(t, []string{address}), time.Now()
	for range 100 {
		if route, err := reader.Route(t.Context(), "T"); err != nil || len(route.Parts) != 2 {
			t.Fatal(route, err)
		}
	}
	if most := 1 + int64(time.Since(started)/time.Second); lists.Load() > most {
		t.Errorf("it listed the brokers %d times, and %d would do", lists.Load(), most)
	}
	dead.Store(true)
	if _, err := reader.Route(t.Context(), "T"); !errors.Is(err, cluster.ErrNoMaster) {
		t.Errorf("a broker that has just died is not missed: %v", err)
	}
}
