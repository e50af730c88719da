package offsets

import (
	"cmp"
	"fmt"
	"time"
)

// observation is one look at a queue: first at the broker, then at the members.
type observation struct {
	at        time.Time
	committed int64
	// held is set where a member is reading the queue, and offset is then that member's own.
	held   bool
	offset int64
	// receipt is set where that member says that it has obeyed this reset.
	receipt bool
	// membersChanged is set where the members are no longer those that were there at the write.
	membersChanged bool
}

// tracker decides, from one observation after another, whether a member really moved. The committed
// offset alone cannot tell: it may show the target before the member has heard of it, go back to the
// old offset while the member pauses, and be there again after a short replay.
type tracker struct {
	to int64
	// before is the member's own offset just before the write.
	before     int64
	serverSide bool
	// movesAtOnce is set for a member that obeys a broker's own reset at once and leaves no receipt.
	movesAtOnce bool
	// losesTarget is set for a member that may not commit the target at the end of its pause, and then
	// goes on from its old offset. See repeatWrites.
	losesTarget bool

	// moved is direct proof: a receipt, or an offset that only the reset explains.
	moved bool
	// released is set once the queue was seen dropped, which shows that a member that pauses got the
	// reset; with losesTarget, once the write was then repeated. taken is set once the broker
	// accepted a commit again, which shows that somebody pulled it. Neither proves anything unless the
	// member stayed to act on it.
	released, taken, membersChanged bool
	// steadySince is when the member and the broker began to agree on an offset from the target on.
	steadySince time.Time
	last        observation
}

// observe reports whether the queue is now verified.
func (t *tracker) observe(s observation) bool {
	t.last = s
	t.membersChanged = t.membersChanged || s.membersChanged
	t.released = t.released || !s.held && !t.losesTarget
	t.taken = t.taken || t.serverSide && s.committed != t.to
	if s.held && s.offset >= t.to {
		// A member that ignored a notice to skip would get there too, by consuming.
		skipped := t.to > t.before && (t.serverSide && !t.losesTarget || t.released)
		t.moved = t.moved || s.receipt || s.offset < t.before || t.to == t.before || skipped
	}
	if !t.arrived() || !s.held || s.committed < t.to || s.committed > s.offset {
		t.steadySince = time.Time{}
		return false
	}
	t.steadySince = cmp.Or(t.steadySince, s.at)
	return s.at.Sub(t.steadySince) >= commitCycle
}

func (t *tracker) arrived() bool {
	return t.moved || t.to < t.before && !t.membersChanged && (t.released || t.taken && t.movesAtOnce)
}

// atRisk reports whether a member with losesTarget is in the pause in which it could lose the target.
// After an old observation it may have gone on already.
func (t *tracker) atRisk(now time.Time) bool {
	return t.losesTarget && !t.released && !t.moved && !t.last.held && now.Sub(t.last.at) < clientPause/2
}

// unverifiedReason says why the queue is not verified.
func (t *tracker) unverifiedReason() string {
	switch s := t.last; {
	case s.at.IsZero():
		return "it was written, but its broker or its member did not answer afterwards"
	case !s.held:
		return fmt.Sprintf("no member has taken the queue up again; the broker has offset %d", s.committed)
	case t.serverSide && !t.taken && !t.moved:
		return fmt.Sprintf("its member is still at %d and has not pulled since; the broker keeps the reset until it does", s.offset)
	case !t.arrived() && t.membersChanged:
		return fmt.Sprintf("the members changed during the reset, and none was seen at the target; the queue is at %d", s.offset)
	case !t.arrived():
		return fmt.Sprintf("its member was not seen to move: it is at %d, and the broker has %d", s.offset, s.committed)
	case s.committed < t.to || s.committed > s.offset:
		return fmt.Sprintf("the offset was reverted: the broker has %d, and its member is at %d", s.committed, s.offset)
	}
	return "its member has moved, but was not watched through a whole commit interval"
}
