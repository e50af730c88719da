package cluster

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// MaxInFlight bounds the calls that Each has under way, so that looking does not hurt a busy broker.
const MaxInFlight = 64

// Each makes one call per item, side by side, and returns the results in the items' order. After
// the first error it starts no more calls, so a dead broker costs one timeout. Use it for the calls
// to one broker, and Gather for several brokers.
func Each[Item, Result any](items []Item, call func(Item) (Result, error)) ([]Result, error) {
	results := make([]Result, len(items))
	var workers errgroup.Group
	var taken atomic.Int64
	for range min(len(items), MaxInFlight) {
		workers.Go(func() (err error) {
			for i := taken.Add(1) - 1; i < int64(len(items)); i = taken.Add(1) - 1 {
				results[i], err = call(items[i])
				if err != nil {
					taken.Store(int64(len(items)))
					return err
				}
			}
			return nil
		})
	}
	return results, workers.Wait()
}

// Map is Each for calls that cannot fail.
func Map[Item, Result any](items []Item, call func(Item) Result) []Result {
	results, _ := Each(items, func(item Item) (Result, error) { return call(item), nil })
	return results
}

// Gather is Each that makes every call, whatever the others return. It keeps the results of those
// that failed too. Its error is an *Incomplete.
func Gather[Item, Result any](items []Item, call func(Item) (Result, error)) ([]Result, error) {
	type outcome struct {
		result Result
		err    error
	}
	outcomes := Map(items, func(item Item) outcome {
		result, err := call(item)
		return outcome{result, err}
	})
	results := make([]Result, len(items))
	failures := make([]error, len(items))
	for i, o := range outcomes {
		results[i], failures[i] = o.result, o.err
	}
	return results, JoinFailures(failures...)
}

// Incomplete is the error of a call over several brokers that could not read all of them. The
// value that comes with it holds what was read.
type Incomplete struct {
	// Failures has at least one error, and no further *Incomplete.
	Failures []error
}

// Error has a line for each failure.
func (e *Incomplete) Error() string { return errors.Join(e.Failures...).Error() }

func (e *Incomplete) Unwrap() []error { return e.Failures }

// JoinFailures returns an *Incomplete of the errors that are not nil, each once, or nil without any.
func JoinFailures(errs ...error) error {
	var failures []error
	listed := map[string]bool{}
	for _, err := range errs {
		for _, failure := range Failures(err) {
			if text := failure.Error(); !listed[text] {
				listed[text] = true
				failures = append(failures, failure)
			}
		}
	}
	if failures == nil {
		return nil
	}
	return &Incomplete{failures}
}

// IsIncomplete reports whether err is an *Incomplete.
func IsIncomplete(err error) bool {
	_, incomplete := errors.AsType[*Incomplete](err)
	return incomplete
}

// Usable reports whether the value that came with err can be used: it is whole, or err says what it lacks.
func Usable(err error) bool { return err == nil || IsIncomplete(err) }

// Failures lists the causes of an *Incomplete. Any other error is its own only cause.
func Failures(err error) []error {
	if incomplete, ok := errors.AsType[*Incomplete](err); ok {
		return incomplete.Failures
	}
	if err == nil {
		return nil
	}
	return []error{err}
}
