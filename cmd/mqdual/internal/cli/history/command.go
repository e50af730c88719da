// Package history is `mqdual history` and `mqdual reset history`, which list the journal.
package history

import (
	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
)

// Command is `mqdual history`.
func Command(env *base.Env, kinds ...write.Kind) *cobra.Command {
	return Complete(env, kinds, &cobra.Command{
		Use:   "history",
		Short: "List every write in this machine's journal, newest first",
		Example: `  mqdual history
  mqdual history --cluster orders -g 'billing*' -o json`,
	})
}

// Complete makes a command that has only its texts list some kinds of write.
func Complete(env *base.Env, kinds []write.Kind, command *cobra.Command) *cobra.Command {
	var options Options
	for _, kind := range kinds {
		options.Kinds = append(options.Kinds, kind.Stored())
	}
	flags := command.Flags()
	flags.Var((*base.ListFlag)(&options.Clusters), "cluster", "only the cluster with this `NAME` or glob; repeatable")
	flags.VarP((*base.ListFlag)(&options.Groups), "group", "g", "only this `GROUP` or glob; repeatable")
	base.AddOutputFlag(command, &options.Output, "table", "json")
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		options.Parent = command.Parent().CommandPath()
		return run(env, options)
	}
	return command
}
