package cluster

import "time"

const (
	// maxWindow is the most pulls that one queue has in flight.
	maxWindow = 128
	// queueingAllowance is how much longer than twice the best round trip a reply may take before
	// it counts as having waited behind our own pulls.
	queueingAllowance = time.Millisecond
	// bestTripExpiry is how long the best round trip stands while no reply comes near it. By then the
	// window has shrunk, so our own pulls are not the cause: the network's round trip has grown.
	bestTripExpiry = 5 * time.Second
)

// prefetch learns from a queue's replies how to pull ahead.
type prefetch struct {
	// window is the number of pulls to keep in flight: enough to cover the round trip, and no
	// more, as further ones would only wait in the broker ahead of other clients' requests.
	window int
	// growth is what a prompt reply adds to it: more at first, as each step takes a round trip.
	growth int
	// stride is how many offsets one reply covers, and so how far apart pulls start.
	stride int64
	// expected is the memory that one reply will take.
	expected Load
	bestTrip time.Duration
	// lastPrompt is when a reply last came without having waited.
	lastPrompt time.Time
}

// newPrefetch expects a broker's stock limits.
func newPrefetch() prefetch {
	return prefetch{window: 1, growth: 3, expected: Load{Messages: 32, Bytes: 256 << 10}}
}

func (p *prefetch) observeTrip(sent, ended time.Time) {
	trip := ended.Sub(sent)
	if trip < p.bestTrip || ended.Sub(p.lastPrompt) > bestTripExpiry {
		p.bestTrip = trip
	}
	if trip > 2*p.bestTrip+queueingAllowance {
		p.window = max(p.window-1, 1)
		p.growth = 1
	} else {
		p.window = min(p.window+p.growth, maxWindow)
		p.lastPrompt = ended
	}
}

// observeFullReply takes the offsets covered by a reply that was as full as the broker allows. The
// stride falls at once and rises slowly: an overlap wastes bytes, but a gap costs a round trip.
func (p *prefetch) observeFullReply(offsets int64) {
	if p.stride == 0 || offsets < p.stride {
		p.stride = offsets
	} else {
		p.stride += (offsets - p.stride + 7) / 8
	}
}

func (p *prefetch) backOff() {
	p.window = max(p.window/2, 1)
	p.growth = 1
}
