package sim

import (
	"fmt"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// SetOffset stores a group's offset, and creates the group.
func (b *Broker) SetOffset(group, topic string, queueID int, offset int64) {
	b.state.Lock()
	defer b.state.Unlock()
	b.findGroup(group)
	b.offsets[groupQueue{group, queueKey{topic, queueID}}] = offset
}

func (b *Broker) queryOffset(r request) *wire.Frame {
	key := r.groupQueue()
	if target, pending := b.resets[key]; pending {
		return offsetReply(target)
	}
	if offset, stored := b.offsets[key]; stored && offset >= 0 {
		return offsetReply(offset)
	}
	// Brokers invent 0 for a queue that has lost no message yet.
	if q := b.queue(key.queueKey); q.min == 0 && (!b.version5 || q.max() > 0 && r.text("setZeroIfNotFound") != "false") {
		return offsetReply(0)
	}
	return refusal(wire.NotFound, "Not found, maybe this group consumer boot first")
}

// checkNames is the check that 5.x makes before it changes an offset.
func (b *Broker) checkNames(group, topic string) *wire.Frame {
	if _, exists := b.groups[group]; !exists {
		return noGroup(group)
	}
	if _, exists := b.topics[topic]; !exists {
		return noTopic(topic)
	}
	return nil
}

func (b *Broker) updateOffset(r request) *wire.Frame {
	key := r.groupQueue()
	if refused := b.checkNames(key.group, key.topic); refused != nil && b.version5 {
		return refused
	}
	if _, pending := b.resets[key]; pending {
		return &wire.Frame{Remark: "Offset has been previously reset"}
	}
	b.offsets[key] = r.number("commitOffset")
	return &wire.Frame{}
}

func (b *Broker) allOffsets() *wire.Frame {
	byName := map[string][]string{}
	for key, offset := range b.offsets {
		name := key.topic + "@" + key.group
		byName[name] = append(byName[name], fmt.Sprintf("%d:%d", key.id, offset))
	}
	var entries []string
	for name, offsets := range byName {
		entries = append(entries, fmt.Sprintf("%s:{%s}", wire.Marshal(name), strings.Join(offsets, ",")))
	}
	return replyWith("offsetTable", []byte("{"+strings.Join(entries, ",")+"}"))
}

func (b *Broker) reset(r request) *wire.Frame {
	if b.version5 {
		return b.resetHere(r)
	}
	return b.resetThroughMembers(r)
}

func (b *Broker) resetTarget(key queueKey, r request) int64 {
	if r.number("timestamp") < 0 {
		return b.queue(key).max()
	}
	return b.search(key, r.number("timestamp"))
}

// resetHere stores the offsets, and leaves a marker for the next pull.
func (b *Broker) resetHere(r request) *wire.Frame {
	group, topic := r.text("group"), r.text("topic")
	if refused := b.checkNames(group, topic); refused != nil {
		return refused
	}
	oneQueue := r.text("queueId") != "" && r.number("queueId") >= 0
	table := wire.QueueMap[int64]{}
	for id := range b.topics[topic].ReadQueues {
		key := queueKey{topic, id}
		if oneQueue && key != r.queue() {
			continue
		}
		target := b.resetTarget(key, r)
		if oneQueue && r.text("offset") != "" && r.number("offset") != -1 {
			target = r.number("offset")
		}
		if q := b.queue(key); target < q.min || target > q.max()+1 {
			return refusal(wire.SystemError, "Target offset %d not in consume queue range [%d-%d]", target, q.min, q.max())
		}
		table[b.named(key)] = target
		b.resets[groupQueue{group, key}] = target
		b.offsets[groupQueue{group, key}] = target
	}
	return replyWith("offsetTable", table.Dialect())
}

// resetThroughMembers stores nothing: it only tells the members.
func (b *Broker) resetThroughMembers(r request) *wire.Frame {
	group, topic := r.text("group"), r.text("topic")
	if _, exists := b.topics[topic]; !exists {
		return refusal(wire.SystemError, "[reset-offset] reset offset failed, no topic in this broker. topic=%s", topic)
	}
	table := wire.QueueMap[int64]{}
	for id := range b.topics[topic].WriteQueues {
		key := queueKey{topic, id}
		current, stored := b.offsets[groupQueue{group, key}]
		if !stored {
			return refusal(wire.SystemError, "THe consumer group <%s> not exist", group)
		}
		target := b.resetTarget(key, r)
		if r.text("isForce") != "true" {
			target = min(target, current)
		}
		table[b.named(key)] = target
	}
	if b.online[group] == nil {
		return refusal(wire.NotOnline, "Consumer not online, so can not reset offset, Group: %s", group)
	}
	reply := replyWith("offsetTable", table.Dialect())
	b.notify(group, wire.Frame{Code: wire.ResetNotice, Fields: r.Fields, Body: reply.Body})
	return reply
}
