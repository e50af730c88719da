package base

import "errors"

// ExitCode is an error that sets the exit code and prints nothing. Return it alone when the
// output has already said everything, or with errors.Join beside an error to print.
type ExitCode int

// The exit codes, as the README lists them.
const (
	ExitFound       ExitCode = 1
	ExitUsage       ExitCode = 2
	ExitIncomplete  ExitCode = 3
	ExitRefused     ExitCode = 4
	ExitUnconfirmed ExitCode = 5
)

func (ExitCode) Error() string { return "" }

// ErrInterrupted ends a command that was stopped before it had its answer.
var ErrInterrupted = errors.New("interrupted before the result was known")
