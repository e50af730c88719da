package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
)

// Memory holds one frame. It is left to the garbage collector, unless it is recycled.
type Memory []byte

// leastRecycled is the smallest frame that takes memory from the pool. Smaller ones are cheap to allocate.
const leastRecycled = 4 << 10

var recycled sync.Pool

// Recycle lets a later frame of any connection overwrite the memory.
func (m Memory) Recycle() {
	if len(m) >= leastRecycled {
		recycled.Put(&m)
	}
}

// reuse returns recycled memory that is not much larger than needed, or nil.
func reuse(size int) Memory {
	if size < leastRecycled {
		return nil
	}
	if m, found := recycled.Get().(*Memory); found && size <= cap(*m) && cap(*m) <= size+size/4 {
		return (*m)[:size]
	}
	return nil
}

func readMemory(r *bufio.Reader, size int) (Memory, error) {
	memory := reuse(size)
	if memory == nil && size <= r.Size()/2 {
		// Cloning from the reader's buffer spares clearing the new memory first.
		data, err := r.Peek(size)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		_, _ = r.Discard(len(data)) // They were peeked.
		return bytes.Clone(data), err
	}
	if memory == nil {
		memory = make(Memory, size)
	}
	_, err := io.ReadFull(r, memory)
	return memory, err
}
