package sim

import (
	"strconv"
	"time"

	"github.com/mqdual/mqdual/pkg/message"
)

const (
	scheduleTopic = "SCHEDULE_TOPIC_XXXX"
	delayLevels   = 18
)

// Delay stores a message at a delay level, from 1. It reaches its Topic after Options.RetryDelay.
func (b *Broker) Delay(m message.Message, level int) {
	b.state.Lock()
	defer b.state.Unlock()
	b.delay(m, 0, level)
}

func (b *Broker) delay(m message.Message, sysFlag uint32, level int) {
	var properties message.Properties
	for name, value := range m.Properties.All() {
		if name != "DELAY" && name != "REAL_TOPIC" && name != "REAL_QID" {
			properties = properties.With(name, value)
		}
	}
	m.Properties = properties.With("DELAY", strconv.Itoa(level)).With("REAL_TOPIC", m.Topic).With("REAL_QID", strconv.Itoa(m.Queue))
	m.Topic = scheduleTopic
	m.Queue = level - 1
	b.store(m, sysFlag)
	time.AfterFunc(b.options.RetryDelay, func() { b.DeliverDelayed(level) })
}

// DeliverDelayed moves the first message that waits at a delay level, if any, to its real topic.
func (b *Broker) DeliverDelayed(level int) {
	b.state.Lock()
	defer b.state.Unlock()
	q := b.queue(queueKey{scheduleTopic, level - 1})
	offset := max(b.delivered[level], q.min)
	if offset >= q.max() {
		return
	}
	due := q.records[offset-q.min]
	m := due.Message
	m.Topic = m.Properties.Get("REAL_TOPIC")
	m.StoredMillis = 0
	m.Queue, _ = strconv.Atoi(m.Properties.Get("REAL_QID")) // delay wrote it.
	b.store(m, due.sysFlag)
	b.delivered[level] = offset + 1
}
