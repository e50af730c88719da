package consume

import (
	"context"
	"errors"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// bookmarkInterval spaces the writes to the state folder. A queue that is given up makes a last one.
const bookmarkInterval = 10 * time.Second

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

// recallLife lets the life go on that an earlier run on this machine has seen.
func (o *ownedQueue) recallLife(offset int64) {
	o.bookmark = o.consumer.member.Bookmark(o.consumer.Group, o.queue)
	o.life.Load().Recall(o.bookmark, offset)
}

// saveBookmark keeps the old one while the broker has an offset from a life that has ended.
func (o *ownedQueue) saveBookmark() {
	life, confirmed := o.life.Load(), o.confirmed.Load()
	bookmark := life.Bookmark(confirmed)
	if _, ended := life.Ended(); ended || confirmed > o.position.Load() || bookmark == o.bookmark {
		return
	}
	o.consumer.member.SaveBookmark(o.queue, bookmark)
	o.bookmark, o.bookmarkSaved = bookmark, time.Now()
}

// checkLife comes before a commit, since a slow sink can keep a queue from pulling for long.
func (o *ownedQueue) checkLife(ctx context.Context) error {
	life := o.life.Load()
	err := life.Check(ctx, o.broker())
	if _, ended := life.Ended(); ended {
		o.interruptReading()
	}
	// A queue that may no longer be read, as when it is closed for a move, still takes its commit.
	if cluster.IsRefused(err) && !errors.Is(err, cluster.ErrNoTopic) {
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
	c.logRewind(o.queue, resumption.Reason(), o.position.Load(), next)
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
