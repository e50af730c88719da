// Package broker is `mqdual broker`, which manages the brokers that commands expect.
package broker

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/suggest"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// Command is `mqdual broker`.
func Command(env *base.Env) *cobra.Command {
	var flags write.Flags
	forget := &cobra.Command{
		Use:   "forget NAME",
		Short: "Stop expecting a broker that is gone for good",
		Long: `A broker that is in expect-brokers, or that this machine has seen before, is missed while no name
server lists it: commands exit 3, and writes are refused. Forget it once it has been retired.

This changes only the state folder of this machine. A broker that registers again is expected again.`,
		Example: "  mqdual broker forget broker-b --cluster orders",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return forgetBroker(command.Context(), env, flags, args[0])
		},
	}
	flags.Add(forget)
	forget.Flag("confirm").Usage = "the cluster's `NAME` again; not needed, as no cluster is changed"
	command := &cobra.Command{
		Use: "broker", Short: "Manage the brokers that commands expect", Args: cobra.NoArgs, Example: forget.Example,
		RunE: func(*cobra.Command, []string) error {
			return config.Errorf("name a subcommand; see 'mqdual broker --help'")
		},
	}
	command.AddCommand(forget)
	return command
}

func forgetBroker(ctx context.Context, env *base.Env, flags write.Flags, name string) error {
	cfg, err := env.LoadConfig()
	if err != nil {
		return err
	}
	settings, err := flags.NamedCluster(cfg)
	if err != nil {
		return err
	}
	if flags.Confirm != "" {
		if err := change.Confirm(settings.Name, flags.Confirm); err != nil {
			return err
		}
	}
	reader, err := cluster.NewReader(settings)
	if err != nil {
		return err
	}
	defer reader.Close()
	view, err := reader.View(ctx)
	if !cluster.Usable(err) {
		return err
	}

	named := func(broker *cluster.MissingBroker) bool {
		return broker.Name == name || slices.Contains(broker.Addresses, name)
	}
	if _, registered := view.Broker(name); registered || view.Has(name) {
		return &change.Refusal{
			Reason: fmt.Sprintf("broker %s is still registered on %s", name, settings.Name),
			Next:   "Stop it and its slaves first: a registered broker is always read.",
		}
	}
	if slices.ContainsFunc(view.Forgotten, named) {
		fmt.Fprintf(env.Out, "Broker %s of %s was already forgotten.\n", ui.Safe(name), ui.Safe(settings.Name))
		return nil
	}
	i := slices.IndexFunc(view.Missing, named)
	if i < 0 {
		var missing []string
		for _, broker := range view.Missing {
			missing = append(missing, broker.Name)
		}
		return config.Errorf("cluster %s misses no broker %q%s", settings.Name, name, suggest.Hint(name, missing))
	}
	if err := reader.Forget(view.Missing[i]); err != nil {
		return &change.Refusal{Reason: err.Error(), Next: "Set MQDUAL_STATE to a writable folder, or take the broker out of expect-brokers."}
	}
	fmt.Fprintf(env.Out, "Forgot broker %s of %s. Whatever it held is no longer counted on this machine.\n", ui.Safe(view.Missing[i].Name), ui.Safe(settings.Name))
	if view.Missing[i].Pinned {
		fmt.Fprintf(env.Out, "For other machines, take it out of expect-brokers in %s.\n", ui.Safe(cfg.File))
	}
	return nil
}
