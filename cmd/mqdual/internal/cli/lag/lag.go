// Package lag is `mqdual lag`, which shows every cluster's backlog.
package lag

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lag"
)

// lagRun is one run of `mqdual lag`.
type lagRun struct {
	*base.Env
	lag.Options
	clusterNames                      []string
	format, serve, until              string
	queues, all, watch, explain, wait bool
	span, interval, timeout           time.Duration

	clusters []config.Cluster
	monitors []*lag.Monitor
}

// Command is `mqdual lag`.
func Command(env *base.Env) *cobra.Command {
	r := &lagRun{Env: env}
	var maxLag int64
	var maxAge time.Duration
	command := &cobra.Command{
		Use:   "lag",
		Short: "Show every cluster's backlog, worst group first, and why",
		Long: `Show how far each consumer group is behind, on all clusters at once. It only reads.

Exit 1 means a limit was passed or --wait timed out, and exit 3 that something
could not be read. A figure that is unknown shows as ?, never as 0.`,
		Example: `  mqdual lag -n orders=ns1.example:9876 -n logistics=ns2.example:9876
  mqdual lag -g 'pay_*' --queues            # each queue's offsets and owner
  mqdual lag -g payments --explain          # the likely cause, and what to do
  mqdual lag --for 30s                      # rates; draining, growing or stalled
  mqdual lag --max-lag 10000 --max-age 5m   # exit 1 past a limit
  mqdual lag -g payments --wait --until now # block until what is stored now is consumed
  mqdual lag --watch
  mqdual lag --serve :5557                  # Prometheus exporter`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("max-lag") {
				r.Limits.MaxLag = &maxLag
			}
			if command.Flags().Changed("max-age") {
				r.Limits.MaxAge = &maxAge
			}
			if err := r.checkFlags(command.Flags().Changed); err != nil {
				return err
			}
			return r.run(command.Context())
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&r.clusterNames, "cluster", nil, "only the cluster `NAME`; repeatable")
	flags.StringSliceVarP(&r.Groups, "group", "g", nil, "only the groups that match `GLOB`; repeatable")
	flags.StringSliceVarP(&r.Topics, "topic", "t", nil, "only the topics that match `GLOB`; repeatable")
	flags.BoolVar(&r.queues, "queues", false, "add each queue's offsets and owner")
	flags.BoolVar(&r.all, "all", false, "list healthy groups too, however many")
	flags.BoolVar(&r.explain, "explain", false, "ask the members, and give the likely cause and the next command")
	flags.Var((*base.DurationFlag)(&r.span), "for", "watch this long, then give rates and trends; with --watch and --serve, their window")
	flags.BoolVar(&r.watch, "watch", false, "show a live screen")
	flags.Int64Var(&maxLag, "max-lag", 0, "exit 1 if a group has more than `N` messages left")
	flags.Var((*base.DurationFlag)(&maxAge), "max-age", "exit 1 if a group's oldest unconsumed message is older")
	flags.BoolVar(&r.wait, "wait", false, "block until lag and retries are within the limits (default 0)")
	flags.StringVar(&r.until, "until", "", "with --wait, `now` counts only what is stored at the start")
	flags.Var((*base.DurationFlag)(&r.timeout), "timeout", "how long --wait waits (default 10m); without it, how long a broker may take (default 5s)")
	flags.StringVar(&r.serve, "serve", "", "serve Prometheus metrics on `ADDR`")
	flags.Var((*base.DurationFlag)(&r.interval), "interval", "time between looks (default 2s, 1s with --wait, 15s with --serve)")
	base.AddOutputFlag(command, &r.format, "table", "json", "csv")
	return command
}

func (r *lagRun) checkFlags(given func(flag string) bool) error {
	for _, pair := range [][2]string{
		{"watch", "wait"}, {"watch", "serve"}, {"wait", "serve"}, {"watch", "explain"}, {"serve", "explain"}, {"wait", "for"}, {"serve", "output"},
	} {
		if given(pair[0]) && given(pair[1]) {
			return config.Errorf("--%s and --%s do not go together; leave one out", pair[0], pair[1])
		}
	}
	for flag, value := range map[string]time.Duration{"for": r.span, "interval": r.interval, "timeout": r.timeout} {
		if given(flag) && value == 0 {
			return config.Errorf("--%s must be more than 0", flag)
		}
	}
	for _, pattern := range slices.Concat(r.Groups, r.Topics) {
		if err := config.CheckGlob(pattern); err != nil {
			return config.Errorf("%v", err)
		}
	}
	switch {
	// An unset shell variable must not widen a check to everything.
	case given("group") && len(r.Groups) == 0, given("topic") && len(r.Topics) == 0, given("cluster") && len(r.clusterNames) == 0:
		return config.Errorf("-g, -t and --cluster need a name; one of them is empty")
	case given("serve") && r.serve == "":
		return config.Errorf("--serve needs an address, as in :5557")
	case given("until") && (!r.wait || !strings.EqualFold(r.until, "now")):
		return config.Errorf("--until takes only now, with --wait")
	case r.Limits.MaxLag != nil && *r.Limits.MaxLag < 0:
		return config.Errorf("--max-lag must not be negative")
	case r.format == "csv" && (r.watch || r.explain):
		return config.Errorf("-o csv holds one look's figures; use -o json with --watch and --explain")
	}
	return nil
}

