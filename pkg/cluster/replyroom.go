package cluster

import (
	"sync/atomic"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// replyRoom is the part of a Buffer that one pull has taken for its reply. A reply that turns out
// far larger takes more as it arrives. If there is none, the connection drops its body, and the
// stream pulls it again once there is room.
type replyRoom struct {
	stream *Stream
	// expected was taken before the pull was sent. Only the stream's goroutine uses it.
	expected Load
	// usual is the size up to which a reply needs no more.
	usual int64
	// extra is the bytes that the reply took as it arrived, or givenUp.
	extra atomic.Int64
}

const givenUp = -1

// Keep implements wire.Limiter. The connection's goroutine calls it.
func (r *replyRoom) Keep(size int) int {
	if r.extra.Load() == givenUp {
		return 0
	}
	if int64(size) <= r.usual {
		return size
	}
	buffer := r.stream.Buffer
	own := &r.stream.usage
	extra := Load{Bytes: int64(size)}
	if !buffer.try(own, claim{expected: extra, arriving: true}) {
		return wire.HeadSize
	}
	if !r.extra.CompareAndSwap(0, extra.Bytes) {
		buffer.adjust(own, extra.negative(), Load{})
		return 0
	}
	return size
}

// giveUp returns all that was taken, for the caller to use or free. No reply is kept after it.
func (r *replyRoom) giveUp() Load {
	taken := r.expected.plus(Load{Bytes: max(r.extra.Swap(givenUp), 0)})
	r.expected = Load{}
	return taken
}
