package sink

import (
	"cmp"

	"github.com/mqdual/mqdual/pkg/consume"
)

// Attach makes f the consumer's sink. Unless they are set, the batch is 512 and the concurrency 8,
// so that many lines share each sync.
func (f *File) Attach(consumer *consume.Consumer) { attach(consumer, f, 512, 8) }

// Attach makes h the consumer's sink. Unless it is set, the batch is 1: an endpoint that expects
// one message would drop the other lines.
func (h *HTTP) Attach(consumer *consume.Consumer) { attach(consumer, h, 1, 0) }

// Attach makes e the consumer's sink. Unless they are set, the batch is 64 and the concurrency,
// which is the number of processes, is 4.
func (e *Exec) Attach(consumer *consume.Consumer) { attach(consumer, e, 64, 4) }

// Attach makes l the consumer's sink. Unless it is set, the concurrency is 1: a stream takes one
// write at a time, and each queue then prints in order.
func (l *Lines) Attach(consumer *consume.Consumer) { attach(consumer, l, 0, 1) }

// attach leaves a batch or concurrency of 0 to the consumer's own default.
func attach(consumer *consume.Consumer, sink consume.Sink, batch, concurrency int) {
	consumer.Sink = sink
	consumer.Timeout = consume.NoTimeout // These sinks limit their own calls, or must not be cut short.
	consumer.SinkKeepsNothing = true
	consumer.Batch = cmp.Or(consumer.Batch, batch)
	consumer.Concurrency = cmp.Or(consumer.Concurrency, concurrency)
}
