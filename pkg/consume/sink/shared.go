package sink

import "github.com/mqdual/mqdual/pkg/message"

// UniqueKey is the same for every delivery and retry of a message, and differs between distinct
// messages, which their ids do not always do.
func UniqueKey(m *message.Message) string { return m.Cluster + ":" + m.OriginID() }
