package lag

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/lag"
)

const defaultWaitTimeout = 10 * time.Minute

// runWait blocks until the latest look at every cluster is drained.
func (r *lagRun) runWait(ctx context.Context) error {
	timeout, started := cmp.Or(r.timeout, defaultWaitTimeout), time.Now()
	waiting, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	goals, rests := map[string]*lag.Goal{}, map[string]lag.Remainder{}
	for _, cluster := range r.clusters {
		goals[cluster.Name] = &lag.Goal{Limits: r.Limits, StoredOnly: r.until != "", Chosen: len(r.Groups) > 0}
		rests[cluster.Name] = lag.Remainder{Unknown: "it has not answered yet", Unread: true}
	}
	var latest latestLooks
	var mistake error
	drained := false
	// Looks may still come after stop; the loop takes them, so that every monitor is free at its end.
	for look := range r.follow(waiting) {
		if drained || mistake != nil {
			continue
		}
		latest.put(look)
		rests[look.Name] = goals[look.Name].Remaining(look)
		mistake = r.checkNames(latest)
		if drained = describeRemainders(rests) == ""; drained || mistake != nil {
			stop()
		}
		r.showProgress(fmt.Sprintf("%s: %s%s", lag.Span(time.Since(started).Round(time.Second).Seconds()), timeLeftOf(latest), describeRemainders(rests)))
	}
	r.showProgress("")
	if mistake != nil {
		return mistake
	}
	if ctx.Err() != nil {
		return errLagInterrupted
	}
	r.inquireAll(ctx, latest, drained)
	if err := r.writeReport(r.newLagTable(), r.withUnanswered(latest)); err != nil || drained {
		return err
	}
	code := base.ExitFound
	unread := slices.ContainsFunc(slices.Collect(maps.Values(rests)), func(rest lag.Remainder) bool { return rest.Unread })
	if unread || !lag.NewReport(latest...).Complete {
		code = base.ExitIncomplete
	}
	return fmt.Errorf("not drained after %s: %s%w", lag.Span(timeout.Seconds()), describeRemainders(rests), code)
}

func (r *lagRun) inquireAll(ctx context.Context, looks latestLooks, drained bool) {
	if drained && !r.queues {
		return
	}
	var asking sync.WaitGroup
	for i, cluster := range r.clusters {
		for _, look := range looks {
			if look.Name == cluster.Name {
				asking.Go(func() { r.inquire(ctx, i, look) })
			}
		}
	}
	asking.Wait()
}

// withUnanswered adds the clusters whose first look has not ended.
func (r *lagRun) withUnanswered(looks latestLooks) latestLooks {
	var all latestLooks
	for _, cluster := range r.clusters {
		all.put(lag.Unanswered(cluster.Name))
	}
	for _, look := range looks {
		all.put(look)
	}
	return all
}

// describeRemainders is "" when every cluster is drained.
func describeRemainders(rests map[string]lag.Remainder) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(rests)) {
		switch rest := rests[name]; {
		case rest.Unknown != "":
			parts = append(parts, name+" is unknown: "+rest.Unknown)
		case len(rest.Groups) == 1:
			parts = append(parts, fmt.Sprintf("%s has %s left in %s", name, words.Count(rest.Messages, "message"), rest.Groups[0]))
		case !rest.Drained():
			parts = append(parts, fmt.Sprintf("%s has %s left in %s", name, words.Count(rest.Messages, "message"), words.Count(len(rest.Groups), "group")))
		}
	}
	return strings.Join(parts, "; ")
}

// timeLeftOf is the longest estimate among the draining groups, as the start of a progress line.
func timeLeftOf(looks latestLooks) string {
	longest := 0.0
	for _, look := range looks {
		for _, g := range look.Groups {
			if g.TimeLeft != nil {
				longest = max(longest, *g.TimeLeft)
			}
		}
	}
	if longest == 0 {
		return ""
	}
	return "about " + lag.Span(longest) + " to go; "
}

// showProgress rewrites the last line of a terminal.
func (r *lagRun) showProgress(text string) {
	if width, ok := terminalWidth(r.Err); ok {
		fmt.Fprint(r.Err, "\r", ansi.EraseLineRight, ansi.Truncate(ui.Safe(text), width-1, "…"))
	}
}
