package sqlsink

import (
	"cmp"

	"github.com/mqdual/mqdual/pkg/consume"
)

// Attach makes s the consumer's sink. Unless they are set, the batch is 256 and the concurrency,
// which is the number of connections, is 4.
func (s *Sink) Attach(consumer *consume.Consumer) {
	consumer.Sink = s
	consumer.Timeout = consume.NoTimeout // The sink limits its own calls.
	consumer.SinkKeepsNothing = false    // A driver may still read a message after a call that timed out.
	consumer.Batch = cmp.Or(consumer.Batch, 256)
	consumer.Concurrency = cmp.Or(consumer.Concurrency, 4)
}
