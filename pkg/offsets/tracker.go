package offsets

import (
	"cmp"
	"fmt"
	"time"
)

// sighting is one look at a queue: first at the broker, then at the members.
type sighting struct {
	at        time.Time
	committed int64
	// held is set where a member is reading the queue, and offset is then that member's own.
	held   bool
	offset int64
	// receipt is set where that member says that it has obeyed this reset.
	receipt bool
	// regrouped is set where the members are no longer those that were there at the write.
	regrouped bool
}

// tracker decides, from one sighting after another, whether a member really moved. The committed
// offset alone cannot tell: it may show the target before the member has heard of it, go back to the
// old offset while the member pauses, and be there again after a short replay.
type tracker struct {
	to int64
	// before is the member's own offset just before the write.
	before     int64
	serverSide bool
	// prompt is set for a member that obeys a broker's own reset at once and leaves no receipt.
	prompt bool
	// forgetful is set for a member that may not commit the target at the end of its pause, and then
	// goes on from its old offset. See repeatWrites.
	forgetful bool

	// moved is direct proof: a receipt, or an offset that only the reset explains.
	moved bool
	// released is set once the queue was seen dropped, which shows that a member that pauses got the
	// reset; for a forgetful one, once the write was then repeated. taken is set once the broker
	// accepted a commit again, which shows that somebody pulled it. Neither proves anything unless the
	// member stayed to act on it.
	released, taken, regrouped bool
	// steadySince is when the member and the broker began to agree on an offset from the target on.
	steadySince time.Time
	last        sighting
}

// see reports whether the queue is now verified.
func (t *tracker) see(s sighting) bool {
	t.last, t.regrouped = s, t.regrouped || s.regrouped
	t.released = t.released || !s.held && !t.forgetful
	t.taken = t.taken || t.serverSide && s.committed != t.to
	if s.held && s.offset >= t.to {
		// A member that ignored a notice to skip would get there too, by consuming.
		skipped := t.to > t.before && (t.serverSide && !t.forgetful || t.released)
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
	return t.moved || t.to < t.before && !t.regrouped && (t.released || t.taken && t.prompt)
}

// atRisk reports whether a forgetful member is in the pause in which it could lose the target.
// After an old sighting it may have gone on already.
func (t *tracker) atRisk(now time.Time) bool {
	return t.forgetful && !t.released && !t.moved && !t.last.held && now.Sub(t.last.at) < clientPause/2
}

// doubt says why the queue is not verified.
func (t *tracker) doubt() string {
	switch s := t.last; {
	case s.at.IsZero():
		return "it was written, but its broker or its member did not answer afterwards"
	case !s.held:
		return fmt.Sprintf("no member has taken the queue up again; the broker has offset %d", s.committed)
	case t.serverSide && !t.taken && !t.moved:
		return fmt.Sprintf("its member is still at %d and has not pulled since; the broker keeps the reset until it does", s.offset)
	case !t.arrived() && t.regrouped:
		return fmt.Sprintf("the members changed during the reset, and none was seen at the target; the queue is at %d", s.offset)
	case !t.arrived():
		return fmt.Sprintf("its member was not seen to move: it is at %d, and the broker has %d", s.offset, s.committed)
	case s.committed < t.to || s.committed > s.offset:
		return fmt.Sprintf("the offset was reverted: the broker has %d, and its member is at %d", s.committed, s.offset)
	}
	return "its member has moved, but was not watched through a whole commit interval"
}
