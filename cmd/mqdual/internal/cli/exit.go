package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/hints"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
)

// report prints a command's error and returns the highest exit code that applies.
func report(env *base.Env, err error) int {
	if err == nil {
		return 0
	}
	if text := strings.TrimSpace(hints.Text(err)); text != "" {
		// A failed call leaves it to its caller to name the cluster.
		if failure, ok := errors.AsType[*cluster.Error](err); ok && strings.HasPrefix(text, failure.Error()) {
			text = "cluster " + failure.Cluster + ": " + text
		}
		fmt.Fprintln(env.Err, "mqdual:", ui.SafeLines(config.WithoutPasswords(text)))
	}
	return int(codeOf(err))
}

func codeOf(err error) base.ExitCode {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var highest base.ExitCode
		for _, inner := range joined.Unwrap() {
			highest = max(highest, codeOf(inner))
		}
		return highest
	}
	if code, ok := errors.AsType[base.ExitCode](err); ok {
		return code
	}
	if onlyRejected(err) {
		return base.ExitFound
	}
	if _, ok := errors.AsType[*change.Refusal](err); ok {
		return base.ExitRefused
	}
	if _, ok := errors.AsType[*config.Error](err); ok {
		return base.ExitUsage
	}
	return base.ExitIncomplete
}

// onlyRejected reports whether all that went wrong is that a drain has left rejected messages.
func onlyRejected(err error) bool {
	switch wrapper := err.(type) { //nolint:errorlint // It walks the tree itself.
	case *consume.RejectedError:
		return true
	case interface{ Unwrap() error }:
		return onlyRejected(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(wrapper.Unwrap(), func(inner error) bool { return !onlyRejected(inner) })
	}
	return false
}
