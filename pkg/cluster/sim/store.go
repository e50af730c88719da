package sim

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

type record struct {
	message.Message
	sysFlag uint32
	// damage changes the bytes that a pull returns.
	damage func(stored []byte) []byte
}

func (r *record) encode() []byte {
	stored := wire.AppendRecord(nil, &r.Message, r.sysFlag)
	if r.damage != nil {
		return r.damage(stored)
	}
	return stored
}

type queue struct {
	min     int64
	records []*record
	// grown is closed and replaced at each new record.
	grown chan struct{}
}

func (q *queue) max() int64 { return q.min + int64(len(q.records)) }

func (b *Broker) queue(key queueKey) *queue {
	if b.queues[key] == nil {
		b.queues[key] = &queue{grown: make(chan struct{})}
	}
	return b.queues[key]
}

// Store appends a message to the queue that its Topic and Queue name, and returns its offset. A
// zero StoredMillis is now; give any others in rising order. sysFlag says how Body is compressed.
func (b *Broker) Store(m message.Message, sysFlag uint32) int64 {
	b.state.Lock()
	defer b.state.Unlock()
	return b.store(m, sysFlag).Offset
}

func (b *Broker) store(m message.Message, sysFlag uint32) *record {
	q := b.queue(queueKey{m.Topic, m.Queue})
	m.Offset = q.max()
	m.CommitLogOffset = b.logEnd
	m.Attempt = max(m.Attempt, 1)
	m.StoredMillis = cmp.Or(m.StoredMillis, time.Now().UnixMilli())
	m.BornMillis = cmp.Or(m.BornMillis, m.StoredMillis)
	m.StoreHost = cmp.Or(m.StoreHost, netip.MustParseAddrPort(b.Address))
	stored := &record{Message: m, sysFlag: sysFlag}
	q.records = append(q.records, stored)
	b.commitLog[b.logEnd] = stored
	b.logEnd += int64(len(stored.encode()))
	close(q.grown)
	q.grown = make(chan struct{})
	return stored
}

// Damage makes pulls return what change makes of a stored record's bytes. nil repairs it.
func (b *Broker) Damage(topic string, queueID int, offset int64, change func(stored []byte) []byte) {
	b.state.Lock()
	defer b.state.Unlock()
	q := b.queue(queueKey{topic, queueID})
	q.records[offset-q.min].damage = change
}

// BadChecksum is a change for Damage.
func BadChecksum(stored []byte) []byte {
	stored[11] ^= 1
	return stored
}

// Expire deletes a queue's messages below an offset.
func (b *Broker) Expire(topic string, queueID int, below int64) {
	b.state.Lock()
	defer b.state.Unlock()
	for q := b.queue(queueKey{topic, queueID}); q.min < below && len(q.records) > 0; q.min++ {
		delete(b.commitLog, q.records[0].CommitLogOffset)
		q.records = q.records[1:]
	}
}

func (b *Broker) topicStats(name string) *wire.Frame {
	topic, exists := b.topics[name]
	if !exists {
		return noTopic(name)
	}
	count := topic.WriteQueues
	if b.version5 {
		count = max(count, topic.ReadQueues)
	}
	table := wire.QueueMap[map[string]int64]{}
	for id := range count {
		key := queueKey{name, id}
		q := b.queue(key)
		updated := int64(0)
		if len(q.records) > 0 {
			updated = q.records[len(q.records)-1].StoredMillis
		}
		table[b.named(key)] = map[string]int64{"minOffset": q.min, "maxOffset": q.max(), "lastUpdateTimestamp": updated}
	}
	return replyWith("offsetTable", table.Dialect())
}

// search finds the first message at or after a time on 5.x, and the nearest one on 4.x.
func (b *Broker) search(key queueKey, millis int64) int64 {
	q := b.queue(key)
	i, _ := slices.BinarySearchFunc(q.records, millis, func(r *record, millis int64) int { return cmp.Compare(r.StoredMillis, millis) })
	if !b.version5 && i > 0 && (i == len(q.records) || millis-q.records[i-1].StoredMillis <= q.records[i].StoredMillis-millis) {
		i--
	}
	return q.min + int64(i)
}
