package sim

import (
	"cmp"
	"encoding/binary"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

func (b *Broker) send(r request) *wire.Frame {
	name := r.text("b")
	if group, isRetry := strings.CutPrefix(name, retryPrefix); isRetry {
		if _, exists := b.findGroup(group); !exists {
			return noGroup(group)
		}
		b.ensureTopic(name, 1)
	}
	if _, exists := b.topics[name]; !exists {
		return noTopic(name)
	}
	messages := []message.Message{{Flag: int32(r.number("h")), Body: r.Body, Properties: message.Properties(r.text("i"))}}
	if r.text("m") == "true" {
		messages = splitBatch(r.Body)
	}
	if messages == nil || b.version5 && len(r.Body) == 0 {
		return refusal(wire.SystemError, "the message body is empty or malformed")
	}
	var ids []string
	first := b.queue(queueKey{name, int(r.number("e"))}).max()
	for _, m := range messages {
		m.Topic = name
		m.Queue = int(r.number("e"))
		m.BornMillis = r.number("g")
		m.Attempt = int(r.number("j")) + 1
		if b.divert(r, m) {
			continue
		}
		ids = append(ids, b.store(m, uint32(r.number("f"))).OffsetID())
	}
	return &wire.Frame{Fields: wire.Fields{
		wire.Text("msgId", strings.Join(ids, ",")), wire.Text("queueId", r.text("e")), wire.Number("queueOffset", first),
	}}
}

// splitBatch returns nil for a malformed batch.
func splitBatch(data []byte) (messages []message.Message) {
	const bodyStart, fixedSize = 20, 22
	for be := binary.BigEndian; len(data) > 0; {
		if len(data) < fixedSize {
			return nil
		}
		size, bodySize := int64(be.Uint32(data)), int64(be.Uint32(data[16:]))
		if size > int64(len(data)) || fixedSize+bodySize > size {
			return nil
		}
		messages = append(messages, message.Message{
			Flag: int32(be.Uint32(data[12:])), Body: data[bodyStart : bodyStart+bodySize],
			Properties: message.Properties(data[fixedSize+bodySize : size]),
		})
		data = data[size:]
	}
	return messages
}

func (b *Broker) sendBack(r request) *wire.Frame {
	group, exists := b.findGroup(r.text("group"))
	if !exists {
		return noGroup(r.text("group"))
	}
	if group.RetryQueues <= 0 {
		return &wire.Frame{} // A real broker, too, confirms this and drops the message.
	}
	b.ensureTopic(retryPrefix+group.Name, group.RetryQueues)
	rejected := b.commitLog[r.number("offset")]
	if rejected == nil {
		return refusal(wire.SystemError, "look message by offset failed, %d", r.number("offset"))
	}

	m := message.Message{
		Topic: retryPrefix + group.Name, Attempt: rejected.Attempt + 1, Properties: rejected.Properties,
		Body: rejected.Body, BornMillis: rejected.BornMillis, Flag: rejected.Flag,
	}
	setOnce := func(name, value string) {
		if m.Properties.Get(name) == "" {
			m.Properties = m.Properties.With(name, value)
		}
	}
	setOnce(message.PropertyRetryTopic, rejected.Topic)
	setOnce(message.PropertyOriginID, rejected.OffsetID())
	if int64(rejected.Attempt) > r.number("maxReconsumeTimes") || r.number("delayLevel") < 0 {
		m.Topic = deadLetterPrefix + group.Name
		b.ensureTopic(m.Topic, 1)
		b.store(m, rejected.sysFlag)
	} else {
		level := cmp.Or(int(r.number("delayLevel")), 2+rejected.Attempt)
		b.delay(m, rejected.sysFlag, min(level, delayLevels))
	}
	return &wire.Frame{}
}
