// Package reconcile is `mqdual reconcile`, which compares two topics.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/pkg/reconcile"
)

// reconcileRun is one run of `mqdual reconcile`.
type reconcileRun struct {
	*base.Env
	reconcile.Options
	from, to, key, filter, format string
	follow                        bool

	topics [2]reconcile.Topic
	status statusLine
	// keyColumn is where the key begins in a difference's line.
	keyColumn int
}

// Command is `mqdual reconcile`.
func Command(env *base.Env) *cobra.Command {
	r := &reconcileRun{Env: env, Options: reconcile.Options{Grace: reconcile.DefaultGrace, Margin: reconcile.DefaultMargin}}
	command := &cobra.Command{
		Use:   "reconcile CLUSTER/TOPIC CLUSTER/TOPIC",
		Short: "Compare two topics message by message",
		Long: `Compare two topics over a range of time, by default the last hour, and name each message that
is missing on a side, duplicated, or different in body. A bridged copy counts at its original's
time, however late it arrived. It only reads, and does not compare order.

Exit 1 means a difference, and exit 3 that part of the range has expired or could not be read.`,
		Example: `  mqdual reconcile old/ORDERS new/ORDERS
  mqdual reconcile old/ORDERS new/ORDERS --from '2027-01-02 10:00' --to '2027-01-02 12:00' --rate 20000
  mqdual reconcile old/ORDERS new/ORDERS --key json:order.id   # a producer sends to both
  mqdual reconcile old/ORDERS new/ORDERS --follow --grace 30s`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name the two topics to compare, as in old/ORDERS new/ORDERS")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			return r.run(command.Context(), args, command.Flags().Changed)
		},
	}
	flags := command.Flags()
	flags.StringVar(&r.from, "from", "", "the range's `START`: earliest or a time (default an hour before its end; with --follow, now)")
	flags.StringVar(&r.to, "to", "", "the range's `END` (default now)")
	flags.StringVar(&r.key, "key", "id", "pair messages by this `KEY`: id, keys, tag, property:NAME or json:PATH")
	flags.StringVar(&r.filter, "filter", "", "compare only these `TAGS`, as 'A || B'")
	flags.Var((*base.DurationFlag)(&r.Grace), "grace", "how long a new message's counterpart may take")
	flags.Var((*base.DurationFlag)(&r.Margin), "margin", "how far beyond each edge of the range both sides are read")
	flags.Float64Var(&r.Rate, "rate", 0, "read at most `N` messages a second on each side")
	flags.BoolVar(&r.follow, "follow", false, "go on until interrupted, and report what is unmatched after --grace")
	base.AddOutputFlag(command, &r.format, "table", "json")
	return command
}

func (r *reconcileRun) readFlags(given func(flag string) bool) (err error) {
	if err := base.RefuseEmpty(given, map[string]string{"from": r.from, "to": r.to, "filter": r.filter}); err != nil {
		return err
	}
	if r.Key, err = message.ParseKey(r.key); err != nil {
		return config.Errorf("--key: %v", err)
	}
	if err := config.CheckRate(r.Rate); err != nil {
		return config.Errorf("--rate: %v", err)
	}
	if r.Filter, err = base.ParseTagFilter(r.filter); err != nil {
		return err
	}
	return r.readRange()
}

func (r *reconcileRun) readRange() error {
	// Store times are whole milliseconds, and a message of this one is in the range.
	now := time.Now().In(r.Options.Zone).Truncate(time.Millisecond).Add(time.Millisecond)
	if r.follow && r.to != "" {
		return config.Errorf("--to and --follow do not go together; leave one out")
	}
	to, err := config.ParseTime(cmp.Or(r.to, "now"), now, r.Options.Zone)
	if err != nil {
		return config.Errorf("--to: %v", err)
	}
	start, err := config.ParseStart(r.from, now, r.Options.Zone)
	if err != nil {
		return config.Errorf("--from: %v", err)
	}
	if r.From, r.To = start.Time, to.Time; r.To.After(now) {
		r.To = now
	}
	switch {
	case r.from == "" && !r.follow:
		r.From = r.To.Add(-time.Hour)
	case start.Latest():
		r.From = now
	}
	if r.follow {
		r.To = time.Time{}
	} else if !r.To.After(r.From) {
		return config.Errorf("the range from %s to %s is empty; give an earlier --from", r.From.Format(config.TimeLayout), r.To.Format(config.TimeLayout))
	}
	return nil
}

func openTopic(cfg *config.Config, text string) (reconcile.Topic, error) {
	slash := strings.LastIndex(text, "/")
	if slash <= 0 || slash == len(text)-1 {
		return reconcile.Topic{}, config.Errorf("%q is not CLUSTER/TOPIC, as in old/ORDERS", text)
	}
	clusters, err := base.SelectClusters(cfg, text[:slash])
	if err != nil {
		return reconcile.Topic{}, err
	}
	reader, err := cluster.NewReader(clusters[0])
	return reconcile.Topic{Reader: reader, Name: text[slash+1:]}, err
}

var errReconcileInterrupted = errors.New("interrupted before the result was known")

func (r *reconcileRun) run(ctx context.Context, args []string, given func(flag string) bool) error {
	cfg, err := r.LoadConfig()
	if err != nil {
		return err
	}
	if r.Options.Zone, _, err = r.Env.Zone(cfg); err != nil {
		return err
	}
	if err := r.readFlags(given); err != nil {
		return err
	}
	for i, text := range args {
		if r.topics[i], err = openTopic(cfg, text); err != nil {
			return err
		}
		defer r.topics[i].Reader.Close()
		r.keyColumn = max(r.keyColumn, len("duplicated on "+text)+2)
	}
	r.status.out, r.Note = r.Err, r.status.say

	comparison, err := reconcile.Plan(ctx, r.topics[0], r.topics[1], r.Options)
	if absent, ok := errors.AsType[reconcile.NoTopicError](err); ok {
		return cluster.NoSuchTopic(ctx, absent.Name, absent.Reader)
	}
	if ctx.Err() != nil {
		return errReconcileInterrupted
	}
	if err != nil {
		return err
	}
	r.sayPlan(comparison)
	defer r.boundGarbage(comparison)()
	stopProgress := r.showProgress(ctx, comparison)
	defer stopProgress()
	if r.follow {
		return r.runFollow(ctx, comparison)
	}

	report, err := comparison.Compare(ctx)
	stopProgress()
	if ctx.Err() != nil {
		return errReconcileInterrupted
	}
	if err != nil {
		return err
	}
	if err := r.writeReport(report); err != nil {
		return err
	}
	return reconcileVerdict(report.Complete, report.Equal != nil && !*report.Equal)
}

// boundGarbage keeps the heap from doubling over a large ledger, which costs next to nothing to
// collect around, as it holds no pointers. It returns the way back.
func (r *reconcileRun) boundGarbage(comparison *reconcile.Comparison) (restore func()) {
	if sizes := comparison.Sizes(); max(sizes[0], sizes[1]) < 500_000 || r.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(30)
	return func() { debug.SetGCPercent(before) }
}

func reconcileVerdict(complete, differs bool) error {
	switch {
	case !complete:
		return base.ExitIncomplete
	case differs:
		return base.ExitFound
	}
	return nil
}
