package change

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
)

// History is the journal's entries, newest first.
type History []*Entry

// Of keeps the entries that have a step for one of the clusters and one of the subjects. Both are
// names or globs, and an empty list allows all.
func (h History) Of(clusters, subjects []string) History {
	wanted := func(step Record) bool {
		return matchesAny(clusters, step.Head().Cluster) && matchesAny(subjects, step.Outline().Subject.Name)
	}
	return slices.DeleteFunc(slices.Clone(h), func(entry *Entry) bool { return !slices.ContainsFunc(entry.Steps, wanted) })
}

func matchesAny(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) })
}

func matches(pattern, name string) bool { return pattern == name || config.MatchGlob(pattern, name) }

// Undos maps the id of each entry that was undone, whole or in part, to its undos, newest first.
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

// Of returns, for each step of an entry, the id of its newest undo or "".
func (u Undos) Of(entry *Entry) []string {
	bySubject := map[Subject][]*Header{}
	for _, undo := range u[entry.ID] {
		for _, step := range undo.Steps {
			subject := step.Outline().Subject
			bySubject[subject] = append(bySubject[subject], step.Head())
		}
	}
	ids := make([]string, len(entry.Steps))
	for i, step := range entry.Steps {
		heads := bySubject[step.Outline().Subject]
		// An entry of one step may have been undone from a copy in which its brokers were corrected.
		newest := slices.IndexFunc(heads, func(undo *Header) bool { return len(entry.Steps) == 1 || undo.Same(step.Head().Identity) })
		if newest >= 0 {
			ids[i] = heads[newest].ID
		}
	}
	return ids
}

// find reads the entry that a Selection names.
func (s State) find(selection Selection, clusters []string, kinds []Kind) (*Entry, error) {
	noun := nounFor(kinds)
	if selection.Reference == Last {
		history, err := s.History(kinds...)
		if err != nil {
			return nil, Refuse("Give the id from `mqdual history`, or move the damaged file away.", "the newest entry cannot be told: %v", err)
		}
		history = history.Of(clusters, selection.Subjects)
		if len(history) == 0 {
			return nil, config.Errorf("the journal in %s has no %s of %s on cluster %s; "+
				"see `mqdual history`, or give the file of a %[2]s's JSON result",
				s, noun, cmp.Or(words.List(selection.Subjects), "any group"), words.List(clusters))
		}
		return history[0], nil
	}
	for _, kind := range kinds {
		if IsID(selection.Reference) && s.has(kind.Name, selection.Reference) {
			return ReadEntry(s.entryPath(kind.Name, selection.Reference), kind)
		}
	}
	if _, err := os.Stat(selection.Reference); errors.Is(err, os.ErrNotExist) {
		return nil, config.Errorf("%q is neither a file nor a %s in the journal in %s; see `mqdual history`", selection.Reference, noun, s)
	}
	return ReadEntry(selection.Reference, kinds...)
}
