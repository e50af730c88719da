package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// writeFlags are how every command that writes names and confirms its cluster.
type writeFlags struct{ cluster, confirm string }

func (f *writeFlags) add(command *cobra.Command) {
	command.Flags().Var(onceFlag{&f.cluster}, "cluster", "the cluster's `NAME`; always required")
	command.Flags().Var(onceFlag{&f.confirm}, "confirm", "the cluster's `NAME` again, in place of the prompt")
}

// onceFlag is a string that a repeated flag cannot quietly replace.
type onceFlag struct{ value *string }

func (f onceFlag) String() string { return *f.value }
func (onceFlag) Type() string     { return "string" }

func (f onceFlag) Set(text string) error {
	if *f.value != "" && *f.value != text {
		return fmt.Errorf("it is already %q; give it once", *f.value)
	}
	*f.value = text
	return nil
}

// namedCluster returns the cluster of --cluster, which has no default even where there is only one.
func (f *writeFlags) namedCluster(cfg *config.Config) (config.Cluster, error) {
	if f.cluster == "" && len(cfg.Clusters) > 0 {
		return config.Cluster{}, &change.Refusal{
			Reason: "no cluster is named, and this command never picks one",
			Next:   "Add --cluster with one of: " + strings.Join(cfg.ClusterNames(), ", ") + ".",
		}
	}
	clusters, err := selectClusters(cfg, f.cluster)
	if err != nil {
		return config.Cluster{}, err
	}
	return clusters[0], nil
}

// identify checks who a reader's cluster really is, also against the other configured ones.
func identify(ctx context.Context, cfg *config.Config, reader *cluster.Reader) (identity change.Identity, notes []string, err error) {
	var others []config.Cluster
	for _, name := range cfg.ClusterNames() {
		if name != reader.Config().Name {
			others = append(others, cfg.Clusters[name])
		}
	}
	return change.Identify(ctx, reader, others, change.OtherClusterWait)
}

// confirm takes --confirm, or else asks whether to do action, as in "reset group G". With no
// terminal it refuses and never waits.
func (a *app) confirm(ctx context.Context, flags writeFlags, identity change.Identity, action string) error {
	given := flags.confirm
	if given == "" && a.canPrompt() {
		// The name is not offered here, so that it comes from what the operator means.
		question := fmt.Sprintf("Type the cluster's name to %s, or anything else to stop: ", safe(action))
		given, _ = a.prompt(ctx, a.palette(a.Err).bold(question)) // An interrupt is no answer.
	}
	return change.Confirm(identity.Cluster, given)
}
