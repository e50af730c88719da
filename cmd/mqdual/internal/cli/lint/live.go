package lint

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/live"
)

type liveOptions struct {
	on bool
	// alone is set when no path was given, so that finding no declaration is no fault.
	alone            bool
	clusters, groups []string
	settle           base.DurationFlag
}

func (o *liveOptions) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&o.on, "live", false, "also ask the configured clusters and their members")
	flags.StringSliceVar(&o.clusters, "cluster", nil, "with --live, ask only the cluster `NAME`; repeatable")
	flags.StringSliceVarP(&o.groups, "group", "g", nil, "with --live, ask only about the groups that match `GLOB`; repeatable")
	flags.Var(&o.settle, "settle", "with --live, how long a rebalance may take (default 25s, and 85s for orderly groups)")
}

func (o *liveOptions) check(command *cobra.Command) error {
	for flag, empty := range map[string]bool{"cluster": len(o.clusters) == 0, "group": len(o.groups) == 0, "settle": o.settle <= 0} {
		if given := command.Flags().Changed(flag); given && !o.on {
			return config.Errorf("--%s needs --live", flag)
		} else if given && empty {
			return config.Errorf("--%s is empty or zero; give it a value, or leave it out", flag)
		}
	}
	for _, glob := range o.groups {
		if err := config.CheckGlob(glob); err != nil {
			return config.Errorf("--group: %v", err)
		}
	}
	return nil
}

// liveClusters returns the user's own clusters, and those of them to ask.
func liveClusters(env *base.Env, options *lintOptions) (map[string]config.Cluster, []config.Cluster, error) {
	if !options.live.on {
		return nil, nil, nil
	}
	if options.live.alone = len(options.paths) == 0; options.live.alone && options.base != "" {
		return nil, nil, config.Errorf("--base compares source, so with --live it needs a path, as in: mqdual lint --live --base REF .")
	}
	cfg, err := env.LoadConfig()
	if err != nil {
		return nil, nil, err
	}
	clusters, err := base.SelectClusters(cfg, slices.Compact(slices.Sorted(slices.Values(options.live.clusters)))...)
	return cfg.Clusters, clusters, err
}

func readLive(ctx context.Context, env *base.Env, linter *lint.Linter, model *lint.Model, clusters []config.Cluster, options liveOptions) error {
	var printing sync.Mutex
	err := live.Read(ctx, model, clusters, live.Options{
		Groups: options.groups, Expected: linter.Expected(model), Settle: time.Duration(options.settle),
		Waiting: func(cluster string, groups []string) {
			printing.Lock()
			defer printing.Unlock()
			if ui.IsTerminal(env.Err) {
				fmt.Fprintf(env.Err, "cluster %s: looking again at %s, in case of a rebalance or restart\n", ui.Safe(cluster), ui.Safe(words.List(groups)))
			}
		},
	})
	if err != nil {
		return err
	}
	for _, glob := range options.groups {
		mayMatch := func(c *lint.Cluster) bool {
			return !c.Whole || slices.ContainsFunc(c.Groups, func(g *lint.Group) bool { return config.MatchGlob(glob, g.Name) })
		}
		if !slices.ContainsFunc(model.Clusters, mayMatch) {
			return config.Errorf("no group matches %q; mqdual lag lists the groups", glob)
		}
	}
	return nil
}

// findingHead is where a finding starts, which is its first location or else its cluster, and what it says.
func findingHead(finding lint.Finding) (place, text string) {
	if finding.Cluster != "" && len(finding.Locations) == 0 {
		return "cluster " + finding.Cluster, finding.Message
	}
	return finding.Place().String(), withCluster(finding)
}

func withCluster(finding lint.Finding) string {
	if finding.Cluster == "" {
		return finding.Message
	}
	return "cluster " + finding.Cluster + ": " + finding.Message
}

func uncheckedPlace(unchecked lint.Unchecked) string {
	return strings.TrimSuffix("cluster "+unchecked.Cluster+", group "+unchecked.Group, ", group ")
}

// clientLines lists each variant, and under it its clients.
func clientLines(finding lint.Finding) (lines []string) {
	for i, client := range finding.Clients {
		if client.Note != "" && (i == 0 || client.Note != finding.Clients[i-1].Note) {
			lines = append(lines, client.Note+":")
		}
		lines = append(lines, fmt.Sprintf("  %s at %s, %s %s", client.ID, client.Address, client.Language, client.Version))
	}
	return lines
}

func liveSummary(clusters []lint.Checked) string {
	var read, groups, online, members int
	for _, c := range clusters {
		if c.Groups != nil {
			read, groups, online, members = read+1, groups+*c.Groups, online+*c.Online, members+*c.Members
		}
	}
	where := words.Count(len(clusters), "cluster")
	if read == 0 {
		return "no cluster could be read"
	} else if read < len(clusters) {
		where = fmt.Sprint(read, " of ", where)
	}
	return fmt.Sprintf("%s on %s, %d online with %s", words.Count(groups, "group"), where, online, words.Count(members, "member"))
}
