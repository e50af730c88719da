// Package sink holds the places that a consumer's messages can go to.
package sink

import (
	"context"
	"io"
	"sync"

	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// Format appends one message, without a line end.
type Format func(m *message.Message, dst []byte) []byte

// JSON is the format of every sink.
func JSON(m *message.Message, dst []byte) []byte { return m.AppendJSON(dst) }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// pieceSize is about how much of a batch is encoded at a time. It stays in the processor's cache,
// and keeps large batches from taking a second buffer's worth of memory.
const pieceSize = 128 << 10

// withLines lends use the lines of a batch, in one or more pieces of whole lines.
func withLines(batch []*message.Message, format Format, use func(lines []byte) error) error {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	for len(batch) > 0 {
		lines := (*buffer)[:0]
		for ; len(batch) > 0 && len(lines) < pieceSize; batch = batch[1:] {
			lines = append(format(batch[0], lines), '\n')
		}
		*buffer = lines
		if err := use(lines); err != nil {
			return err
		}
	}
	return nil
}

// Lines writes one line per message to a stream, such as standard output, that several consumers
// may share. Lines never interleave. Give its consumers consume.NoTimeout: a stream that is
// blocked then pauses them, and rejects nothing.
type Lines struct {
	format Format
	broken func(error)

	mu     sync.Mutex
	output io.Writer
	err    error
}

// NewLines calls broken once, when a write first fails. Nothing is written or accepted after
// that, as the stream may end in half a line.
func NewLines(output io.Writer, format Format, broken func(error)) *Lines {
	return &Lines{output: output, format: format, broken: broken}
}

// Deliver accepts a batch once all of it is written.
func (l *Lines) Deliver(_ context.Context, batch []*message.Message) error {
	return withLines(batch, l.format, func(lines []byte) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.err == nil {
			_, l.err = l.output.Write(lines)
			if l.err == nil {
				return nil
			}
			l.broken(l.err)
		}
		return consume.Unavailable(l.err)
	})
}

// Paused runs a function, such as a prompt, while nothing is written.
func (l *Lines) Paused(run func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return run()
}
