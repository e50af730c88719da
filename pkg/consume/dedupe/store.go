package dedupe

import (
	"context"
	"time"
)

// Digest stands for one key.
type Digest [16]byte

// Terms are how long a Store keeps things.
type Terms struct {
	// TTL is how long a key stays marked, and Lease how long a claim that is never settled holds.
	TTL, Lease time.Duration
}

// Claim is one caller's hold on some keys, from Store.Claim to Store.Settle.
type Claim struct {
	Terms
	// Holder tells this claim from every other, in any process.
	Holder uint64
}

// Store remembers the keys of one scope. It is used from many goroutines.
type Store interface {
	// Claim goes through distinct keys in order, and stops before one that another claim holds.
	// For each key up to there it says whether it is marked, and holds those that are not.
	Claim(ctx context.Context, claim Claim, keys []Digest) (marked []bool, err error)
	// MarkedAt says when each key was marked, in epoch milliseconds, or 0. It holds none.
	MarkedAt(ctx context.Context, terms Terms, keys []Digest) ([]int64, error)
	// Settle marks the accepted keys, and lets go of the released ones.
	Settle(ctx context.Context, claim Claim, accepted, released []Digest) error
	// Forget unmarks the keys that were marked at or after a time, and counts them.
	Forget(ctx context.Context, terms Terms, since time.Time) (int, error)
	Close() error
}
