package change

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdual/mqdual/internal/words"
)

// Line sums up an entry of any kind, for a listing.
type Line struct {
	ID       string    `json:"id"`
	Kind     string    `json:"kind"`
	Time     time.Time `json:"time"`
	Status   Status    `json:"status"`
	Clusters []string  `json:"clusters"`
	Groups   []string  `json:"groups"`
	Topics   []string  `json:"topics"`
	Action   string    `json:"target"`
	Replay   int64     `json:"replay"`
	Skip     int64     `json:"skip"`
	Undoes   string    `json:"undoes"`
	// UndoneBy has the newest undo of each step that has one, and Undone is set where all that can be
	// undone is verified to be.
	UndoneBy []string `json:"undone_by"`
	Undone   bool     `json:"undone"`
	// Unconfirmed counts what is not verified, as in "2 of 8 queues". It is "" for a write of one part.
	Unconfirmed string `json:"-"`
}

// Open reports whether the write has yet to be resumed or undone.
func (l Line) Open() bool { return l.Status != Verified && !l.Undone }

// Lines sums up each entry.
func (h History) Lines(undos Undos) []Line {
	lines := make([]Line, len(h))
	for i, entry := range h {
		lines[i] = entry.line(undos.of(entry))
	}
	return lines
}

func (e *Entry) line(undos []stepUndo) Line {
	first := e.Steps[0].Outline()
	line := Line{
		ID: e.ID, Kind: e.Kind, Time: e.Time, Status: e.Status, Clusters: e.Clusters(), Groups: e.Groups(),
		Topics: e.Topics(), Action: first.Action, Undoes: first.Undoes, UndoneBy: []string{},
	}
	line.Replay, line.Skip = e.Totals()
	left := 0
	for i, undo := range undos {
		if undo.id != "" && !slices.Contains(line.UndoneBy, undo.id) {
			line.UndoneBy = append(line.UndoneBy, undo.id)
		}
		if !undo.whole && slices.ContainsFunc(e.Steps[i].Parts(), func(part Part) bool { return part.Revertible }) {
			left++
		}
	}
	line.Undone = left == 0 && len(line.UndoneBy) > 0
	switch {
	case len(e.Steps) > 1:
		line.Unconfirmed = fmt.Sprintf("%d of %s", len(e.Unconfirmed()), words.Count(len(e.Steps), first.Subject.Noun))
	case first.Parts > 1:
		line.Unconfirmed = fmt.Sprintf("%d of %s", first.Unconfirmed, words.Count(first.Parts, first.PartNoun))
	}
	return line
}
