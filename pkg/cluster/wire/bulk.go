package wire

import (
	"cmp"
	"time"
)

const (
	// minBulkInFlight requests keep a nearby server busy. A distant one gets one more for each
	// roundTripPerRequest of the round trip. Any more would only queue at the server, ahead of other
	// clients' requests, and their replies would take memory here.
	minBulkInFlight     = 24
	roundTripPerRequest = time.Millisecond / 16
	// roundTripExpiry is how long a measured round trip counts, as the network or the server's disk may
	// become slower. It is then measured again with only minBulkInFlight requests out, so that it does
	// not include time spent behind our own requests.
	roundTripExpiry = 10 * time.Second
)

// bulkWindow limits a connection's bulk requests in flight. The connection's lock guards it.
type bulkWindow struct {
	waiting  []Frame
	inFlight int
	// fastestRoundTrip is the shortest among the requests sent at or after since. It is 0 until one is answered.
	fastestRoundTrip time.Duration
	since            time.Time
}

func (b *bulkWindow) limit() int {
	return minBulkInFlight + int(b.fastestRoundTrip/roundTripPerRequest)
}

// StartBulk is Start for a request that the server answers at once with a large reply, such as a pull
// of a backlog. A limited number are in flight. The others wait, which counts towards their timeout.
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
	if now.Sub(b.since) > roundTripExpiry {
		b.fastestRoundTrip = 0
		b.since = now
	}
	for ; len(b.waiting) > 0 && b.inFlight < b.limit(); b.waiting = b.waiting[1:] {
		if call := c.pending[b.waiting[0].Opaque]; call != nil { // Else it has timed out.
			call.bulkSent = now
			b.inFlight++
			c.enqueue(&b.waiting[0])
		}
		b.waiting[0] = Frame{} // Its Limiter may point to the reply, which would then stay in memory.
	}
}

// endBulk lets the next request go once a bulk request was answered or has timed out.
func (c *Conn) endBulk(call *Call, answered bool) {
	if call.bulkSent.IsZero() {
		return
	}
	b := &c.bulk
	now := time.Now()
	if trip := now.Sub(call.bulkSent); answered && !call.bulkSent.Before(b.since) {
		b.fastestRoundTrip = min(cmp.Or(b.fastestRoundTrip, trip), trip)
	}
	b.inFlight--
	c.sendBulk(now)
}
