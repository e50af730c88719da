// Package ctl is `mqdual ctl`, which watches and steers a running `mqdual run`.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/internal/suggest"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
)

// forgetTimeout is the least that forget waits, as it goes through every key.
const forgetTimeout = 10 * time.Minute

// ctlRun is one ctl command.
type ctlRun struct {
	*base.Env
	socket, cluster, since, output string
	timeout                        base.DurationFlag
}

// Command is `mqdual ctl`.
func Command(env *base.Env) *cobra.Command {
	r := &ctlRun{Env: env, timeout: base.DurationFlag(10 * time.Second)}
	command := &cobra.Command{
		Use:   "ctl",
		Short: "Watch and steer a running mqdual run",
		Long: `Talk to one mqdual run of this user on this machine. Where there are several, --config or
--control says which. A change holds for that process alone, until it ends or the config file
changes the same key. To change every copy, edit the config file.`,
		Example: `  mqdual ctl status
  mqdual ctl suspend payments
  mqdual ctl resume --cluster orders
  mqdual ctl set payments concurrency=4 rate=200`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return config.Errorf("say what to do, as in mqdual ctl status\nSee 'mqdual ctl --help'.")
			}
			var known []string
			for _, child := range command.Commands() {
				known = append(known, child.Name())
			}
			return config.Errorf("unknown command %q%s", args[0], suggest.Hint(args[0], known))
		},
	}
	command.PersistentFlags().StringVar(&r.socket, "control", "", "the run's `SOCKET` (default $MQDUAL_CONTROL, or that of the one run that fits)")
	command.PersistentFlags().Var(&r.timeout, "timeout", "how long to wait for the run's answer")
	base.AddOutputFlag(command, &r.output, "table", "json")

	add := func(child *cobra.Command, run func(context.Context, []string) error) *cobra.Command {
		child.RunE = func(child *cobra.Command, args []string) error { return run(child.Context(), args) }
		if strings.Contains(child.Use, "CONSUMER") {
			child.Flags().StringVar(&r.cluster, "cluster", "", "every consumer of this `CLUSTER`, in place of CONSUMER")
		}
		command.AddCommand(child)
		return child
	}
	add(&cobra.Command{
		Use: "status", Short: "Show the consumers of all clusters side by side", Args: cobra.NoArgs,
		Example: "  mqdual ctl status\n  mqdual ctl status --config /etc/mqdual/prod.yaml -o json",
	}, r.status)
	add(&cobra.Command{
		Use: "suspend CONSUMER", Short: "Hand no more messages to the sink, but keep the queues", Args: cobra.MaximumNArgs(1),
		Example: "  mqdual ctl suspend payments\n  mqdual ctl suspend --cluster orders",
	}, func(ctx context.Context, args []string) error { return r.change(ctx, args, "suspended=true") })
	add(&cobra.Command{
		Use: "resume CONSUMER", Short: "Go on after a suspend", Args: cobra.MaximumNArgs(1),
		Example: "  mqdual ctl resume payments\n  mqdual ctl resume --cluster orders",
	}, func(ctx context.Context, args []string) error { return r.change(ctx, args, "suspended=false") })
	add(&cobra.Command{
		Use: "set CONSUMER KEY=VALUE...", Short: "Change concurrency or a rate limit",
		Long: `Set concurrency, rate, topic-rates.TOPIC or tag-rates.TAG. Rates are messages a second for this
process, and 0 is no limit. The value "config" goes back to the config file's.`,
		Example: `  mqdual ctl set payments concurrency=4 rate=200
  mqdual ctl set payments tag-rates.REFUNDED=10
  mqdual ctl set --cluster orders rate=config`,
	}, r.set)
	add(&cobra.Command{
		Use: "reload", Short: "Read the config file now, and say what changed or why it is refused", Args: cobra.NoArgs,
		Example: "  mqdual ctl reload",
	}, r.reload)
	add(&cobra.Command{
		Use: "forget CONSUMER --since TIME", Short: "Forget deduplication keys, so that a replay reaches the sink", Args: cobra.MaximumNArgs(1),
		Long: `Forget the keys of the messages handled since a time. Do it before the reset that replays them.
Consumers that share the scope forget them too.`,
		Example: "  mqdual ctl forget payments --since -2h\n  mqdual ctl forget payments --since earliest",
	}, r.forget).Flags().StringVar(&r.since, "since", "", "forget what was handled from this `TIME` on, or earliest for all")
	return command
}

