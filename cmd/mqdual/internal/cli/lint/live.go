package lint

import (
	"context"
	"fmt"
	"sync"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/live"
)

// liveClusters returns the user's own clusters, and those of them to ask.
func liveClusters(env *base.Env, options Options) (map[string]config.Cluster, []config.Cluster, error) {
	if !options.Live {
		return nil, nil, nil
	}
	cfg, err := env.LoadConfig()
	if err != nil {
		return nil, nil, err
	}
	clusters, err := base.SelectClusters(cfg, options.Clusters...)
	return cfg.Clusters, clusters, err
}

func readLive(
	ctx context.Context, env *base.Env, linter *lint.Linter, model *lint.Model, clusters []config.Cluster, options Options,
) error {
	var printing sync.Mutex
	err := live.Read(ctx, model, clusters, live.Options{
		Groups: options.Groups, Expected: linter.Expected(model), Settle: options.Settle,
		Waiting: func(cluster string, groups []string) {
			printing.Lock()
			defer printing.Unlock()
			if ui.IsTerminal(env.Err) {
				fmt.Fprintf(env.Err, "cluster %s: looking again at %s, in case of a rebalance or restart\n",
					ui.Safe(cluster), ui.Safe(words.List(groups)))
			}
		},
	})
	if err != nil {
		return err
	}
	return live.CheckMatched(model, options.Groups)
}
