package consume

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	rocketmq "github.com/apache/rocketmq-client-go/v2/consumer"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// virtualNodes is the number of places that Java's default ring gives each member.
const virtualNodes = 10

// allocate returns one member's share of a topic's queues, exactly as a Java member computes it.
// Queues and ids are sorted, and fullTopic has the namespace.
func allocate(tuning config.Tuning, fullTopic string, queues []cluster.Queue, ids []string, self string) (share []cluster.Queue) {
	if tuning.Allocator == config.ConsistentHash {
		return allocateByHash(fullTopic, queues, ids, self)
	}
	// After a half-open connection, a broker lists this member twice for two minutes. The others
	// leave both shares to it.
	for place, id := range ids {
		if id == self {
			share = append(share, allocateByPlace(tuning, queues, len(ids), place)...)
		}
	}
	return share
}

// allocateByPlace is for the allocators that go only by a member's place in the list.
func allocateByPlace(tuning config.Tuning, queues []cluster.Queue, members, place int) []cluster.Queue {
	strategy := rocketmq.AllocateByAveragely
	switch tuning.Allocator {
	case config.MachineRoom:
		return allocateByRoom(tuning.Rooms, queues, members, place)
	case config.Circle:
		strategy = rocketmq.AllocateByAveragelyCircle
	}
	pointers := make([]*cluster.Queue, len(queues))
	for i := range queues {
		pointers[i] = &queues[i]
	}
	ids := make([]string, members)
	ids[place] = "self"
	var share []cluster.Queue
	for _, queue := range strategy("", ids[place], pointers, ids) {
		share = append(share, *queue)
	}
	return share
}

// allocateByHash gives each queue to the next member on a ring of MD5 hashes.
func allocateByHash(fullTopic string, queues []cluster.Queue, ids []string, self string) []cluster.Queue {
	hash := func(text string) uint32 {
		sum := md5.Sum([]byte(text))
		return binary.BigEndian.Uint32(sum[:])
	}
	type node struct {
		hash uint32
		id   string
	}
	var ring []node
	placed := map[string]int{}
	for _, id := range ids {
		for range virtualNodes {
			ring = append(ring, node{hash(id + "-" + strconv.Itoa(placed[id])), id})
			placed[id]++
		}
	}
	slices.SortFunc(ring, func(a, b node) int { return cmp.Compare(a.hash, b.hash) })
	return slices.DeleteFunc(slices.Clone(queues), func(queue cluster.Queue) bool {
		queue.Topic = fullTopic
		i, _ := slices.BinarySearchFunc(ring, hash(queue.String()), func(n node, h uint32) int { return cmp.Compare(n.hash, h) })
		return ring[i%len(ring)].id != self
	})
}

// allocateByRoom divides the queues of the brokers named ROOM@NAME in the given rooms: an equal
// run for each member, and then one each of those left over.
func allocateByRoom(rooms []string, queues []cluster.Queue, members, place int) []cluster.Queue {
	queues = slices.DeleteFunc(slices.Clone(queues), func(queue cluster.Queue) bool {
		parts := strings.Split(queue.BrokerName, "@")
		return len(parts) != 2 || !slices.Contains(rooms, parts[0])
	})
	each := len(queues) / members
	share := slices.Clone(queues[place*each : (place+1)*each])
	if leftover := each*members + place; leftover < len(queues) {
		share = append(share, queues[leftover])
	}
	return share
}
