//go:build linux

package chaos

import (
	"fmt"
	"sync"
)

// keysPerQueue is the number of keys that take turns in each queue.
const keysPerQueue = 16

// queueID names a queue of the run's topic.
type queueID struct {
	cluster, broker string
	number          int
}

// A message is its queue and its serial number there, which also gives its key.
type serial = int

// confirmedBatch is a run of serials that a broker has confirmed storing from an offset on.
type confirmedBatch struct {
	first  serial
	count  int
	offset int64
}

// fate is what a sink has done with a message.
type fate uint8

const (
	unseen fate = iota
	// handedBack is a rejection that the broker's retry topic takes over.
	handedBack
	accepted
)

// progress is one consumer's record of one queue.
type progress struct {
	fates []fate
	// checked counts the confirmed batches that lie wholly below a commit that has been checked.
	checked int
}

// tally is one consumer's record.
type tally struct {
	ordered              bool
	queues               map[queueID]*progress
	distinct, duplicates int
}

type checker struct {
	mu         sync.Mutex
	confirmed  map[queueID][]confirmedBatch
	sent       int
	consumers  map[string]*tally
	violations []string
}

func newChecker() *checker {
	return &checker{confirmed: map[queueID][]confirmedBatch{}, consumers: map[string]*tally{}}
}

func (c *checker) watch(consumer string, ordered bool) {
	c.consumers[consumer] = &tally{ordered: ordered, queues: map[queueID]*progress{}}
}

func (c *checker) confirm(queue queueID, batch confirmedBatch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed[queue], c.sent = append(c.confirmed[queue], batch), c.sent+batch.count
}

func (t *tally) progressTo(queue queueID, last serial) *progress {
	if t.queues[queue] == nil {
		t.queues[queue] = &progress{}
	}
	p := t.queues[queue]
	p.fates = append(p.fates, make([]fate, max(last+1-len(p.fates), 0))...)
	return p
}

// record notes what a sink has done with a message.
func (c *checker) record(consumer string, queue queueID, n serial, outcome fate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.consumers[consumer]
	fates := t.progressTo(queue, n).fates
	if outcome == accepted && fates[n] == accepted {
		t.duplicates++
	} else if outcome == accepted {
		t.distinct++
	}
	if before := n - keysPerQueue; t.ordered && before >= 0 && fates[before] != accepted {
		c.violate("order: %s got message %d of %v before %d of the same key", consumer, n, queue, before)
	}
	fates[n] = max(fates[n], outcome)
}

// checkCommit holds a committed offset against what the sink had taken by the time it was read.
func (c *checker) checkCommit(consumer string, queue queueID, committed int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.consumers[consumer]
	for p := t.progressTo(queue, 0); p.checked < len(c.confirmed[queue]); p.checked++ {
		batch := c.confirmed[queue][p.checked]
		t.progressTo(queue, batch.first+batch.count)
		for i := range batch.count {
			if batch.offset+int64(i) >= committed {
				return
			}
			if p.fates[batch.first+i] == unseen {
				c.violate("early commit: %s is at %d on %v, past the unhandled offset %d", consumer, committed, queue, batch.offset+int64(i))
				return
			}
		}
	}
}

// missing counts the confirmed messages that a consumer's sink has not accepted.
func (c *checker) missing(consumer string) (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for queue, batches := range c.confirmed {
		last := batches[len(batches)-1]
		end := last.first + last.count
		for _, outcome := range c.consumers[consumer].progressTo(queue, end).fates[:end] {
			if outcome != accepted {
				count++
			}
		}
	}
	return count
}

func (c *checker) violate(format string, args ...any) {
	if len(c.violations) < 20 {
		c.violations = append(c.violations, fmt.Sprintf(format, args...))
	}
}

func (c *checker) verdict() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append([]string{}, c.violations...)
}
