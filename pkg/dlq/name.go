package dlq

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/pkg/message"
)

// name is how a copy refers to its dead letter on the same broker, in MQDUAL_REDRIVEN. Version 2 is
// BROKER:2:QUEUE:OFFSET:STORED. Version 1 is BROKER:POSITION, with a commit log offset, which tiered
// storage rewrites; it is only read.
type name struct {
	version, queue       int
	offset, storedMillis int64
}

func nameOf(m *message.Message) name { return name{2, m.Queue, m.Offset, m.StoredMillis} }

func version1NameOf(m *message.Message) name { return name{version: 1, offset: m.CommitLogOffset} }

func (n name) mark(broker string) string {
	if n.version == 1 {
		return fmt.Sprintf("%s:%d", broker, n.offset)
	}
	return fmt.Sprintf("%s:2:%d:%d:%d", broker, n.queue, n.offset, n.storedMillis)
}

// before reports whether the letter was stored before another of its queue.
func (n name) before(m *message.Message) bool {
	if n.version == 1 {
		return n.offset < m.CommitLogOffset
	}
	return n.queue == m.Queue && (n.offset < m.Offset || n.storedMillis < m.StoredMillis)
}

// letterOf names the dead letter on the same broker that a message is a copy of.
func letterOf(m *message.Message) (n name, isCopy bool) {
	text, here := strings.CutPrefix(m.Properties.Get(message.PropertyRedriven), m.Broker+":")
	if !here {
		return n, false
	}
	if position, err := strconv.ParseInt(text, 10, 64); err == nil {
		return name{version: 1, offset: position}, true
	}
	n.version = 2
	_, err := fmt.Sscanf(text, "2:%d:%d:%d", &n.queue, &n.offset, &n.storedMillis)
	return n, err == nil
}

// bounced names the letter whose copy the broker put straight back among the dead letters. A copy
// that a consumer got and rejected has used an attempt, and is a new letter.
func bounced(m *message.Message) (n name, did bool) {
	n, isCopy := letterOf(m)
	return n, isCopy && m.Attempt == 1
}
