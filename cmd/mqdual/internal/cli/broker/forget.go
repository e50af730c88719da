package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// ForgetOptions are the arguments of `mqdual broker forget`.
type ForgetOptions struct {
	// Clusters must select exactly one.
	Clusters []string
	Confirm  string
	// Broker is a name, or an address.
	Broker string
}

func runForget(ctx context.Context, env *base.Env, options ForgetOptions) error {
	name := options.Broker
	cfg, err := env.LoadConfig()
	if err != nil {
		return err
	}
	names, err := change.SelectClusters(cfg, options.Clusters)
	if err != nil {
		return err
	}
	if len(names) > 1 {
		return config.Errorf("a broker is forgotten on one cluster at a time; give --cluster once")
	}
	settings, err := cfg.Cluster(names[0])
	if err != nil {
		return err
	}
	if options.Confirm != "" {
		if err := change.Confirm(settings.Name, options.Confirm); err != nil {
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

	gone, err := reader.FindMissing(view, name)
	switch {
	case errors.Is(err, cluster.ErrRegistered):
		return change.Refuse("Stop it and its slaves first: a registered broker is always read.",
			"broker %s is still registered on %s", name, settings.Name)
	case errors.Is(err, cluster.ErrForgotten):
		fmt.Fprintf(env.Out, "Broker %s of %s was already forgotten.\n", ui.Safe(name), ui.Safe(settings.Name))
		return nil
	case err != nil:
		return err
	}
	err = reader.Forget(gone)
	if err != nil {
		return &change.Refusal{Reason: err.Error(), Next: "Set MQDUAL_STATE to a writable folder, or take the broker out of expect-brokers."}
	}
	fmt.Fprintf(env.Out, "Forgot broker %s of %s. Whatever it held is no longer counted on this machine.\n",
		ui.Safe(gone.Name), ui.Safe(settings.Name))
	if gone.Pinned {
		fmt.Fprintf(env.Out, "For other machines, take it out of expect-brokers in %s.\n", ui.Safe(cfg.File))
	}
	return nil
}
