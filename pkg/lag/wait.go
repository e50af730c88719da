package lag

import (
	"cmp"
	"context"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
)

// ForWaiting returns the options for monitors that Wait will use. Their Limits are the goal. The
// limits in Settings are for alerts, and are dropped.
func (o Options) ForWaiting() Options {
	o.Waiting = true
	o.Settings.LagLimits = config.LagLimits{}
	o.Settings.Groups = nil
	return o
}

// WaitOptions say how to wait for a drain.
type WaitOptions struct {
	// StoredOnly is the Goal's.
	StoredOnly bool
	// Interval is the time between two looks at a cluster, and Timeout the longest wait.
	Interval, Timeout time.Duration
	// Progress, unless nil, is called after each look.
	Progress func(Drain)
}

// Drain is how far the clusters have come.
type Drain struct {
	// Looks lacks the clusters that have not answered yet.
	Looks Looks
	// Remainders has an entry for every cluster, by name.
	Remainders map[string]Remainder
}

// Drained reports whether every cluster has reached the goal.
func (d Drain) Drained() bool {
	for _, rest := range d.Remainders {
		if !rest.Drained() {
			return false
		}
	}
	return true
}

// Complete reports whether all that the goal depends on could be read.
func (d Drain) Complete() bool {
	for _, rest := range d.Remainders {
		if rest.Unread {
			return false
		}
	}
	return NewReport(d.Looks...).Complete
}

// SecondsLeft is the longest estimate among the groups that are draining, or 0 if there is none.
func (d Drain) SecondsLeft() float64 {
	longest := 0.0
	for _, look := range d.Looks {
		for _, g := range look.Groups {
			if g.TimeLeft != nil {
				longest = max(longest, *g.TimeLeft)
			}
		}
	}
	return longest
}

// Wait blocks until the latest look at every cluster is drained, or the timeout has passed, which
// is no error. The error is that of CheckMatched, or ctx's. Make the monitors with ForWaiting.
func (ms Monitors) Wait(ctx context.Context, options WaitOptions) (Drain, error) {
	waiting, stop := context.WithTimeout(ctx, options.Timeout)
	defer stop()
	drain := Drain{Remainders: map[string]Remainder{}}
	goals := map[string]*Goal{}
	for _, monitor := range ms {
		name := monitor.Config().Name
		goals[name] = &Goal{Limits: monitor.options.Limits, StoredOnly: options.StoredOnly, Chosen: len(monitor.options.Groups) > 0}
		drain.Remainders[name] = Remainder{Unknown: "it has not answered yet", Unread: true}
	}
	var unmatched error
	looks := ms.Follow(waiting, options.Interval, nil)
	for look := range looks {
		drain.Looks.Put(look)
		drain.Remainders[look.Name] = goals[look.Name].Remaining(look)
		if options.Progress != nil {
			options.Progress(drain)
		}
		unmatched = ms.CheckMatched(drain.Looks)
		if unmatched != nil || drain.Drained() {
			break
		}
	}
	stop()
	for range looks {
		continue // The channel closes once every monitor is free for the caller.
	}
	return drain, cmp.Or(unmatched, ctx.Err())
}
