package consume

import (
	"fmt"
	"maps"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// rejectedMessages is what a drain must know of the rejections in this process.
type rejectedMessages struct {
	// sentBack counts, by broker, those that it has taken back for a retry.
	sentBack map[string]int64
	// held are the offsets, by queue, of those that are retried here. They belong to one ledger.
	held map[cluster.Queue]heldOffsets
	// refusal is set from when a broker does not take a message back until a held one is released.
	refusal trouble
}

type heldOffsets struct {
	ledger  *ledger
	offsets map[int64]bool
}

func (r *rejectedMessages) countSentBack(broker string) {
	if r.sentBack == nil {
		r.sentBack = map[string]int64{}
	}
	r.sentBack[broker]++
}

// hold takes the error of the send-back, which is nil where none was tried.
func (r *rejectedMessages) hold(l *ledger, e *entry, refusal error) {
	if refusal != nil {
		if r.refusal.err == nil {
			r.refusal.since = time.Now()
		}
		r.refusal.err = refusal
	}
	if r.held == nil {
		r.held = map[cluster.Queue]heldOffsets{}
	}
	if r.held[l.queue].ledger != l {
		r.held[l.queue] = heldOffsets{l, map[int64]bool{}}
	}
	r.held[l.queue].offsets[e.message.Offset] = true
}

func (r *rejectedMessages) release(l *ledger, e *entry) {
	if offsets := r.held[l.queue].offsets; offsets[e.message.Offset] {
		delete(offsets, e.message.Offset)
		r.refusal = trouble{}
	}
}

// triedUpTo is the first offset that is neither finished nor held.
func (h heldOffsets) triedUpTo() int64 {
	for element := h.ledger.chunks.Front(); element != nil; element = element.Next() {
		c := element.Value.(*chunk)
		for _, e := range c.entries[c.first:] {
			if !e.done && !h.offsets[e.message.Offset] {
				return e.message.Offset
			}
		}
	}
	return h.ledger.next
}

// refusedSendBack is the trouble of a broker that does not take rejected messages back, as a read-only
// one does not. Their queues' positions then stand still, so tried says how far those have got.
// It is nil without such a trouble.
func (s *scheduler) refusedSendBack() (refusal trouble, tried map[cluster.Queue]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	refusal = s.rejected.refusal
	if refusal.err == nil {
		return trouble{}, nil
	}
	tried = map[cluster.Queue]int64{}
	for queue, h := range s.rejected.held {
		if h.ledger.state != ended && len(h.offsets) > 0 {
			tried[queue] = h.triedUpTo()
		}
	}
	if len(tried) == 0 {
		return trouble{}, nil
	}
	refusal.err = fmt.Errorf("a rejected message holds up others, as its broker does not take it back: %w", refusal.err)
	return refusal, tried
}

// rejections says how many messages each broker took back for a retry, which are retried here, and
// how many are dead.
func (s *scheduler) rejections() (sentBack map[string]int64, held map[cluster.Queue][]int64, dead int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held = map[cluster.Queue][]int64{}
	for queue, h := range s.rejected.held {
		for offset := range h.offsets {
			held[queue] = append(held[queue], offset)
		}
	}
	return maps.Clone(s.rejected.sentBack), held, int64(s.counts.DeadLetters)
}
