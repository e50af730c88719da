package change

import (
	"fmt"
	"strings"

	"github.com/mqdual/mqdual/internal/words"
)

const (
	// UnattendedReplay is the most that a plan replays when nobody reads its preview or sets a limit.
	UnattendedReplay = 100_000
	// MaxSteps bounds a plan's size, so that its entry stays within MaxFileMiB.
	MaxSteps = 5_000
	// MaxParts does the same for the parts of all steps together.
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
	var reasons []string
	var needed Limits
	because := func(reason string, args ...any) { reasons = append(reasons, fmt.Sprintf(reason, args...)) }
	replay, skip := plan.Totals()
	if first := plan.Steps[0].Outline(); unattended && first.ZonelessTime && !l.ZoneChosen {
		needed.ZoneChosen = true
		because("the time names no zone, and this machine takes it as %s", first.Action)
	}
	if unattended && skip > 0 && !l.AllowSkip {
		who := "the group"
		if len(plan.Steps) > 1 {
			who = "their groups"
		}
		needed.AllowSkip = true
		because("this skips %s, which %s will never get", words.Count(skip, "message"), who)
	}
	if l.MaxSkip != nil && skip > *l.MaxSkip {
		needed.MaxSkip = &skip
		because("this skips %s, and the limit is %d", words.Count(skip, "message"), *l.MaxSkip)
	}
	if l.MaxReplay != nil && replay > *l.MaxReplay {
		needed.MaxReplay = &replay
		because("this replays %s, and the limit is %d", words.Count(replay, "message"), *l.MaxReplay)
	}
	if l.MaxReplay == nil && unattended && replay > UnattendedReplay {
		needed.MaxReplay = &replay
		because("this replays %s, and confirming in advance allows %s", words.Count(replay, "message"), words.Count(UnattendedReplay, "message"))
	}
	if len(reasons) == 0 {
		return nil
	}
	return RefuseFor(&LimitError{Needed: needed}, "%s", strings.Join(reasons, "; "))
}

// checkSize refuses a plan whose entry might not be read again.
func checkSize(count, most int, noun string) error {
	if count <= most {
		return nil
	}
	return Refuse("Select fewer at a time.", "this would change %s, and one plan holds up to %s",
		words.Count(count, noun), words.Count(most, noun))
}
