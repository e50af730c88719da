package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// maxRetryLooks bounds the looks at a broker on which retries keep becoming due.
const maxRetryLooks = 5

// newRetryTopic is a retry topic as a broker makes it by default.
var newRetryTopic = cluster.TopicConfig{ReadQueues: 1, WriteQueues: 1, Perm: 6}

// retryCount counts the group's retries on one broker, at the end of a drain.
type retryCount struct {
	*drain
	broker cluster.Broker
	// sentBack is how many this run has given the broker.
	sentBack          int64
	schedule, history *cluster.Schedule
}

// count includes the retries that are not due. With an error it is a lower bound.
// A retry that becomes due during a look is in both of its figures, so it looks again until none has.
func (r *retryCount) count(ctx context.Context) (int64, error) {
	dueBefore := int64(0)
	for looks := 1; ; looks++ {
		waiting, due, err := r.look(ctx)
		if err != nil || waiting == 0 || due == dueBefore || looks == maxRetryLooks {
			return waiting + due, err
		}
		dueBefore = due
	}
}

// look counts the waiting retries and the due ones. It may count one twice, and misses none.
func (r *retryCount) look(ctx context.Context) (waiting, due int64, _ error) {
	part, found := routeOf(r.lastRoutes, r.retryTopic()).Part(r.broker.Name)
	if !found && r.sentBack == 0 {
		return 0, 0, nil // A broker makes the retry topic before it takes the first message back.
	}
	if !found {
		part = cluster.RoutePart{Broker: r.broker, TopicConfig: newRetryTopic}
	}
	queues := part.Queues(r.retryTopic())
	var settings cluster.Settings
	var asking sync.WaitGroup
	// Without the settings, the count goes by the delay levels that the broker has used.
	asking.Go(func() { settings, _ = r.member.Settings(ctx, r.broker) })
	offsets, err := cluster.Each(queues, func(queue cluster.Queue) (int64, error) {
		return r.member.ResumeOffset(ctx, r.broker, r.Group, queue)
	})
	asking.Wait()
	if err != nil {
		return 0, 0, err
	}

	// The first delayed message that a broker gets does not show at once that it has any.
	if r.sentBack > 0 {
		err = r.member.AwaitDispatch(ctx, r.broker)
		if err != nil && !cluster.IsWithheld(err) {
			return 0, 0, err
		}
	}
	byGroup, waitingErr := r.schedule.WaitingRetries(ctx, r.broker, settings)
	waiting = byGroup[r.Group]
	ends, err := cluster.Each(queues, func(queue cluster.Queue) (int64, error) { return r.member.MaxOffset(ctx, r.broker, queue) })
	if err != nil {
		return waiting, 0, err
	}
	var arrived int64
	for i, queue := range queues {
		due += cluster.Range{Max: ends[i]}.Unread(offsets[i])
		arrived += ends[i]
		if !r.wasNew() {
			arrived -= r.firstEnds[queue]
		}
	}

	if cluster.IsWithheld(waitingErr) {
		waiting = max(waiting, r.sentBack-arrived)
		waitingErr = r.checkOnlyOwn(ctx, settings, waitingErr)
	}
	if waitingErr != nil {
		return waiting, due, fmt.Errorf("the retries that wait out their delay are unknown: %w", waitingErr)
	}
	return waiting, due, nil
}

// wasNew reports whether the broker was there at the start, and had no retry topic for the group.
func (r *retryCount) wasNew() bool {
	_, hadRetryTopic := routeOf(r.firstRoutes, r.retryTopic()).Part(r.broker.Name)
	wasThere := slices.ContainsFunc(mastersOf(r.firstRoutes), func(b cluster.Broker) bool { return b.Name == r.broker.Name })
	return wasThere && !hadRetryTopic
}

// checkOnlyOwn returns nil if no retry can wait but those that this run sent back, which it can
// count by itself. Otherwise it returns the refusal that hides the others.
func (r *retryCount) checkOnlyOwn(ctx context.Context, settings cluster.Settings, refusal error) error {
	if r.wasNew() && r.alone(ctx, r.broker) {
		return nil
	}
	ever, err := r.history.WaitingRetries(ctx, r.broker, settings)
	switch {
	case ever[r.Group] > r.sentBack:
		return refusal
	case errors.Is(err, cluster.ErrManyDelayed):
		return fmt.Errorf("%w; it need not read them all but for this: %s", err, refusal.Error())
	case cluster.IsWithheld(err):
		return refusal
	}
	return err
}
