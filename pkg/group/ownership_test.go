package group_test

import (
	"fmt"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/group"
)

func queue(id int) cluster.Queue {
	return cluster.Queue{Topic: "T", BrokerName: "broker-a", QueueId: id}
}

func silent(id string) group.Member {
	return group.Member{Connection: cluster.Connection{ClientID: id}}
}

func holding(id string, queueIDs ...int) group.Member {
	member := silent(id)
	member.Info = &cluster.RunningInfo{Queues: map[cluster.Queue]cluster.QueueState{}}
	for _, queueID := range queueIDs {
		member.Info.Queues[queue(queueID)] = cluster.QueueState{}
	}
	return member
}

func idsOf(members []group.Member) (ids []string) {
	for _, member := range members {
		ids = append(ids, member.ClientID)
	}
	return ids
}

func TestOwnershipOfTwoQueues(t *testing.T) {
	dropping, popping, pulling := holding("b", 1), holding("b"), holding("b")
	dropping.Info.Queues[queue(0)] = cluster.QueueState{Dropped: true}
	popping.Info.Pop = true
	pulling.Info.Properties = map[string]string{"PROP_CONSUME_TYPE": "CONSUME_ACTIVELY"}
	of := func(members ...group.Member) group.Online { return group.Online{Members: members} }
	bothHoldOne := []group.Member{holding("a", 0), holding("b", 0)}
	wrong := group.Ownership{Unowned: []cluster.Queue{queue(1)}, OwnedTwice: []cluster.Queue{queue(0)}}
	for _, c := range []struct {
		name   string
		online group.Online
		want   group.Ownership
	}{
		{"offline", of(), group.Ownership{}},
		{"divided", of(holding("a", 0), holding("b", 1)), group.Ownership{}},
		{"both hold one", of(bothHoldOne...), wrong},
		{"a dropped queue is not held", of(holding("a", 0), dropping), group.Ownership{}},
		{"a silent member may hold the rest", of(holding("a", 0), silent("b")), group.Ownership{}},
		{"so may a pull consumer that lists none", of(holding("a", 0), pulling), group.Ownership{}},
		{"a silent member hides no second owner", of(holding("a", 0), holding("b", 0), silent("c")), group.Ownership{OwnedTwice: wrong.OwnedTwice}},
		{"more members than queues", of(holding("a", 0), holding("b", 1), holding("c")), group.Ownership{Idle: []string{"c"}}},
		{"an uneven share is not idleness", of(holding("a", 0, 1), holding("b")), group.Ownership{}},
		{"broadcast", group.Online{Members: bothHoldOne, Broadcast: true}, group.Ownership{}},
		{"POP by the broker's word", group.Online{Members: bothHoldOne, Pop: true}, group.Ownership{}},
		{"POP by a member's word", of(holding("a", 0), popping), group.Ownership{}},
		{"pull consumers that list queues", group.Online{Members: bothHoldOne, Pull: true}, wrong},
		{"pull consumers that list none", group.Online{Members: []group.Member{holding("a")}, Pull: true}, group.Ownership{}},
	} {
		if got := c.online.JudgeOwnership([]cluster.Queue{queue(0), queue(1)}); fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestVariantsLeaveOutMembersThatReportNoSubscription(t *testing.T) {
	online := group.Online{Members: []group.Member{holding("a"), holding("b"), holding("c"), holding("grpc"), silent("silent")}}
	for i, filter := range []string{"x || y", "x", "y || x"} {
		online.Members[i].Info.Subscriptions = subscribed("T", filter)
	}
	var got []string
	for _, variant := range online.Variants() {
		got = append(got, fmt.Sprint(group.Describe(variant.Subscriptions), idsOf(variant.Members)))
	}
	if fmt.Sprint(got, idsOf(online.Silent())) != "[T (x || y)[a c] T (x)[b]] [silent]" {
		t.Errorf("the variants are %q, and %q are silent", got, idsOf(online.Silent()))
	}
}
