package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// RejectedError ends a consumer that ran with UntilDrained and read everything, while some of it
// was rejected and has not been accepted since.
type RejectedError struct {
	// Retrying are the group's messages that will come again, whichever run or member rejected them.
	Retrying int64
	// Dead are those that have become dead letters during this run.
	Dead int64
}

func (e *RejectedError) Error() string {
	var steps []string
	if e.Retrying > 0 {
		steps = append(steps, "run again to take the retries once they are due")
	}
	if e.Dead > 0 {
		steps = append(steps, "see the dead letters with mqdual dlq list")
	}
	return fmt.Sprintf("not all was handled: %s rejected, %d still retrying and %d dead; %s",
		words.Count(e.Retrying+e.Dead, "message"), e.Retrying, e.Dead, strings.Join(steps, ", and "))
}

// leftovers are what one broker still holds of the group's rejected messages.
type leftovers struct {
	retrying int64
	// newDead counts the dead letters since the drain began, and oldDead the earlier ones, expired or not.
	newDead, oldDead int64
}

// result is a drain's error, given those of await and of the last commits.
func (d *drain) result(ctx context.Context, awaitErr, commitErr error) error {
	if awaitErr != nil || commitErr != nil {
		return errors.Join(awaitErr, commitErr)
	}
	return d.judge(ctx)
}

// judge is the result of a drain that has reached its ends, once its member has stopped and committed.
func (d *drain) judge(ctx context.Context) error {
	schedule, deadline := d.member.Schedule(), time.Now().Add(d.options.GiveUpAfter)
	takenBack, held, dead := d.scheduler.rejections()
	byBroker, err := cluster.Gather(mastersOf(d.lastRoutes), func(broker cluster.Broker) (leftovers, error) {
		for failures := 0; ; failures++ {
			left, err := d.leftoversOn(ctx, schedule, broker, takenBack)
			if err == nil || lasting(err) || time.Now().After(deadline) {
				return left, err
			}
			if cluster.Sleep(ctx, backoff(failures, 20*time.Millisecond, 250*time.Millisecond)) != nil {
				return left, errStoppedFirst
			}
		}
	})
	rejected := &RejectedError{Retrying: d.countHeld(ctx, held)}
	var oldDead int64
	for _, left := range byBroker {
		rejected.Retrying += left.retrying
		rejected.Dead += left.newDead
		oldDead += left.oldDead
	}
	rejected.Dead = max(rejected.Dead, dead)
	if oldDead > dead {
		d.log.Warn("the group had dead letters before this run, which it does not count; mqdual dlq list shows those that are left")
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrNotDrained, err)
	}
	if rejected.Retrying+rejected.Dead > 0 {
		return errors.Join(err, rejected)
	}
	return err
}

// countHeld counts the messages that were being retried in place, and that no member has got past since.
func (d *drain) countHeld(ctx context.Context, held map[cluster.Queue][]int64) (count int64) {
	for queue, offsets := range held {
		committed, err := d.member.ResumeOffset(ctx, d.brokerOf(queue), d.Group, queue)
		for _, offset := range offsets {
			if err != nil || offset >= committed {
				count++
			}
		}
	}
	return count
}

// lasting reports whether asking again is of no use.
func lasting(err error) bool {
	_, stranded := errors.AsType[*strandedError](err)
	return stranded || errors.Is(err, cluster.ErrDenied) || errors.Is(err, cluster.ErrUnsupported)
}

// leftoversOn follows a rejected message's way, so that none that moves meanwhile is missed: the
// group's offsets, the delay, the retry queues, the dead letters. takenBack says that this run has
// sent some message back.
func (d *drain) leftoversOn(ctx context.Context, schedule *cluster.Schedule, broker cluster.Broker, takenBack bool) (left leftovers, _ error) {
	var strandedErr error
	var checking sync.WaitGroup
	defer checking.Wait()
	var retryPart *cluster.RoutePart
	var routes []cluster.Route
	for _, route := range d.lastRoutes {
		i := slices.IndexFunc(route.Parts, func(part cluster.RoutePart) bool { return part.Broker.Name == broker.Name })
		if i >= 0 && route.Topic == d.retryTopic() {
			retryPart = &route.Parts[i]
		} else if i >= 0 {
			routes = append(routes, cluster.Route{Topic: route.Topic, Parts: route.Parts[i : i+1]})
		}
	}
	checking.Go(func() {
		_, strandedErr = cluster.Each(routes, func(route cluster.Route) (struct{}, error) {
			return struct{}{}, d.checkStranded(ctx, route.Topic, route.Parts[0])
		})
	})

	retrying, retriesErr := d.countRetries(ctx, schedule, broker, retryPart, takenBack)
	left.retrying = retrying
	deadErr := d.countDead(ctx, broker, &left)
	// An account may not see dead letters. This run's own count then serves, unless another member
	// may have given up on a message that this run sent back.
	if refused(deadErr) && !(takenBack && d.readByOthers(retryPart)) {
		deadErr = nil
	}
	checking.Wait()
	return left, cmp.Or(strandedErr, retriesErr, deadErr)
}

