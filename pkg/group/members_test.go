package group_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/group"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// Each member connects to every broker, so only two connections to one broker show a shared id.
func TestAnswersOfBrokersMergeIntoOneMemberForEachID(t *testing.T) {
	connections := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.IntRange(1, 3))
	rapid.Check(t, func(t *rapid.T) {
		var online group.Online
		most := map[string]int{}
		for _, counts := range rapid.SliceOfN(connections, 0, 4).Draw(t, "brokers") {
			var presence cluster.Presence
			for _, id := range slices.Sorted(maps.Keys(counts)) {
				presence.Connections = append(presence.Connections, slices.Repeat([]cluster.Connection{{ClientID: id}}, counts[id])...)
				most[id] = max(most[id], counts[id])
			}
			online.Add(cluster.Broker{}, presence)
		}
		ids, total := slices.Sorted(maps.Keys(most)), 0
		for _, count := range most {
			total += count
		}
		shared := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return most[id] == 1 })
		if !slices.Equal(idsOf(online.Members), ids) || online.Connections() != total || !slices.Equal(idsOf(online.Duplicates()), shared) {
			t.Fatalf("got %+v, want %v", online.Members, most)
		}
	})
}

func connect(t *testing.T, c *testbed.Cluster) (*cluster.Reader, []cluster.Broker) {
	t.Helper()
	settings := c.Config
	settings.Timeout = testbed.Timeout
	reader, err := cluster.NewReader(settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reader.Close)
	view, err := reader.View(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return reader, view.Brokers
}

// join runs a member until the end of the test, and returns once the group has one more.
func join(t *testing.T, c *testbed.Cluster, name, topic, filter string) {
	before := len(c.Members(t, name))
	consumer := consume.Consumer{
		Cluster: c.Config, Group: name, Topics: map[string]string{topic: filter}, Join: true, ChangeSubscription: true,
		Sink: consume.Handler(func(context.Context, *message.Message) error { return nil }),
	}
	consumer.Cluster.Timeout = testbed.Timeout
	done := make(chan error)
	go func() { done <- consume.Run(t.Context(), consume.Options{}, consumer) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	testbed.Eventually(t, "a member to join", func() bool { return len(c.Members(t, name)) > before })
}

func testMembersGiveTheirOwnAccounts(t *testing.T, c *testbed.Cluster) {
	reader, brokers := connect(t, c)
	name, topic := c.Group(t), c.Topic(t, 2)
	look := func() group.Online {
		online, err := group.Look(t.Context(), reader, brokers, name)
		if err != nil {
			t.Fatal(err)
		}
		online.Ask(t.Context(), reader, testbed.Timeout)
		return online
	}
	if online := look(); len(online.Members) > 0 || online.Divides() {
		t.Fatalf("a group that never ran is %+v", online)
	}
	join(t, c, name, topic, "A")
	join(t, c, name, topic, "B")
	queues := []cluster.Queue{{Topic: topic, BrokerName: testbed.BrokerA}, {Topic: topic, BrokerName: testbed.BrokerA, QueueId: 1}}
	var online group.Online
	testbed.Eventually(t, "each member to own one queue", func() bool {
		online = look()
		first, second := online.Owners()[queues[0]], online.Owners()[queues[1]]
		return len(first) == 1 && len(second) == 1 && first[0] != second[0]
	})
	var filters []string
	for _, variant := range online.Variants() {
		filters = append(filters, variant.Subscriptions[topic].String())
	}
	slices.Sort(filters)
	// The broker keeps one of the two subscriptions, and the retry topic's does not count.
	if !slices.Equal(filters, []string{"A", "B"}) || len(online.Subscriptions) != 1 || online.Connections() != 2 || !online.Divides() {
		t.Errorf("the members filter by %q in %+v", filters, online)
	}
}

func TestMembersGiveTheirOwnAccounts(t *testing.T) {
	t.Parallel()
	simtest.Each(t, func(t *testing.T, _ *sim.Broker, c *testbed.Cluster) { testMembersGiveTheirOwnAccounts(t, c) })
}

func TestMembersGiveTheirOwnAccountsThroughRealBrokers(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testMembersGiveTheirOwnAccounts)
}

// listing makes a broker list the given client ids in every group, and answer for them.
func listing(answer func(id string) *wire.Frame, ids ...string) sim.Hook {
	var connections []cluster.Connection
	for _, id := range ids {
		connections = append(connections, cluster.Connection{ClientID: id})
	}
	return func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		switch request.Code {
		case wire.Connections:
			return &wire.Frame{Body: fmt.Appendf(nil, `{"connectionSet":%s}`, wire.Marshal(connections))}
		case wire.RunningInfo:
			return answer(request.Fields.Get("clientId"))
		}
		return serve()
	}
}

func answered(string) *wire.Frame { return &wire.Frame{Body: []byte("{}")} }

func TestABrokerThatRefusesHidesNoMemberOfAnother(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	reader, brokers := connect(t, c)
	simulated.Brokers[0].SetHook(sim.Refuse(wire.NoPermission, "no permission"))
	simulated.Brokers[1].SetHook(listing(answered, "a"))
	online, err := group.Look(t.Context(), reader, brokers, "G")
	online.Ask(t.Context(), reader, testbed.Timeout)
	if !errors.Is(err, cluster.ErrDenied) || len(online.Members) != 1 || online.Members[0].Info == nil {
		t.Errorf("got %+v, %v", online, err)
	}
}

func TestAMemberThatWarmsUpIsAskedAgainAndOneThatHangsIsNot(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	reader, brokers := connect(t, c)
	var warm atomic.Bool
	simulated.Brokers[0].SetHook(listing(func(id string) *wire.Frame {
		if id == "hung" {
			<-t.Context().Done()
		} else if !warm.Swap(true) {
			return &wire.Frame{Remark: "json marshal error: json: unsupported value: NaN"}
		}
		return answered(id)
	}, "hung", "young"))
	online, err := group.Look(t.Context(), reader, brokers, "G")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := online.AskMember(t.Context(), reader, online.Members[1], testbed.Timeout, false); err != nil {
		t.Error(err)
	}
	if _, err := online.AskMember(t.Context(), reader, online.Members[0], 50*time.Millisecond, false); !errors.Is(err, cluster.ErrTimeout) {
		t.Errorf("the hung member gave %v", err)
	}
}

func TestAskingManyGroupsLeavesTheBrokerSomeAdminThreads(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	reader, brokers := connect(t, c)
	var ids []string
	for i := range 3 * group.ClientsInFlight {
		ids = append(ids, fmt.Sprint("client", i))
	}
	var inFlight atomic.Int32
	simulated.Brokers[0].SetHook(listing(func(id string) *wire.Frame {
		defer inFlight.Add(-1)
		if inFlight.Add(1) > group.ClientsInFlight {
			t.Error("too many questions are in flight")
		}
		time.Sleep(5 * time.Millisecond)
		if id == ids[0] {
			return &wire.Frame{Code: wire.SystemError, Remark: "not online"}
		}
		return answered(id)
	}, ids...))
	var groups []*group.Online
	for _, name := range []string{"G", "H"} {
		online, err := group.Look(t.Context(), reader, brokers, name)
		if err != nil {
			t.Fatal(err)
		}
		groups = append(groups, &online)
	}
	group.AskAll(t.Context(), reader, groups)
	for _, online := range groups {
		if silent := online.Silent(); len(online.Members) != len(ids) || !slices.Equal(idsOf(silent), ids[:1]) || silent[0].Err == nil {
			t.Errorf("of %d members of %s, %+v are silent", len(online.Members), online.Name, silent)
		}
	}
}
