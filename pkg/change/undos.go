package change

import "slices"

// Undos maps the id of each entry to the entries that revert it, newest first.
type Undos map[string][]*Entry

// Undos finds the entries that revert others.
func (h History) Undos() Undos {
	undos := Undos{}
	for _, entry := range h {
		if id := entry.Undoes(); id != "" {
			undos[id] = append(undos[id], entry)
		}
	}
	return undos
}

// stepUndo is how far one step has been undone.
type stepUndo struct {
	// id is that of its newest undo that may have changed something and still stands, or "".
	id string
	// whole is set where such undos have verified every part that can be restored.
	whole bool
}

// of returns a stepUndo for each step of an entry.
func (u Undos) of(entry *Entry) []stepUndo { return u.after(entry, nil) }

// after is of for an entry that a chain of undos has led to. Only edited files can make that a circle.
func (u Undos) after(entry *Entry, chain []string) []stepUndo {
	undos := make([]stepUndo, len(entry.Steps))
	if slices.Contains(chain, entry.ID) {
		return undos
	}
	bySubject := map[Subject][]Record{}
	for _, undo := range u[entry.ID] {
		reverted := u.after(undo, append(chain, entry.ID))
		for i, step := range undo.Steps {
			if outline := step.Outline(); !outline.Untouched && !reverted[i].whole {
				bySubject[outline.Subject] = append(bySubject[outline.Subject], step)
			}
		}
	}
	for i, step := range entry.Steps {
		restored := map[string]bool{}
		for _, back := range slices.Backward(bySubject[step.Outline().Subject]) {
			// An entry of one step may have been undone from a copy in which its brokers were corrected.
			if len(entry.Steps) > 1 && !back.Head().Same(step.Head().Identity) {
				continue
			}
			undos[i].id = back.Head().ID
			if back.Head().Status != Verified {
				continue
			}
			for _, part := range back.Parts() {
				restored[part.Name] = true
			}
		}
		left := func(part Part) bool { return part.Revertible && !restored[part.Name] }
		undos[i].whole = len(restored) > 0 && !slices.ContainsFunc(step.Parts(), left)
	}
	return undos
}
