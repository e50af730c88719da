// Package ctl is `mqdual ctl`, which watches and steers a running `mqdual run`.
package ctl

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/internal/suggest"
	"github.com/mqdual/mqdual/pkg/config"
)

// Command is `mqdual ctl`.
func Command(env *base.Env) *cobra.Command {
	options := &Options{Timeout: 10 * time.Second}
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
	command.PersistentFlags().StringVar(&options.Socket, "control", "",
		"the run's `SOCKET` (default $MQDUAL_CONTROL, or that of the one run that fits)")
	command.PersistentFlags().Var((*base.DurationFlag)(&options.Timeout), "timeout", "how long to wait for the run's answer")
	base.AddOutputFlag(command, &options.Output, "table", "json")

	command.AddCommand(subcommands(env, options)...)
	return command
}

func subcommands(env *base.Env, options *Options) []*cobra.Command {
	status := &cobra.Command{
		Use:     "status",
		Short:   "Show the consumers of all clusters side by side",
		Example: "  mqdual ctl status\n  mqdual ctl status --config /etc/mqdual/prod.yaml -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return runStatus(command.Context(), env, *options) },
	}
	suspend := &cobra.Command{
		Use:     "suspend CONSUMER",
		Short:   "Hand no more messages to the sink, but keep the queues",
		Example: "  mqdual ctl suspend payments\n  mqdual ctl suspend --cluster orders",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return runSet(command.Context(), env, options.with(args, "suspended=true"))
		},
	}
	resume := &cobra.Command{
		Use:     "resume CONSUMER",
		Short:   "Go on after a suspend",
		Example: "  mqdual ctl resume payments\n  mqdual ctl resume --cluster orders",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return runSet(command.Context(), env, options.with(args, "suspended=false"))
		},
	}
	set := &cobra.Command{
		Use:   "set CONSUMER KEY=VALUE...",
		Short: "Change concurrency or a rate limit",
		Long: `Set concurrency, rate, topic-rates.TOPIC or tag-rates.TAG. Rates are messages a second for this
process, and 0 is no limit. The value "config" goes back to the config file's.`,
		Example: `  mqdual ctl set payments concurrency=4 rate=200
  mqdual ctl set payments tag-rates.REFUNDED=10
  mqdual ctl set --cluster orders rate=config`,
		RunE: func(command *cobra.Command, args []string) error {
			names := 0
			if len(args) > 0 && !strings.Contains(args[0], "=") {
				names = 1
			}
			return runSet(command.Context(), env, options.with(args[:names], args[names:]...))
		},
	}
	reload := &cobra.Command{
		Use:     "reload",
		Short:   "Read the config file now, and say what changed or why it is refused",
		Example: "  mqdual ctl reload",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return runReload(command.Context(), env, *options) },
	}
	forget := &cobra.Command{
		Use:   "forget CONSUMER --since TIME",
		Short: "Forget deduplication keys, so that a replay reaches the sink",
		Long: `Forget the keys of the messages handled since a time. Do it before the reset that replays them.
Consumers that share the scope forget them too.`,
		Example: "  mqdual ctl forget payments --since -2h\n  mqdual ctl forget payments --since earliest",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return runForget(command.Context(), env, options.with(args))
		},
	}
	forget.Flags().StringVar(&options.Since, "since", "", "forget what was handled from this `TIME` on, or earliest for all")
	for _, command := range []*cobra.Command{suspend, resume, set, forget} {
		command.Flags().StringVar(&options.Cluster, "cluster", "", "every consumer of this `CLUSTER`, in place of CONSUMER")
	}
	return []*cobra.Command{status, suspend, resume, set, reload, forget}
}

// with adds the CONSUMER argument, of which there is at most one, and the assignments.
func (o Options) with(consumer []string, assignments ...string) Options {
	if len(consumer) > 0 {
		o.Consumer = &consumer[0]
	}
	o.Assignments = assignments
	return o
}
