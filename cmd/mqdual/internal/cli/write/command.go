// Package write holds what the commands that write share: their flags, and the terminal's side of pkg/change.
package write

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/pkg/change"
)

// Options are those of every command that writes.
type Options struct {
	// Clusters are names or globs, and Confirmed exact names.
	Clusters, Confirmed []string
	Limits              change.Limits
	Output              string
}

// AddFlags gives a command --cluster, --confirm and -o.
func (o *Options) AddFlags(command *cobra.Command, clusterHelp string) {
	flags := command.Flags()
	flags.Var((*base.ListFlag)(&o.Clusters), "cluster", clusterHelp)
	flags.StringSliceVar(&o.Confirmed, "confirm", nil, "a cluster's `NAME` again, in place of the prompt; once for each")
	base.AddOutputFlag(command, &o.Output, "table", "json")
}

// AddLimitFlags gives a command the limits on what it replays and skips.
func (o *Options) AddLimitFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&o.Limits.AllowSkip, "allow-skip", false, "with --confirm, allow skipping messages")
	flags.Var(countFlag{&o.Limits.MaxSkip}, "max-skip", "refuse to skip more than `N` messages in all")
	flags.Var(countFlag{&o.Limits.MaxReplay}, "max-replay", "refuse to replay more than `N` messages in all (default 100000 with --confirm)")
}

// countFlag is a number of messages that is nil until it is given.
type countFlag struct{ value **int64 }

func (countFlag) Type() string   { return "int" }
func (countFlag) String() string { return "" }

func (f countFlag) Set(text string) error {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < 0 {
		return errors.New("it counts messages, so it is a whole number and cannot be negative")
	}
	*f.value = &count
	return nil
}

// Kind is one kind of write, as the commands that go on from a record need it.
type Kind interface {
	// Stored is the kind with no flags applied, which is enough to read its entries.
	Stored() change.Kind
	// AddFlags gives a command the flags that this kind takes for a verb.
	AddFlags(command *cobra.Command, verb Verb)
	// Open returns the kind with those flags applied, and the way to show it.
	Open(*Session) (change.Kind, View, error)
}

// Verb is a way to go on from a record.
type Verb string

// The verbs.
const (
	Apply  Verb = "apply"
	Resume Verb = "resume"
	Undo   Verb = "undo"
)
