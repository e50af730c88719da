package consume

import (
	"cmp"
	"time"
)

// SinkDefaults are the settings that suit a sink, for a Consumer that leaves them open. A zero field
// leaves the Consumer's own default.
type SinkDefaults struct {
	Batch, Concurrency int
	Timeout            time.Duration
}

// DefaultsOf returns those of a sink that has the method Defaults() SinkDefaults. A sink that wraps
// another should have that method too, and return the other's.
func DefaultsOf(sink Sink) SinkDefaults {
	if tuned, ok := sink.(interface{ Defaults() SinkDefaults }); ok {
		return tuned.Defaults()
	}
	return SinkDefaults{}
}

// WithSinkDefaults fills in the sink's defaults, as a run does by itself.
func (c Consumer) WithSinkDefaults() Consumer {
	defaults := DefaultsOf(c.Sink)
	c.Batch = cmp.Or(c.Batch, defaults.Batch)
	c.Concurrency = cmp.Or(c.Concurrency, defaults.Concurrency)
	c.Timeout = cmp.Or(c.Timeout, defaults.Timeout)
	return c
}
