package consume

import (
	"maps"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// rejectedMessages is what a drain must know of the rejections in this process.
type rejectedMessages struct {
	// sentBack counts, by broker, those that it has taken back for a retry.
	sentBack map[string]int64
	// held are the offsets, by queue, of those that are retried here. They belong to one ledger.
	held map[cluster.Queue]heldOffsets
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

func (r *rejectedMessages) hold(l *ledger, e *entry) {
	if r.held == nil {
		r.held = map[cluster.Queue]heldOffsets{}
	}
	if r.held[l.queue].ledger != l {
		r.held[l.queue] = heldOffsets{l, map[int64]bool{}}
	}
	r.held[l.queue].offsets[e.message.Offset] = true
}

func (r *rejectedMessages) release(l *ledger, e *entry) {
	delete(r.held[l.queue].offsets, e.message.Offset)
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
