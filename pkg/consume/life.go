package consume

import (
	"context"
	"errors"

	"github.com/mqdual/mqdual/pkg/cluster"
)

func (c *instance) lifeOf(queue cluster.Queue) *cluster.Life {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lives[queue] == nil {
		c.lives[queue] = c.member.Life(queue)
	}
	return c.lives[queue]
}

// committable is the position, unless the queue no longer holds all that is before it.
func (o *ownedQueue) committable() int64 {
	// The life is read first, as renewLife changes it last.
	resumption, ended := o.life.Load().Ended()
	if ended {
		return min(o.position.Load(), resumption.Next)
	}
	return o.position.Load()
}

// checkLife comes before a commit, since a slow sink can keep a queue from pulling for long.
func (o *ownedQueue) checkLife(ctx context.Context) error {
	life := o.life.Load()
	err := life.Check(ctx, o.broker())
	if _, ended := life.Ended(); ended {
		o.interruptReading()
	}
	// A queue that may no longer be read, as when it is closed for a move, still takes its commit.
	failure, described := errors.AsType[*cluster.Error](err)
	if described && failure.Code != 0 && !errors.Is(err, cluster.ErrNoTopic) && !errors.Is(err, cluster.ErrBusy) {
		return nil
	}
	return err
}

// renewLife moves back to what is new in a queue whose life has ended. Nothing may be reading it.
func (o *ownedQueue) renewLife() {
	c := o.consumer
	ended := o.life.Load()
	resumption, over := ended.Ended()
	if !over {
		return
	}
	next := o.committable()
	c.log.Warn("the offset was reset, as the queue no longer holds what the group had read: "+resumption.Reason(),
		"queue", cluster.QueueName(o.queue), "offset", o.position.Load(), "resuming_at", next)
	o.pulled.Store(next)
	o.position.Store(next)
	life := c.member.Life(o.queue)
	o.life.Store(life)
	o.urgent.raise()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lives[o.queue] == ended {
		c.lives[o.queue] = life
	}
}
