package change

import "fmt"

// Refusal is a guard's no. Nothing was written.
type Refusal struct {
	// Reason says what is wrong, and Next how to go on.
	Reason, Next string
	// NothingToDo is set where a recorded step has no part that could be resumed or undone. That
	// does not stop the other steps of its entry.
	NothingToDo bool
}

func (r *Refusal) Error() string { return "refused: " + r.Reason + "\n" + r.Next }

// Refuse returns a Refusal with a formatted reason.
func Refuse(next, reason string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(reason, args...), Next: next}
}
