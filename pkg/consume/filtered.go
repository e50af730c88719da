package consume

import "context"

// passFiltered moves the position of a queue that stands still up to the message that it waits for,
// so that lag and reset name that message. The broker's index vouches for the offsets passed.
func (o *ownedQueue) passFiltered(ctx context.Context) {
	c := o.consumer
	l := o.ledger.Load()
	if l == nil || !l.filtered {
		return
	}
	var position, claimed int64
	c.scheduler.update(func() {
		position = l.position()
		claimed = l.firstUnfinished()
	})
	if position == claimed {
		return
	}
	match, err := c.member.NextMatch(ctx, o.broker(), o.queue, c.member.Subscriptions[o.queue.Topic], position, claimed)
	if err != nil {
		return // The position stays where it is safe.
	}
	c.scheduler.update(func() {
		if l.state != ended {
			l.unmatchedUntil = match
			l.advanced(l.position())
		}
	})
}
