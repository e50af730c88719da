// Package undo is `mqdual undo` and `mqdual resume`, and the subcommands of reset that go on from a record.
package undo

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/pkg/config"
)

// Command is `mqdual undo`.
func Command(env *base.Env, kinds ...write.Kind) *cobra.Command {
	return Complete(env, write.Undo, kinds, &cobra.Command{
		Use:   "undo ID|FILE|last --cluster NAME",
		Short: "Take back a write from the history, or say why that cannot be done",
		Long: `Restore the state from before a write. The undo is previewed, confirmed, recorded and
read back like any other write, so a second 'undo last' reverts the first.

Exit codes: 0 done, 2 bad usage, 3 could not read, 4 refused and nothing written,
5 written but not all of it confirmed.`,
		Example: `  mqdual undo last --cluster orders

  # A reset of two clusters, from its JSON result. Undoing a replay skips messages.
  mqdual undo result.json --cluster eu --cluster us --confirm eu --confirm us --allow-skip`,
	})
}

// ResumeCommand is `mqdual resume`.
func ResumeCommand(env *base.Env, kinds ...write.Kind) *cobra.Command {
	return Complete(env, write.Resume, kinds, &cobra.Command{
		Use:   "resume ID|FILE|last --cluster NAME",
		Short: "Finish a write that was interrupted or not confirmed",
		Example: `  mqdual history
  mqdual resume 20270102-100000-3f9a1c --cluster orders`,
	})
}

// Complete gives a command that has only its texts the flags and the work of a verb, for some kinds of write.
func Complete(env *base.Env, verb write.Verb, kinds []write.Kind, command *cobra.Command) *cobra.Command {
	options := Options{Verb: verb, Kinds: kinds}
	options.AddFlags(command, "a cluster's `NAME`, or a glob; always required, and repeatable")
	options.AddLimitFlags(command)
	flags := command.Flags()
	flags.VarP((*base.ListFlag)(&options.Groups), "group", "g", "only this `GROUP` or glob, which 'last' then goes by; repeatable")
	flags.BoolVar(&options.Partial, "partial", false, "allow leaving out its parts on clusters that are not named")
	for _, kind := range kinds {
		kind.AddFlags(command, verb)
	}
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return config.Errorf("say which one, as in: %s", strings.TrimSuffix(command.UseLine(), " [flags]"))
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		options.Reference = args[0]
		return run(command.Context(), env, options)
	}
	return command
}
