package wire

import (
	"cmp"
	"time"
)

const (
	// leastBulk bulk requests keep a nearby server busy, and each bulkStep of round trip takes one
	// more. Further ones would wait there ahead of other clients', and their replies here in memory.
	leastBulk = 24
	bulkStep  = time.Millisecond / 16
	// bestTripLife lets the limit follow a line, or a server's disk, that has become slower. The round
	// trip is then measured anew with leastBulk out, or our own queue at the server would count as line.
	bestTripLife = 10 * time.Second
)

// bulkLine is a connection's bulk requests. The connection's lock guards it.
type bulkLine struct {
	waiting []Frame
	out     int
	// bestTrip is that of the requests sent from since on, or 0 before their first reply.
	bestTrip time.Duration
	since    time.Time
}

// StartBulk is Start for a request that is answered at once, with much. Only enough of those to
// fill the line are sent at a time, and the rest wait their turn, which counts towards the timeout.
func (c *Conn) StartBulk(request Frame, timeout time.Duration) *Call {
	c.credentials.sign(&request)
	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.register(&request, timeout)
	if c.err == nil {
		c.bulk.waiting = append(c.bulk.waiting, request)
		c.sendBulk(call.Sent)
	}
	return call
}

func (c *Conn) sendBulk(now time.Time) {
	b := &c.bulk
	if now.Sub(b.since) > bestTripLife {
		b.bestTrip, b.since = 0, now
	}
	for ; len(b.waiting) > 0 && b.out < leastBulk+int(b.bestTrip/bulkStep); b.waiting = b.waiting[1:] {
		if call := c.pending[b.waiting[0].Opaque]; call != nil { // Else it has timed out.
			call.bulkSent = now
			b.out++
			c.enqueue(&b.waiting[0])
		}
		b.waiting[0] = Frame{} // Its Limiter may lead to the reply, which must not outlive its use.
	}
}

// endBulk passes on the turn of a call that was answered or has timed out, if it had one.
func (c *Conn) endBulk(call *Call, answered bool) {
	if call.bulkSent.IsZero() {
		return
	}
	b, now := &c.bulk, time.Now()
	if trip := now.Sub(call.bulkSent); answered && !call.bulkSent.Before(b.since) {
		b.bestTrip = min(cmp.Or(b.bestTrip, trip), trip)
	}
	b.out--
	c.sendBulk(now)
}
