package testbed

import (
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// Allocation is a group and a topic that has the same number of queues on each broker.
type Allocation struct {
	Topic                   string
	Queues                  int
	Brokers, Members, Rooms []string
}

// JavaOwners asks a Java client who owns each queue, under each allocator by Java's name for it.
func JavaOwners(t testing.TB, client string, a Allocation) map[string]map[wire.Queue]string {
	t.Helper()
	var args peerArgs
	args.add(map[string]any{"topic": a.Topic, "queues": a.Queues})
	for name, values := range map[string][]string{"broker": a.Brokers, "member": a.Members, "room": a.Rooms} {
		for _, value := range values {
			args.add(map[string]any{name: value})
		}
	}
	process := Spawn(t, peerCommand(t, client, quickStart(), "Allocate", args))
	if process.Wait(t) != 0 {
		t.Fatal(process)
	}
	owners := map[string]map[wire.Queue]string{}
	for _, record := range process.records("owner") {
		if owners[record[0]] == nil {
			owners[record[0]] = map[wire.Queue]string{}
		}
		owners[record[0]][wire.Queue{Topic: a.Topic, BrokerName: record[2], QueueID: number(record[3])}] = record[1]
	}
	return owners
}
