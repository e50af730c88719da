package consume

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestEveryAllocatorGivesEachQueueOneOwner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tuning := config.Tuning{Rooms: []string{"east", "west"}}
		tuning.Allocator = rapid.SampledFrom([]config.Allocator{config.Average, config.Circle, config.ConsistentHash, config.MachineRoom}).Draw(t, "allocator")
		var route cluster.Route
		for _, name := range []string{"east@a", "west@b"} {
			queues := cluster.TopicConfig{ReadQueues: rapid.IntRange(0, 20).Draw(t, name), Perm: 6}
			route.Parts = append(route.Parts, cluster.RoutePart{Broker: cluster.Broker{Name: name}, TopicConfig: queues})
		}
		// An id may be listed twice.
		ids := slices.Sorted(slices.Values(rapid.SliceOfN(rapid.StringMatching("host@[0-9]"), 1, 9).Draw(t, "members")))
		var all []cluster.Queue
		for _, id := range slices.Compact(slices.Clone(ids)) {
			all = append(all, allocate(tuning, "T", route.Queues(), ids, id)...)
		}
		if slices.SortFunc(all, cluster.CompareQueues); !slices.Equal(all, route.Queues()) {
			t.Fatalf("the members own %v", all)
		}
	})
}

func TestAllocatorsMatchJava(t *testing.T) {
	t.Parallel()
	group := testbed.Allocation{
		Topic: "blue%ORDERS", Queues: 13, Brokers: []string{"east@a", "north@b", "plain", "west@c"}, Rooms: []string{"east", "west"},
		Members: []string{"10.0.0.12@4411#99", "10.0.0.7@1", "host@mqdual-0a1b2c3d-1-X", "worker-9@DEFAULT"},
	}
	route := cluster.Route{Topic: "ORDERS"}
	for _, name := range group.Brokers {
		route.Parts = append(route.Parts, cluster.RoutePart{Broker: cluster.Broker{Name: name}, TopicConfig: cluster.TopicConfig{ReadQueues: group.Queues, Perm: 6}})
	}
	for _, client := range []string{testbed.V4, testbed.V5} {
		java := testbed.JavaOwners(t, client, group)
		for allocator, javaName := range map[config.Allocator]string{
			config.Average: "AVG", config.Circle: "AVG_BY_CIRCLE", config.ConsistentHash: "CONSISTENT_HASH", config.MachineRoom: "MACHINE_ROOM",
		} {
			ours := map[wire.Queue]string{}
			for _, id := range group.Members {
				for _, queue := range allocate(config.Tuning{Allocator: allocator, Rooms: group.Rooms}, group.Topic, route.Queues(), group.Members, id) {
					ours[wire.Queue{Topic: group.Topic, BrokerName: queue.BrokerName, QueueID: queue.QueueId}] = id
				}
			}
			if len(ours) == 0 || !maps.Equal(ours, java[javaName]) {
				t.Errorf("%s, Java %s:\nours %v\nJava %v", allocator, client, ours, java[javaName])
			}
		}
	}
}
