package consume

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// gatherSeconds is the longest that a limit holds a message back to fill its batch.
const gatherSeconds = 0.01

// limits are a consumer's rate limits. A nil limiter is no limit.
type limits struct {
	all          *rate.Limiter
	topics, tags map[string]*rate.Limiter
}

func newLimits(tuning config.Tuning) limits {
	limiters := func(rates map[string]float64) map[string]*rate.Limiter {
		named := map[string]*rate.Limiter{}
		for name, perSecond := range rates {
			named[name] = newLimiter(perSecond)
		}
		return named
	}
	return limits{newLimiter(tuning.Rate), limiters(tuning.TopicRates), limiters(tuning.TagRates)}
}

// newLimiter allows a burst of a tenth of a second's messages.
func newLimiter(perSecond float64) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(perSecond/10)+1)
}

// limitedTag is the message's tag if that has a limit, or else "".
func (l limits) limitedTag(m *message.Message) string {
	if len(l.tags) == 0 || l.tags[m.Tag()] == nil {
		return ""
	}
	return m.Tag()
}

// take counts a message against all its limits, or against none and says how long to wait.
func (l limits) take(m *message.Message, now time.Time, batch int) (wait time.Duration) {
	if l.all == nil && len(l.topics)+len(l.tags) == 0 {
		return 0
	}
	limiters := [...]*rate.Limiter{l.all, l.topics[m.Topic], l.tags[l.limitedTag(m)]}
	for _, limiter := range limiters {
		if limiter != nil && limiter.TokensAt(now) < 1 {
			seconds := (1 - limiter.TokensAt(now)) / float64(limiter.Limit())
			// Waiting for a whole batch spares the sink calls; waiting longer would hit the broker in bursts.
			seconds = max(seconds, min(float64(batch)/float64(limiter.Limit()), gatherSeconds))
			wait = max(wait, time.Duration(seconds*float64(time.Second)), time.Millisecond)
		}
	}
	for _, limiter := range limiters {
		if limiter != nil && wait == 0 {
			limiter.AllowN(now, 1)
		}
	}
	return wait
}
