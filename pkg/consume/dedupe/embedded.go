package dedupe

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Embedded is a Store in one file, and takes a few megabytes of memory however many keys that
// holds. Processes that share the file share its marks, but only the users of one Embedded hold
// back a repeat while the first is still in a sink.
type Embedded struct {
	path string
	now  func() time.Time

	mu    sync.Mutex
	file  *keyFile
	holds map[Digest]hold
}

type hold struct {
	holder uint64
	until  int64
}

// NewEmbedded opens the file, and creates it and its folder, when it is first used.
func NewEmbedded(path string) *Embedded {
	return &Embedded{path: path, now: time.Now, holds: map[Digest]hold{}}
}

// use runs with the file open, locked and caught up with what other processes have written.
func (e *Embedded) use(run func(f *keyFile) error) (err error) {
	if e.file == nil {
		e.file, err = openKeyFile(e.path)
		if err != nil {
			return err
		}
	}
	if err = e.file.locked(func() error { return run(e.file) }); err != nil {
		_ = e.closeFile() // What is in memory may no longer match the file.
		return fmt.Errorf("%s: %w", e.path, err)
	}
	return nil
}

// Claim is that of Store.
func (e *Embedded) Claim(_ context.Context, claim Claim, keys []Digest) ([]bool, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.now().UnixMilli()
	marked := make([]bool, 0, len(keys))
	err := e.use(func(f *keyFile) error {
		for _, key := range keys {
			if e.holds[key].until > now {
				break
			}
			at, err := f.markedAt(key.short())
			if err != nil {
				return err
			}
			marked = append(marked, at > max(now-claim.TTL.Milliseconds(), 0))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, isMarked := range marked {
		if !isMarked {
			e.holds[keys[i]] = hold{claim.Holder, now + claim.Lease.Milliseconds()}
		}
	}
	return marked, nil
}

// MarkedAt is that of Store.
func (e *Embedded) MarkedAt(_ context.Context, terms Terms, keys []Digest) ([]int64, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	expired := e.now().Add(-terms.TTL).UnixMilli()
	times := make([]int64, len(keys))
	err := e.use(func(f *keyFile) error {
		for i, key := range keys {
			at, err := f.markedAt(key.short())
			if err != nil {
				return err
			}
			if at > expired {
				times[i] = at
			}
		}
		return nil
	})
	return times, err
}

// Settle is that of Store. The marks outlast the process at once. They are not synced: a power cut
// may lose the latest, which lets repeats through but drops nothing.
func (e *Embedded) Settle(_ context.Context, claim Claim, accepted, released []Digest) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, keys := range [][]Digest{accepted, released} {
		for _, key := range keys {
			if e.holds[key].holder == claim.Holder {
				delete(e.holds, key)
			}
		}
	}
	now := e.now().UnixMilli()
	return e.use(func(f *keyFile) error { return f.mark(accepted, now, now-claim.TTL.Milliseconds()) })
}

// Forget is that of Store.
func (e *Embedded) Forget(_ context.Context, terms Terms, since time.Time) (count int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	err = e.use(func(f *keyFile) (err error) {
		count, err = f.forget(since.UnixMilli(), e.now().Add(-terms.TTL).UnixMilli())
		return err
	})
	return count, err
}

// Close closes the file until the next use, so each of the sinks that share a store may call it.
func (e *Embedded) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.closeFile()
}

func (e *Embedded) closeFile() error {
	file := e.file
	e.file = nil
	if file == nil {
		return nil
	}
	return file.Close()
}
