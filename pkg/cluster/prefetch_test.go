package cluster

import (
	"testing"
	"time"
)

// pullFor plays a line with a round trip, to a broker that takes a millisecond for each pull.
func (p *prefetch) pullFor(now time.Time, duration, roundTrip time.Duration) time.Time {
	for end := now.Add(duration); now.Before(end); {
		trip := max(roundTrip, time.Duration(p.window)*time.Millisecond)
		now = now.Add(trip / time.Duration(p.window))
		p.observeTrip(now.Add(-trip), now)
	}
	return now
}

func TestTheWindowGrowsWithTheRoundTripAndNotByItself(t *testing.T) {
	p, now := newPrefetch(), time.Unix(0, 0)
	for _, millis := range []int{1, 1, 20, 20, 50} {
		now = p.pullFor(now, time.Minute, time.Duration(millis)*time.Millisecond)
		if p.window < millis || p.window > 2*millis+2 {
			t.Errorf("after a minute at %d ms, %d pulls are in flight", millis, p.window)
		}
	}
}
