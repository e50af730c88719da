package sim

import (
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

// divert stores a message that was sent to a retry topic as a dead letter or at its delay level, if
// it is either.
func (b *Broker) divert(r request, m message.Message) bool {
	group, isRetry := strings.CutPrefix(m.Topic, retryPrefix)
	level, _ := strconv.Atoi(m.Properties.Get("DELAY")) // Anything else is no delay.
	switch {
	case isRetry && r.number("j") > r.number("l"):
		m.Topic = deadLetterPrefix + group
		b.ensureTopic(m.Topic, 1)
		b.store(m, uint32(r.number("f")))
	case isRetry && level > 0:
		b.delay(m, uint32(r.number("f")), min(level, delayLevels))
	default:
		return false
	}
	return true
}

func (b *Broker) viewMessage(r request) *wire.Frame {
	stored := b.commitLog[r.number("offset")]
	if stored == nil {
		return refusal(wire.SystemError, "can not find message by the offset, %d", r.number("offset"))
	}
	return &wire.Frame{Body: stored.encode()}
}
