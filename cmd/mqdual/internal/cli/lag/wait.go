package lag

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/lag"
)

const defaultWaitTimeout = 10 * time.Minute

// runWait blocks until every cluster is drained, and then reports.
func (s *session) runWait(ctx context.Context) error {
	timeout := cmp.Or(s.Timeout, defaultWaitTimeout)
	started := time.Now()
	drain, err := s.monitors.Wait(ctx, lag.WaitOptions{
		StoredOnly: s.Until != "", Interval: s.interval, Timeout: timeout,
		Progress: func(drain lag.Drain) { s.showProgress(describeProgress(drain, time.Since(started))) },
	})
	s.showProgress("")
	if ctx.Err() != nil {
		return base.ErrInterrupted
	}
	if err != nil {
		return err
	}
	if !drain.Drained() || s.Queues {
		s.monitors.Inquire(ctx, drain.Looks, s.inquire)
	}
	err = s.writeReport(s.newTable(), drain.Looks.WithUnanswered(s.clusters))
	if err != nil || drain.Drained() {
		return err
	}
	code := base.ExitFound
	if !drain.Complete() {
		code = base.ExitIncomplete
	}
	return fmt.Errorf("not drained after %s: %s%w", lag.Duration(timeout.Seconds()), describeRemainders(drain.Remainders), code)
}

func describeProgress(drain lag.Drain, waited time.Duration) string {
	text := lag.Duration(waited.Round(time.Second).Seconds()) + ": "
	if left := drain.SecondsLeft(); left > 0 {
		text += "about " + lag.Duration(left) + " to go; "
	}
	return text + describeRemainders(drain.Remainders)
}

// describeRemainders is "" when every cluster is drained.
func describeRemainders(rests map[string]lag.Remainder) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(rests)) {
		rest := rests[name]
		left := name + " has " + words.Count(rest.Messages, "message") + " left in "
		switch {
		case rest.NeedsTopics:
			parts = append(parts, name+" is unknown: "+rest.Unknown+"; name them with -t")
		case rest.Unknown != "":
			parts = append(parts, name+" is unknown: "+rest.Unknown)
		case len(rest.Groups) == 1:
			parts = append(parts, left+rest.Groups[0])
		case !rest.Drained():
			parts = append(parts, left+words.Count(len(rest.Groups), "group"))
		}
	}
	return strings.Join(parts, "; ")
}

// showProgress rewrites the last line of a terminal.
func (s *session) showProgress(text string) {
	if width, ok := ui.Width(s.Err); ok {
		fmt.Fprint(s.Err, "\r", ansi.EraseLineRight, ansi.Truncate(ui.Safe(text), width-1, "…"))
	}
}
