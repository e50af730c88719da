package change

import (
	"fmt"
	"strings"
)

// Refusal is a guard's no. Nothing was written.
type Refusal struct {
	// Reason says what is wrong, and Next how to go on.
	Reason, Next string
	// Cause stands in for Next where the way on is one of the caller's own options. It is one of the
	// errors that the refusing package exports, for errors.Is and errors.As.
	Cause error
	// NothingToDo is set where a recorded step has no part that could be resumed or undone. That
	// does not stop the other steps of its entry.
	NothingToDo bool
}

func (r *Refusal) Error() string { return strings.TrimSuffix("refused: "+r.Reason+"\n"+r.Next, "\n") }

func (r *Refusal) Unwrap() error { return r.Cause }

// Refuse returns a Refusal with a formatted reason.
func Refuse(next, reason string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(reason, args...), Next: next}
}

// RefuseFor returns a Refusal with a cause and a formatted reason.
func RefuseFor(cause error, reason string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(reason, args...), Cause: cause}
}