// readByOthers reports whether some retry queue of a broker was not this member's at the end.
func (d *drain) readByOthers(retryPart *cluster.RoutePart) bool {
	if retryPart == nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(retryPart.Queues(d.retryTopic()), func(queue cluster.Queue) bool { return d.owned[queue] == nil })
}

// refused reports whether a server has answered a request with an error that will not pass.
func refused(err error) bool {
	failure, ok := errors.AsType[*cluster.Error](err)
	return ok && failure.Code != 0 && !errors.Is(err, cluster.ErrBusy)
}

// countRetries counts the group's retries on a broker, due or not. part is its share of the retry
// topic, or nil where the name servers show none.
func (d *drain) countRetries(ctx context.Context, schedule *cluster.Schedule, broker cluster.Broker, part *cluster.RoutePart, takenBack bool) (int64, error) {
	if part == nil && !takenBack {
		return 0, nil // A broker makes the retry topic before it takes the first message back.
	}
	topic, read := d.retryTopic(), *cmp.Or(part, &cluster.RoutePart{Broker: broker, TopicConfig: newRetryTopic})
	queues := read.Queues(topic)
	var settings cluster.Settings
	var asking sync.WaitGroup
	// Without the settings, the count goes by the delay levels that the broker has used.
	asking.Go(func() { settings, _ = d.member.Settings(ctx, broker) })
	offsets, err := cluster.Each(queues, func(queue cluster.Queue) (int64, error) { return d.member.ResumeOffset(ctx, broker, d.Group, queue) })
	asking.Wait()
	if err != nil {
		return 0, err
	}

	waiting, err := schedule.WaitingRetries(ctx, broker, settings)
	count := waiting[d.Group]
	if err != nil {
		return count, fmt.Errorf("the retries that wait out their delay are unknown: %w", err)
	}

	var strandedErr error
	asking.Go(func() { strandedErr = d.checkStranded(ctx, topic, read) })
	ends, err := cluster.Each(queues, func(queue cluster.Queue) (int64, error) { return d.member.MaxOffset(ctx, broker, queue) })
	asking.Wait()
	if err != nil {
		return count, err
	}
	for i := range queues {
		count += unreadUpTo(ends[i], offsets[i])
	}
	return count, strandedErr
}

// newRetryTopic is a retry topic as a broker makes it by default.
var newRetryTopic = cluster.TopicConfig{ReadQueues: 1, WriteQueues: 1, Perm: 6}

// unreadUpTo counts the offsets before a queue's end that a group may not have read. An offset beyond
// the end is from before the queue was made anew.
func unreadUpTo(end, committed int64) int64 {
	if committed < 0 || committed > end {
		return end
	}
	return end - committed
}

func (d *drain) deadLetterEnd(ctx context.Context, broker cluster.Broker) (int64, error) {
	return d.member.MaxOffset(ctx, broker, cluster.Queue{Topic: cluster.DeadLetterPrefix + d.Group, BrokerName: broker.Name})
}

// countDead goes by the dead-letter queue, which also has what other members gave up on.
func (d *drain) countDead(ctx context.Context, broker cluster.Broker, left *leftovers) error {
	end, err := d.deadLetterEnd(ctx, broker)
	if err != nil {
		return fmt.Errorf("the dead letters are unknown: %w", err)
	}
	before, known := d.deadAtStart[broker.Name]
	if !known {
		before = end // It may be too late to tell new from old, and this run's own count serves.
	}
	left.oldDead, left.newDead = before, max(end-before, 0)
	return nil
}

// strandedError is messages that the group has not read, in queues that no member can pull.
type strandedError struct {
	topic  string
	part   cluster.RoutePart
	count  int64
	queues int
}

func (e *strandedError) Error() string {
	where := fmt.Sprintf("%s on broker %s has %s", e.topic, e.part.Broker.Name, words.Count(e.count, "unread message"))
	if !e.part.Readable() {
		return fmt.Sprintf("%s, and its perm is %d, which forbids reading; set it to 6 with mqadmin updateTopicPerm", where, e.part.Perm)
	}
	return fmt.Sprintf("%s beyond its %s; raise readQueueNums to %d", where, words.Count(e.part.ReadQueues, "read queue"), e.queues)
}

// checkStranded fails with a *strandedError if a broker has such messages of a topic.
func (d *drain) checkStranded(ctx context.Context, topic string, part cluster.RoutePart) error {
	ends, err := d.member.EndsBeyond(ctx, part.Broker, topic, len(part.Queues(topic)))
	if err != nil {
		return err
	}
	stranded := &strandedError{topic: topic, part: part}
	for queue, end := range ends {
		committed, err := d.member.ResumeOffset(ctx, part.Broker, d.Group, queue)
		if err != nil {
			return err
		}
		unread := unreadUpTo(end, committed)
		// For an account that may not ask for the queue's start, expired messages count too.
		if held, err := d.member.Range(ctx, part.Broker, queue); err == nil {
			unread = min(unread, held.Max-held.Min)
		}
		if unread > 0 {
			stranded.count += unread
			stranded.queues = max(stranded.queues, queue.QueueId+1)
		}
	}
	if stranded.count > 0 {
		return stranded
	}
	return nil
}
