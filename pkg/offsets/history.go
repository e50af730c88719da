package offsets

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/config"
)

// History is a journal's entries, newest first.
type History []*Record

// ReadHistory returns the entries that can be read, and an error for those that cannot.
func ReadHistory(journal change.Journal) (History, error) {
	ids, err := journal.IDs()
	history, errs := History{}, []error{err}
	for _, id := range ids {
		if record, err := ReadRecord(journal.Path(id)); err != nil {
			errs = append(errs, err)
		} else {
			history = append(history, record)
		}
	}
	slices.SortFunc(history, func(a, b *Record) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.ID, a.ID)) })
	return history, errors.Join(errs...)
}

// Of keeps the entries of one cluster and one group. An empty name keeps all.
func (h History) Of(cluster, group string) History {
	return slices.DeleteFunc(slices.Clone(h), func(r *Record) bool {
		return cluster != "" && r.Cluster != cluster || group != "" && r.Group != group
	})
}

// UndoneBy maps the id of each entry that was undone to that of its newest undo.
func (h History) UndoneBy() map[string]string {
	undone := map[string]string{}
	for _, record := range slices.Backward(h) {
		if record.Undoes != "" {
			undone[record.Undoes] = record.ID
		}
	}
	return undone
}

// Find reads the record that a reference names: an id in the journal, a file, or "last" for the
// newest entry of the cluster. group, if given, narrows "last" and must match the others.
func Find(journal change.Journal, reference, cluster, group string) (*Record, error) {
	if reference == "last" {
		history, err := ReadHistory(journal)
		if err != nil {
			return nil, refuse("Give the reset's id from `mqdual reset history`, or move the damaged file away.", "the newest entry cannot be told: %v", err)
		}
		if history = history.Of(cluster, group); len(history) == 0 {
			return nil, config.Errorf("the journal in %s has no reset of %s on cluster %s; see `mqdual reset history`, or give the file of a reset's JSON result",
				journal, cmp.Or(group, "any group"), cluster)
		}
		return history[0], nil
	}
	path := reference
	if change.IsID(reference) {
		path = journal.Path(reference)
	}
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return nil, config.Errorf("%q is neither a file nor a reset in the journal in %s; see `mqdual reset history`", reference, journal)
	}
	record, err := ReadRecord(path)
	if err == nil && group != "" && record.Group != group {
		return nil, refuse("Check the id and -g.", "%s is for group %s, not %s", record.ID, record.Group, group)
	}
	return record, err
}

// Resumable returns the journal's own state of a reset, which may have gone on since record was
// read or copied, and refuses one that was undone. The caller holds the group's lock.
func Resumable(journal change.Journal, record *Record) (*Record, error) {
	history, _ := ReadHistory(journal) // Another reset's damaged entry is no reason to stop.
	if undo := history.UndoneBy()[record.ID]; undo != "" {
		return nil, refuse("To do it after all, make a new reset.", "reset %s was undone by %s", record.ID, undo)
	}
	if i := slices.IndexFunc(history, func(r *Record) bool { return r.ID == record.ID }); i >= 0 {
		return history[i], nil
	}
	return record, nil
}
