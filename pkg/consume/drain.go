package consume

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

const (
	drainPoll = 5 * time.Millisecond
	// othersPoll is how often the broker is asked about queues that other members read.
	othersPoll = 250 * time.Millisecond
)

// drainGoal is where each queue ended at the start, for the queues that have not got there yet.
type drainGoal struct {
	mu   sync.Mutex
	ends map[cluster.Queue]int64
	// unread counts the topics whose ends are still to be learned.
	unread int
}

// awaitDrained returns nil once every queue has been handled up to where it ended at the start,
// by this member or another. The commit of this member's queues follows as it stops.
func (c *instance) awaitDrained(ctx context.Context, routes []cluster.Route) error {
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	goal := &drainGoal{ends: map[cluster.Queue]int64{}, unread: len(c.refresh)}
	for topic := range c.refresh {
		loops.Go(func() { c.learnEnds(ctx, goal, topic, routes) })
	}
	loops.Go(func() {
		for cluster.Sleep(ctx, othersPoll) == nil {
			c.troubles.persist(ctx, "the queues that this member does not read", func() error { return c.checkOthers(ctx, goal) })
		}
	})

	lastLeft, lastProgress := int64(-1), c.created
	for cluster.Sleep(ctx, drainPoll) == nil {
		trouble, troubled := c.troubles.oldest()
		if !troubled {
			trouble, troubled = c.scheduler.unreachableTarget()
		}
		left, done := c.remaining(goal, troubled)
		if done {
			return nil
		}
		if !troubled {
			continue
		}
		if left < lastLeft {
			lastProgress = time.Now()
		}
		lastLeft = left
		if min(time.Since(trouble.since), time.Since(lastProgress)) >= c.options.GiveUpAfter {
			return fmt.Errorf("%w: %w", ErrNotDrained, trouble.err)
		}
	}
	return fmt.Errorf("%w: it was stopped first", ErrNotDrained)
}

// unreachableTarget is the outage of a sink that forwards to a cluster, which a drain gives up on
// as it does on its own cluster. Any other sink is waited for.
func (s *scheduler) unreachableTarget() (trouble, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, fromCluster := errors.AsType[*cluster.Error](s.outage.err)
	return trouble{err: s.outage.err, since: s.outage.since}, fromCluster
}

func (c *instance) learnEnds(ctx context.Context, goal *drainGoal, topic string, routes []cluster.Route) {
	var route cluster.Route
	if i := slices.IndexFunc(routes, func(r cluster.Route) bool { return r.Topic == topic }); i >= 0 {
		route = routes[i]
	}
	for len(route.Queues()) == 0 && topic != c.retryTopic() {
		if cluster.Sleep(ctx, othersPoll) != nil {
			return
		}
		route = c.route(topic)
	}
	var brokers sync.WaitGroup
	for _, part := range route.Parts {
		queues := part.Queues(topic)
		queues = allocate(c.Tuning, topic, queues, []string{c.member.ClientID}, c.member.ClientID) // Not those of other machine rooms.
		brokers.Go(func() {
			broker := part.Broker
			c.troubles.persist(ctx, "reading "+topic+" on "+broker.Name, func() error {
				ends, err := cluster.Each(queues, func(queue cluster.Queue) (int64, error) { return c.member.MaxOffset(ctx, broker, queue) })
				if err != nil {
					broker = c.route(topic).Broker(broker.Name)
					return err
				}
				goal.mu.Lock()
				defer goal.mu.Unlock()
				for i, queue := range queues {
					if ends[i] > 0 {
						goal.ends[queue] = ends[i]
					}
				}
				return nil
			})
		})
	}
	brokers.Wait()
	goal.mu.Lock()
	defer goal.mu.Unlock()
	if ctx.Err() == nil {
		goal.unread--
	}
}

// remaining reports whether all of this member's queues are there. It is asked often, so it counts
// what they still have to go only if told to, and else stops at the first that is not.
func (c *instance) remaining(goal *drainGoal, count bool) (left int64, done bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	goal.mu.Lock()
	defer goal.mu.Unlock()
	done = goal.unread == 0 && c.assigned
	for topic := range c.Topics {
		_, started := c.routes[topic]
		done = done && started
	}
	for queue, end := range goal.ends {
		position := int64(-1)
		if owned := c.owned[queue]; owned != nil && !owned.revoked() && owned.lastPull.Load() > 0 {
			position = min(owned.position.Load(), owned.pulled.Load())
			if now := owned.end.Load(); now >= 0 {
				end = min(end, now) // A broker that has lost messages will never get to the old end.
			}
		}
		if left += max(end-position, 0); left > 0 && !count {
			break
		}
	}
	return left, done && left == 0
}

// checkOthers drops the queues that other members have committed to their ends. A queue whose
// broker has gone is not anybody's, and stays.
func (c *instance) checkOthers(ctx context.Context, goal *drainGoal) error {
	c.mu.Lock()
	goal.mu.Lock()
	ends := maps.Clone(goal.ends)
	maps.DeleteFunc(ends, func(queue cluster.Queue, _ int64) bool {
		_, started := c.routes[queue.Topic]
		return !started || c.owned[queue] != nil && !c.owned[queue].revoked()
	})
	goal.mu.Unlock()
	c.mu.Unlock()

	_, err := cluster.Each(slices.Collect(maps.Keys(ends)), func(queue cluster.Queue) (struct{}, error) {
		committed, err := c.member.ResumeOffset(ctx, c.brokerOf(queue), c.Group, queue)
		if err == nil && committed >= ends[queue] {
			goal.mu.Lock()
			defer goal.mu.Unlock()
			delete(goal.ends, queue)
		}
		return struct{}{}, err
	})
	return err
}