func (r *lagRun) run(ctx context.Context) error {
	cfg, err := r.LoadConfig()
	if err != nil {
		return err
	}
	if r.Settings, err = cfg.LagSettings(); err != nil {
		return err
	}
	if r.clusters, err = base.SelectClusters(cfg, slices.Compact(slices.Sorted(slices.Values(r.clusterNames)))...); err != nil {
		return err
	}
	mode := r.chooseMode()
	for _, cluster := range r.clusters {
		if !r.wait && r.timeout > 0 {
			cluster.Timeout = r.timeout
		}
		monitor, err := lag.NewMonitor(cluster, r.Options)
		if err != nil {
			return err
		}
		defer monitor.Close()
		r.monitors = append(r.monitors, monitor)
	}
	return mode(ctx)
}

// explainSpan is how long --explain watches by itself: enough to take in a commit of every member.
const explainSpan = lag.CommitInterval + 2*time.Second

// chooseMode also fills in the window and the interval.
func (r *lagRun) chooseMode() func(context.Context) error {
	mode, window, interval := r.runOnce, time.Duration(0), 2*time.Second
	switch {
	case r.serve != "":
		mode, window, interval, r.AllTopics = r.runExporter, 2*time.Minute, 15*time.Second, true
	case r.watch:
		mode, window = r.runWatch, time.Minute
	case r.wait:
		r.Waiting = true
		// The limits are the goal there, and the config's own are for alerts.
		mode, window, interval = r.runWait, 30*time.Second, time.Second
		r.Settings.LagLimits, r.Settings.Groups = config.LagLimits{}, nil
	case r.explain:
		window = explainSpan
	}
	if r.Window = window; r.span > 0 {
		r.Window = r.span
	}
	if r.interval == 0 {
		r.interval = max(interval, r.Window/60)
	}
	return mode
}

// eachCluster runs a job for every cluster, side by side. The channel closes when all have ended.
func (r *lagRun) eachCluster(ctx context.Context, job func(index int, monitor *lag.Monitor, send func(*lag.Cluster) bool)) <-chan *lag.Cluster {
	looks := make(chan *lag.Cluster, len(r.monitors))
	send := func(look *lag.Cluster) bool {
		select {
		case looks <- look:
			return true
		case <-ctx.Done():
			return false
		}
	}
	var running sync.WaitGroup
	for i, monitor := range r.monitors {
		running.Go(func() { job(i, monitor, send) })
	}
	go func() {
		running.Wait()
		close(looks)
	}()
	return looks
}

// follow sends every look at every cluster until ctx ends.
func (r *lagRun) follow(ctx context.Context) <-chan *lag.Cluster {
	return r.eachCluster(ctx, func(_ int, monitor *lag.Monitor, send func(*lag.Cluster) bool) {
		monitor.Follow(ctx, r.interval, func(look *lag.Cluster) bool {
			if r.watch {
				r.findOwners(ctx, monitor, look)
			}
			return send(look)
		})
	})
}

// latestLooks holds the newest look at each cluster, sorted by name.
type latestLooks []*lag.Cluster

func (l *latestLooks) put(look *lag.Cluster) {
	i, found := slices.BinarySearchFunc(*l, look, func(a, b *lag.Cluster) int { return strings.Compare(a.Name, b.Name) })
	if found {
		(*l)[i] = look
	} else {
		*l = slices.Insert(*l, i, look)
	}
}

// checkNames refuses a mistyped group or topic, once every cluster has been seen.
func (r *lagRun) checkNames(looks latestLooks) error {
	if len(looks) < len(r.monitors) {
		return nil
	}
	return r.CheckMatched(looks)
}

func (r *lagRun) findOwners(ctx context.Context, monitor *lag.Monitor, look *lag.Cluster) {
	monitor.FindOwners(ctx, look, func(g *lag.Group) bool { return r.queues || g.State == lag.Stalled })
}

// inquire adds to a look what only the members can tell.
func (r *lagRun) inquire(ctx context.Context, index int, look *lag.Cluster) {
	if r.explain {
		r.monitors[index].Explain(ctx, look, r.commandsFor(r.clusters[index]))
	} else {
		r.findOwners(ctx, r.monitors[index], look)
	}
}

var errLagInterrupted = errors.New("interrupted before the result was known")

func lagVerdict(report lag.Report) error {
	switch {
	case !report.Complete:
		return base.ExitIncomplete
	case report.OverLimit():
		return base.ExitFound
	}
	return nil
}

// commandsFor writes commands that reach a cluster the way that this run did.
func (r *lagRun) commandsFor(cluster config.Cluster) lag.Commands {
	var aim []string
	if r.ConfigFile != "" {
		aim = append(aim, "--config", r.ConfigFile)
	}
	if len(r.NameServers) > 0 {
		aim = append(aim, "-n", cluster.Name+"="+strings.Join(cluster.NameServers, ";"))
	}
	plain := regexp.MustCompile(`^[\w%+=:,./@-]+$`)
	return func(subcommand string, args ...string) string {
		line := slices.Concat([]string{"mqdual", subcommand}, aim, []string{"--cluster", cluster.Name}, args)
		for i, word := range line {
			if !plain.MatchString(word) {
				line[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
		return strings.Join(line, " ")
	}
}