// nameOf reads the CONSUMER argument and --cluster.
func (r *ctlRun) nameOf(args []string) (control.Name, error) {
	name := control.Name{Consumer: strings.Join(args, ""), Cluster: r.cluster}
	if name.Consumer == "" && (len(args) > 0 || name.Cluster == "") {
		return name, config.Errorf("name a consumer, or a cluster with --cluster; mqdual ctl status lists them")
	}
	return name, nil
}

func (r *ctlRun) set(ctx context.Context, args []string) error {
	names := 0
	if len(args) > 0 && !strings.Contains(args[0], "=") {
		names = 1
	}
	if len(args) == names {
		return config.Errorf("give KEY=VALUE, as in: mqdual ctl set payments concurrency=4")
	}
	return r.change(ctx, args[:names], args[names:]...)
}

func (r *ctlRun) change(ctx context.Context, args []string, assignments ...string) error {
	name, err := r.nameOf(args)
	if err != nil {
		return err
	}
	parsed, err := control.ParseAssignments(assignments)
	if err != nil {
		return err
	}
	run, err := r.findRun(ctx, name)
	if err != nil {
		return err
	}
	changed, err := run.Set(ctx, control.Change{Name: name, Assignments: assignments})
	var lines []string
	for _, c := range changed.Consumers {
		line := fmt.Sprintf("%s on %s: %s, concurrency %d, %s", c.Consumer, c.Cluster, c.State, c.Concurrency, describeLimits(c.Settings))
		if c.Suspended && c.Busy > 0 {
			line += "; " + words.Count(c.Busy, "call") + " still in the sink"
		}
		lines = append(lines, line)
	}
	if err == nil && slices.ContainsFunc(parsed, func(a control.Assignment) bool { return !a.FromConfig && a.Key == control.KeySuspended && a.Value != 0 }) {
		lines = append(lines, "Other copies go on. To suspend all, write suspended: true in the config.")
	}
	return printOutcome(r, run, changed, lines, err)
}

func (r *ctlRun) reload(ctx context.Context, _ []string) error {
	run, err := r.findRun(ctx, control.Name{})
	if err != nil {
		return err
	}
	done, err := run.Reload(ctx)
	var lines []string
	add := func(what string, names []string) {
		if len(names) > 0 {
			lines = append(lines, what+": "+strings.Join(names, ", "))
		}
	}
	add("starting", done.Started)
	add("restarting", done.Restarted)
	add("adjusted in place", done.Adjusted)
	add("stopping", done.Stopped)
	if len(lines) == 0 {
		lines = []string{"The config file is in force; nothing had to change."}
	}
	return printOutcome(r, run, done, lines, err)
}

func (r *ctlRun) forget(ctx context.Context, args []string) error {
	name, err := r.nameOf(args)
	if err != nil {
		return err
	}
	cfg, err := r.LoadConfig()
	if err != nil {
		return err
	}
	zone, _, err := r.Zone(cfg)
	if err != nil {
		return err
	}
	since, err := config.ParseStart(r.since, time.Now(), zone)
	if err != nil {
		return config.Errorf("--since: %v", err)
	}
	if since.Latest() {
		return config.Errorf("give --since the time that the replay starts from, such as -2h, or earliest for every key")
	}
	run, err := r.findRun(ctx, name)
	if err != nil {
		return err
	}
	run.Timeout = max(run.Timeout, forgetTimeout)
	forgotten, err := run.Forget(ctx, control.Forget{Name: name, Since: since.Time})
	line := fmt.Sprintf("%s: forgot %s since %s", listNames(forgotten.Consumers), words.Count(forgotten.Keys, "key"), since)
	return printOutcome(r, run, forgotten, []string{line}, err)
}

// printOutcome reports a change, and which process made it.
func printOutcome[T any](r *ctlRun, run control.Found, result T, lines []string, err error) error {
	switch {
	case errors.Is(err, control.ErrUnanswered):
		return errors.Join(fmt.Errorf("%w; the change may still be made, so look with mqdual ctl status", err), base.ExitUnconfirmed)
	case err != nil:
		return err
	case r.output == "json":
		return ui.WriteJSON(r.Out, result)
	}
	fmt.Fprintln(r.Out, r.Palette(r.Out).Faint(ui.Safe(describeProcess(run.Status.Process))))
	for _, line := range lines {
		if _, err := fmt.Fprintln(r.Out, ui.Safe(line)); err != nil {
			return err
		}
	}
	return nil
}
