package message

import (
	"strconv"
	"time"
)

// Names of the properties that mqdual adds to a copy that it sends.
const (
	// PropertyFirstStored is when a bridged message was stored before its first bridge, in epoch milliseconds.
	PropertyFirstStored = "MQDUAL_STORED_AT"
	// PropertyBridge is the consumer group of the last bridge that a message crossed.
	PropertyBridge = "MQDUAL_BRIDGE"
	// PropertyTrail marks the topics that a bridged message has been in, and its position in each.
	PropertyTrail = "MQDUAL_TRAIL"
	// PropertyRedriven names the dead letter that a message is a copy of.
	PropertyRedriven = "MQDUAL_REDRIVEN"
)

// FirstStoredAt is when the original of a bridged copy was stored, and StoredAt for any other
// message. Unlike StoredAt, it need not rise along a queue.
func (m *Message) FirstStoredAt() time.Time {
	if text := m.Properties.Get(PropertyFirstStored); text != "" {
		if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
			return time.UnixMilli(millis).UTC()
		}
	}
	return m.StoredAt()
}
