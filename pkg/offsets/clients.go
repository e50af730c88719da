package offsets

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Java client works through its notices one after the other, for all of its groups, and pauses for
// each. A notice that waits takes one of the few threads on which the client also answers the watch.
// So a client gets the next group's notices only once it is done with those before.

// clientLocks has a lock for each client id.
type clientLocks struct {
	locks memo[string, *semaphore.Weighted]
}

func (c *clientLocks) of(clientID string) *semaphore.Weighted {
	lock, _ := c.locks.get(clientID, func() (*semaphore.Weighted, error) { return semaphore.NewWeighted(1), nil })
	return lock
}

// javaClients are the ids of the members that take the group's notices only in turn with other groups'.
func (r *Record) javaClients() (ids []string) {
	for _, member := range r.Members {
		if member.Language == "JAVA" && r.notices > 0 {
			ids = append(ids, member.ClientID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// clientTime is how long the group's notices occupy a Java client.
func (r *Record) clientTime() time.Duration {
	return time.Duration(r.notices)*clientPause + watchInterval
}

// longestWait is about how long the last of some groups waits for a client that it shares with others.
func longestWait(records []*Record) (longest time.Duration) {
	busy := map[[2]string]time.Duration{}
	for _, r := range records {
		for _, id := range r.javaClients() {
			client := [2]string{r.Cluster, id}
			longest = max(longest, busy[client])
			busy[client] += r.clientTime()
		}
	}
	return longest
}

// Wait returns once no other group's notice occupies the group's Java members.
func (p *groupReset) Wait(ctx context.Context) (waited bool, err error) {
	// All groups lock in one order, so that none waits for another that waits for it.
	for _, id := range p.Snapshot().(*Record).javaClients() {
		lock := p.site.clients.of(id)
		if !lock.TryAcquire(1) {
			waited = true
			if err := lock.Acquire(ctx, 1); err != nil {
				return true, err
			}
		}
		p.lockedClients = append(p.lockedClients, lock)
	}
	return waited, nil
}

// unlockClients frees the group's Java members after a time.
func (p *groupReset) unlockClients(after time.Duration) {
	for _, lock := range p.lockedClients {
		time.AfterFunc(after, func() { lock.Release(1) })
	}
}
