package change

import (
	"fmt"
	"strings"

	"github.com/mqdual/mqdual/internal/words"
)

const (
	// UnattendedReplay is the most that a plan replays when nobody reads its preview or sets a limit.
	UnattendedReplay = 100_000
	// MaxSteps and MaxParts bound a plan's size, so that its entry stays within MaxFileMiB.
	MaxSteps = 5_000
	MaxParts = 100_000
)

// Limits bound what a plan may do, in all of its steps together.
type Limits struct {
	AllowSkip bool
	// MaxReplay and MaxSkip are nil where they were not given.
	MaxReplay, MaxSkip *int64
	// ZoneChosen is set where the time zone is more than the machine's own.
	ZoneChosen bool
}

// check refuses a plan that passes the limits, and names all that it would need. unattended says
// that nobody reads the preview.
func (l Limits) check(plan *Entry, unattended bool) error {
	var reasons, flags []string
	need := func(flag, reason string, args ...any) {
		flags = append(flags, flag)
		reasons = append(reasons, fmt.Sprintf(reason, args...))
	}
	replay, skip := plan.Totals()
	if first := plan.Steps[0].Outline(); unattended && first.ZonelessTime && !l.ZoneChosen {
		need("--tz ZONE", "the time names no zone, and this machine takes it as %s", first.Action)
	}
	if unattended && skip > 0 && !l.AllowSkip {
		who := "the group"
		if len(plan.Steps) > 1 {
			who = "their groups"
		}
		need("--allow-skip", "this skips %s, which %s will never get", words.Count(skip, "message"), who)
	}
	if l.MaxSkip != nil && skip > *l.MaxSkip {
		need(fmt.Sprintf("--max-skip %d", skip), "this skips %s, and --max-skip is %d", words.Count(skip, "message"), *l.MaxSkip)
	}
	flag := fmt.Sprintf("--max-replay %d", replay)
	if l.MaxReplay != nil && replay > *l.MaxReplay {
		need(flag, "this replays %s, and --max-replay is %d", words.Count(replay, "message"), *l.MaxReplay)
	}
	if l.MaxReplay == nil && unattended && replay > UnattendedReplay {
		need(flag, "this replays %s, and --confirm alone allows %s", words.Count(replay, "message"), words.Count(UnattendedReplay, "message"))
	}
	if len(reasons) == 0 {
		return nil
	}
	return Refuse("If that is what you mean, run it with "+strings.Join(flags, " ")+".", "%s", strings.Join(reasons, "; "))
}

// checkSize refuses a plan whose entry might not be read again.
func checkSize(count, most int, noun string) error {
	if count <= most {
		return nil
	}
	return Refuse("Select fewer at a time.", "this would change %s, and one plan holds up to %s",
		words.Count(count, noun), words.Count(most, noun))
}
