// Package write holds what the commands that write share: naming, showing and confirming a cluster.
package write

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// Flags are how every command that writes names and confirms its cluster.
type Flags struct{ Cluster, Confirm string }

// Add gives a command --cluster and --confirm.
func (f *Flags) Add(command *cobra.Command) {
	command.Flags().Var(base.OnceFlag(&f.Cluster), "cluster", "the cluster's `NAME`; always required")
	command.Flags().Var(base.OnceFlag(&f.Confirm), "confirm", "the cluster's `NAME` again, in place of the prompt")
}

// NamedCluster returns the cluster of --cluster, which has no default even where there is only one.
func (f *Flags) NamedCluster(cfg *config.Config) (config.Cluster, error) {
	if f.Cluster == "" && len(cfg.Clusters) > 0 {
		return config.Cluster{}, &change.Refusal{
			Reason: "no cluster is named, and this command never picks one",
			Next:   "Add --cluster with one of: " + strings.Join(cfg.ClusterNames(), ", ") + ".",
		}
	}
	clusters, err := base.SelectClusters(cfg, f.Cluster)
	if err != nil {
		return config.Cluster{}, err
	}
	return clusters[0], nil
}

// Identify checks who a reader's cluster really is, also against the other configured ones.
func Identify(ctx context.Context, cfg *config.Config, reader *cluster.Reader) (identity change.Identity, notes []string, err error) {
	var others []config.Cluster
	for _, name := range cfg.ClusterNames() {
		if name != reader.Config().Name {
			others = append(others, cfg.Clusters[name])
		}
	}
	return change.Identify(ctx, reader, others, change.OtherClusterWait)
}

// Confirm takes --confirm, or else asks whether to do action, as in "reset group G". With no
// terminal it refuses and never waits.
func Confirm(ctx context.Context, env *base.Env, flags Flags, identity change.Identity, action string) error {
	given := flags.Confirm
	if given == "" && env.CanPrompt() {
		// The name is not offered here, so that it comes from what the operator means.
		question := fmt.Sprintf("Type the cluster's name to %s, or anything else to stop: ", ui.Safe(action))
		given, _ = env.Prompt(ctx, env.Palette(env.Err).Bold(question)) // An interrupt is no answer.
	}
	return change.Confirm(identity.Cluster, given)
}
