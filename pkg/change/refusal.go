// Package change holds what every write needs: the cluster's identity, confirmation and the journal.
package change

// Refusal is a guard's no. Nothing was written.
type Refusal struct {
	// Reason says what is wrong, and Next how to go on.
	Reason, Next string
}

func (r *Refusal) Error() string { return "refused: " + r.Reason + "\n" + r.Next }
