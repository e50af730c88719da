package bridge

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// layout is a topic's queues at one moment. It never changes.
type layout struct {
	route cluster.Route
	place cluster.Place
	// slots are the queues that keys are dealt over, sorted, and open those of them that take
	// messages now. A broker that goes away keeps its slots, so that its keys wait and do not move.
	slots, open []*slot
	// missing names the cluster's brokers that are missing. unknown is the same, if one has been ever
	// since the bridge started: it may have queues of the topic that slots lack.
	missing, unknown error
}

type slot struct {
	queue cluster.Queue
	seed  uint64
}

func newLayout(route cluster.Route, place cluster.Place, earlier []*slot) *layout {
	l := &layout{route: route, place: place}
	for _, part := range route.Parts {
		if !part.Writable() {
			continue
		}
		// Nobody reads a write queue beyond the read queues.
		for id := range min(part.WriteQueues, part.ReadQueues) {
			queue := cluster.Queue{Topic: route.Topic, BrokerName: part.Broker.Name, QueueId: id}
			s := &slot{queue, mix(xxhash.Sum64String(queue.BrokerName) + uint64(id))}
			if l.slots = append(l.slots, s); part.Broker.Master != "" {
				l.open = append(l.open, s)
			}
		}
	}
	for _, s := range earlier {
		if part, listed := l.route.Part(s.queue.BrokerName); !listed || !part.Writable() {
			l.slots = append(l.slots, s)
		}
	}
	slices.SortFunc(l.slots, func(a, b *slot) int { return cluster.CompareQueues(a.queue, b.queue) })
	return l
}

// takes reports whether a broker may be sent to. A broker itself accepts sends to a read-only topic.
func (l *layout) takes(broker string) bool {
	part, _ := l.route.Part(broker)
	return part.Writable() && part.Broker.Master != ""
}

// keeps reports whether a queue still is the topic's, though its broker may be down or closed.
func (l *layout) keeps(queue cluster.Queue) bool {
	if part, listed := l.route.Part(queue.BrokerName); listed {
		return queue.QueueId < min(part.WriteQueues, part.ReadQueues)
	}
	return slices.ContainsFunc(l.slots, func(s *slot) bool { return s.queue == queue })
}

// reads reports whether a position is in a queue that consumers get.
func (l *layout) reads(at cluster.Position) bool {
	part, _ := l.route.Part(at.Broker)
	return at.Queue < part.ReadQueues
}

// byKey is rendezvous hashing: every process and release chooses alike, and where queues come or
// go, only their own keys move.
func (l *layout) byKey(key string) (best *slot) {
	hash, highest := xxhash.Sum64String(key), uint64(0)
	for _, s := range l.slots {
		if score := mix(hash ^ s.seed); score >= highest {
			best, highest = s, score
		}
	}
	return best
}

// byQueue gives a broker's queues consecutive slots, so that no two share one while there are enough.
func (l *layout) byQueue(broker string, id int) *slot {
	return l.slots[(xxhash.Sum64String(broker)>>1+uint64(id))%uint64(len(l.slots))]
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
