// Package broker is `mqdual broker`, which manages the brokers that commands expect.
package broker

import (
	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/pkg/config"
)

// Command is `mqdual broker`.
func Command(env *base.Env) *cobra.Command {
	var options ForgetOptions
	forget := &cobra.Command{
		Use:   "forget NAME",
		Short: "Stop expecting a broker that is gone for good",
		Long: `A broker that is in expect-brokers, or that this machine has seen before, is missed while no name
server lists it: commands exit 3, and writes are refused. Forget it once it has been retired.

This changes only the state folder of this machine. A broker that registers again is expected again.`,
		Example: "  mqdual broker forget broker-b --cluster orders",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options.Broker = args[0]
			return runForget(command.Context(), env, options)
		},
	}
	forget.Flags().Var((*base.ListFlag)(&options.Clusters), "cluster", "the cluster's `NAME`; always required")
	forget.Flags().Var(base.OnceFlag(&options.Confirm), "confirm", "the cluster's `NAME` again; not needed, as no cluster is changed")
	command := &cobra.Command{
		Use: "broker", Short: "Manage the brokers that commands expect", Args: cobra.NoArgs, Example: forget.Example,
		RunE: func(*cobra.Command, []string) error {
			return config.Errorf("name a subcommand; see 'mqdual broker --help'")
		},
	}
	command.AddCommand(forget)
	return command
}
