package lag

import (
	"context"
	"errors"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// countWaiting counts the retries that wait out their delay. It belongs after the offsets and before
// the queues' ends: a retry that becomes due meanwhile is then in one figure or both.
func (s *survey) countWaiting(ctx context.Context, schedule *cluster.Schedule) {
	s.onBrokers(func(b *brokerView) error {
		if !b.stale && len(s.look.Groups) > 0 {
			b.waiting, b.waitingErr = schedule.WaitingRetries(ctx, b.Broker, b.Settings)
			b.waitingCounted = b.waitingErr == nil
		}
		if cluster.IsSilence(b.waitingErr) {
			return b.waitingErr
		}
		return nil
	})
}

// totalRetries adds up a group's retries, due and waiting.
func (s *survey) totalRetries(g *Group, allListed bool) {
	var waiting int64
	counted := allListed
	for _, b := range s.brokers {
		waiting += b.waiting[g.Name]
		// A broker makes the retry topic before it takes the first message back.
		_, hasRetryTopic := b.Topics[cluster.RetryPrefix+g.Name]
		if !b.waitingCounted && (hasRetryTopic || b.stale) {
			counted = false
			s.reportUncounted(b)
		}
	}
	g.RetryAtLeast = waiting
	for q := range queuesOf(g.RetryTopics) {
		g.RetryAtLeast += known(q.Lag)
	}
	if !counted {
		return
	}
	g.RetryWaiting = &waiting
	if lagOfTopics(g.RetryTopics) != nil {
		g.RetryLag = new(g.RetryAtLeast)
	}
}

// reportUncounted says, once for each broker, why its waiting retries are unknown. A missing right
// and a mass of delayed messages last, and leave the lag whole, so they are only warnings.
func (s *survey) reportUncounted(b *brokerView) {
	if b.waitingErr == nil {
		return
	}
	text := "the retries that wait out their delay are unknown: " + b.waitingErr.Error()
	if errors.Is(b.waitingErr, cluster.ErrDenied) || errors.Is(b.waitingErr, cluster.ErrManyDelayed) {
		s.look.Warnings = append(s.look.Warnings, text)
	} else {
		s.fail("", text)
	}
	s.look.uncounted, b.waitingErr = text, nil
}

// lacksOnlyWaiting reports whether all is known of a group but its retries that wait out their delay.
func (g *Group) lacksOnlyWaiting() bool {
	stale := where(queuesOf(g.Topics), func(q *Queue) bool { return q.has(Stale) })
	return g.Lag != nil && g.RetryWaiting == nil && lagOfTopics(g.RetryTopics) != nil && stale == nil
}
