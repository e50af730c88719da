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

// lockClients waits until no other group's notice occupies the group's Java members. Call unlock once
// the notices are sent, whatever the error: it frees the clients when their pauses are over.
func (p *groupReset) lockClients(ctx context.Context) (unlock func(), err error) {
	var ids []string
	for _, member := range p.Members {
		if member.Language == "JAVA" && len(p.notices) > 0 {
			ids = append(ids, member.ClientID)
		}
	}
	// All groups lock in one order, so that none waits for another that waits for it.
	slices.Sort(ids)
	var held []*semaphore.Weighted
	unlock = func() {
		for _, lock := range held {
			time.AfterFunc(time.Duration(len(p.notices))*clientPause+watchInterval, func() { lock.Release(1) })
		}
	}
	waited := false
	for _, id := range slices.Compact(ids) {
		lock := p.site.clients.of(id)
		if !lock.TryAcquire(1) {
			waited = true
			if err := lock.Acquire(ctx, 1); err != nil {
				return unlock, err
			}
		}
		held = append(held, lock)
	}
	if !waited {
		return unlock, nil
	}
	// The watch goes by where the members stood just before the notice.
	if err := p.look(ctx); err != nil {
		return unlock, err
	}
	return unlock, p.checkMembers()
}
