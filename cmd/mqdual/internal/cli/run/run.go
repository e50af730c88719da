// Package run is `mqdual run`, which consumes from every cluster.
package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/sink"
)

type runFlags struct {
	only   []string
	group  string
	topics []string
	filter string
	from   string
	rate   float64

	join, changeSubscription bool
	confirm                  []string
	untilDrained             bool
	giveUpAfter, stopTimeout base.DurationFlag
	output, logFormat        string
	listen, control          string
}

// Command is `mqdual run`.
func Command(env *base.Env) *cobra.Command {
	flags := runFlags{giveUpAfter: base.DurationFlag(20 * time.Second), stopTimeout: base.DurationFlag(20 * time.Second), logFormat: "text"}
	command := &cobra.Command{
		Use:   "run",
		Short: "Consume from every cluster, each in isolation",
		Long: `Run the consumers in mqdual.yaml, or one per cluster given -g and -t. Messages go to each
consumer's sink, by default to standard output as JSON lines. An offset is committed only
past messages that the sink has accepted. Start more copies to share the work.

A changed config file, or SIGHUP, restarts only the consumers that changed. Use mqdual ctl
to watch, suspend or slow down a running consumer.`,
		Example: `  mqdual run
  mqdual run --listen :9464
  mqdual run --only payments --until-drained
  mqdual run -n a=ns1.example:9876 -n b=ns2.example:9876 -g 'audit_{cluster}' -t ORDERS --from -2h`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return run(command.Context(), env, flags) },
	}
	f := command.Flags()
	f.StringSliceVar(&flags.only, "only", nil, "run only this `CONSUMER` of the config; repeatable")
	f.StringVarP(&flags.group, "group", "g", "", "consume as this `GROUP` on every cluster, in place of the config's consumers; {cluster} and {env} are filled in")
	f.StringSliceVarP(&flags.topics, "topic", "t", nil, "with -g: the `TOPIC`; repeatable")
	f.StringVar(&flags.filter, "filter", "", "with -g: a filter `EXPR`, as 'A || B' or 'sql: amount > 100'")
	f.StringVar(&flags.from, "from", "", "with -g: where a new group starts: `START` is latest (default), earliest or a time")
	f.Float64Var(&flags.rate, "rate", 0, "with -g: at most `N` messages a second from each cluster")
	f.BoolVar(&flags.untilDrained, "until-drained", false,
		"exit once all that was stored at the start is committed; exit 1 if some is still retrying or dead")
	f.Var(&flags.giveUpAfter, "give-up-after", "with --until-drained: exit 3 when a cluster or topic is out of reach for this long")
	f.Var(&flags.stopTimeout, "stop-timeout", "how long the sink may take to finish at a stop")
	f.BoolVar(&flags.join, "join", false, "share the group with clients that are not copies of this consumer")
	f.BoolVar(&flags.changeSubscription, "change-subscription", false, "join although live members subscribe differently")
	f.StringSliceVar(&flags.confirm, "confirm", nil, "print to a terminal from this `GROUP`, which has offsets, without being asked")
	f.Var(base.ChoiceFlag(&flags.logFormat, "text", "json"), "log-format", "the log's `FORMAT` on standard error: text, json")
	f.StringVar(&flags.listen, "listen", "", "serve /healthz, /readyz and /metrics on `ADDR`, as in :9464")
	f.StringVar(&flags.control, "control", "", "the `SOCKET` for mqdual ctl, or off (default $MQDUAL_CONTROL, or one that ctl finds by itself)")
	base.AddOutputFlag(command, &flags.output, "json", "table")
	return command
}

func run(ctx context.Context, env *base.Env, flags runFlags) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	// Without this, a closed standard output would end the process before its last commit.
	// An ignored signal would be inherited by an exec sink's workers; a caught one is not.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)
	if env.Getenv("GOGC") == "" {
		// A sink is slower than the brokers, so the buffers are full, and garbage must not double them.
		defer debug.SetGCPercent(debug.SetGCPercent(30))
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	format := sink.JSON
	if flags.output == "table" {
		format = ui.AppendMessageLine
	}
	stdout := sink.NewLines(env.Out, format, func(err error) { stop(fmt.Errorf("%w: %w", errOutputBroken, err)) })
	logger := newLogger(env, flags.logFormat)
	builder := consumerBuilder{env: env, flags: flags, stdout: stdout, logger: logger, stores: embeddedStores{}}
	env.ConfigFile = env.ConfigPath() // A reload must not fall back on another file.
	running, err := service.New(service.Options{
		File: env.ConfigFile, Load: func() ([]service.Spec, error) { return loadSpecs(env, builder) },
		Options: consume.Options{
			Logger: logger, UntilDrained: flags.untilDrained,
			GiveUpAfter: time.Duration(flags.giveUpAfter), StopTimeout: time.Duration(flags.stopTimeout),
		},
	})
	if err != nil {
		return err
	}
	stopMetrics, err := serveMetrics(running, flags.listen, logger)
	if err != nil {
		return err
	}
	defer stopMetrics()
	stopControl, err := serveControl(env, running, flags.control, logger)
	if err != nil {
		return err
	}
	defer stopControl()

	err = running.Run(ctx, hangups)
	if errors.Is(err, consume.ErrUnconfirmed) {
		err = errors.Join(err, base.ExitUnconfirmed)
	}
	if cause := context.Cause(ctx); errors.Is(cause, errOutputBroken) {
		err = errors.Join(cause, err)
	}
	return err
}

var errOutputBroken = errors.New("stopped, with nothing unwritten committed, because standard output failed")
