package change

import (
	"errors"
	"fmt"
	"strings"
)

// ErrNotInEntry is the cause of refusing Selection.Groups that the entry does not have.
var ErrNotInEntry = errors.New("the entry has no such subject")

// ParseError is the error for a file that holds no plan or result.
type ParseError struct {
	// Noun names the kinds that were wanted.
	Noun string
	Err  error
}

func (e *ParseError) Error() string {
	return fmt.Sprintf("not a %s's plan or result (%v)", e.Noun, e.Err)
}

func (e *ParseError) Unwrap() error { return e.Err }

// UnnamedError is the cause of refusing empty Options.Clusters.
type UnnamedError struct{ Known []string }

func (e *UnnamedError) Error() string { return "none is named of " + strings.Join(e.Known, ", ") }

// UnconfirmedError is the cause of refusing a cluster whose name was not given as confirmation.
type UnconfirmedError struct {
	Cluster string
	// Unattended is set where Options.Confirmed names other clusters, so that nobody was asked.
	Unattended bool
}

func (e *UnconfirmedError) Error() string {
	return "writing to cluster " + e.Cluster + " was not confirmed"
}

// PartialError is the cause of refusing an entry that also has steps on these clusters, without Selection.Partial.
type PartialError struct{ Clusters []string }

func (e *PartialError) Error() string {
	return "the entry is also for " + strings.Join(e.Clusters, ", ")
}

// LimitError is the cause of refusing a plan that passes its Limits.
type LimitError struct {
	// Needed has only those fields set that must change, each to the least that lets the plan pass.
	Needed Limits
}

func (*LimitError) Error() string { return "the plan passes its limits" }
