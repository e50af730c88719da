package consume

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

const (
	// rebalanceInterval covers for a broker's notice that was lost.
	rebalanceInterval = 10 * time.Second
	// handoverPause lets a queue's previous owner commit before its offset is read. Ordered
	// consumers need none: they wait for the lock.
	handoverPause = 150 * time.Millisecond
)

var errNotListed = errors.New("the broker does not list this member")

// rebalanceUntilDone joins the brokers, and keeps this member's share of the queues running.
func (c *instance) rebalanceUntilDone(ctx, background context.Context, loops *sync.WaitGroup) {
	tries := c.troubles.attempts("listing the members")
	defer tries.stop()
	for ctx.Err() == nil {
		if joined := c.updateLinks(background, loops); len(joined) > 0 {
			ids, err := c.memberIDs(ctx, joined, c.member.ClientID)
			if err != nil {
				tries.retry(ctx, err)
				continue
			}
			c.assign(ctx, ids)
			c.markBegun()
		}
		tries.succeed()
		select {
		case <-ctx.Done():
		case <-c.rebalance:
		case <-time.After(rebalanceInterval):
		}
	}
}

// assign starts the queues that are now this member's, and revokes those that are not.
func (c *instance) assign(ctx context.Context, ids []string) {
	c.mu.Lock()
	share, total := map[cluster.Queue]bool{}, 0
	for topic, route := range c.routes {
		queues := route.Queues()
		for _, queue := range allocate(c.Tuning, c.member.FullName(topic), queues, ids, c.member.ClientID) {
			share[queue] = true
		}
		for _, queue := range queues {
			if !share[queue] {
				delete(c.lives, queue) // Its new owner looks after it.
			}
		}
		if topic != c.retryTopic() {
			total += len(queues)
		}
	}

	changed, mine := !c.assigned, 0
	for queue, owned := range c.owned {
		if !share[queue] && !owned.revoked() {
			owned.revoke()
			changed = changed || queue.Topic != c.retryTopic()
		}
	}
	for queue := range share {
		previous := c.owned[queue]
		starts := previous == nil || previous.revoked()
		if starts && ctx.Err() == nil {
			c.owned[queue] = c.own(ctx, queue, previous, len(ids) > 1 && !c.ordered())
		}
		if queue.Topic != c.retryTopic() {
			changed, mine = changed || starts, mine+1
		}
	}
	maps.DeleteFunc(c.owned, func(_ cluster.Queue, owned *ownedQueue) bool {
		return ctx.Err() == nil && closed(owned.done) && owned.idle()
	})
	c.assigned = true
	c.mu.Unlock()
	if changed {
		c.log.Info("queues assigned", "mine", mine, "of", total, "members", len(ids))
	}
}

func (c *instance) ownedQueues() []*ownedQueue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.owned))
}
