package reset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/offsets"
)

const resetJournal = "resets"

// resetFlags are shared by reset and its subcommands, of which only one runs.
type resetFlags struct {
	write.Flags
	group, output      string
	options            offsets.Options
	allowSkip          bool
	maxReplay, maxSkip int64
	timeout            base.DurationFlag
}

func (f *resetFlags) add(command *cobra.Command, groupHelp string) {
	f.Flags.Add(command)
	set := command.Flags()
	set.VarP(base.OnceFlag(&f.group), "group", "g", groupHelp)
	set.BoolVar(&f.options.Online, "online", false, "allow live members: move them, and watch until they have moved")
	set.Var(&f.timeout, "timeout", "how long to watch live members at most (default 100s)")
	set.BoolVar(&f.allowSkip, "allow-skip", false, "with --confirm, allow skipping messages")
	set.Int64Var(&f.maxSkip, "max-skip", 0, "refuse to skip more than `N` messages")
	set.Int64Var(&f.maxReplay, "max-replay", 0, "refuse to replay more than `N` messages (default 100000 with --confirm)")
}

func (f *resetFlags) addBrokers(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.options.Brokers, "broker", nil, "only the queues on the broker with this `NAME`; repeatable")
}

// resetSession is one reset command's hold on its cluster.
type resetSession struct {
	*base.Env
	flags   *resetFlags
	config  *config.Config
	zone    *time.Location
	limits  offsets.Limits
	writer  *cluster.Writer
	site    offsets.Site
	journal change.Journal
	unlock  func()
}

// openReset checks the flags and the config, and contacts nothing.
func openReset(env *base.Env, command *cobra.Command, flags *resetFlags) (*resetSession, error) {
	s := &resetSession{Env: env, flags: flags, unlock: func() {}}
	s.limits = offsets.Limits{Unattended: flags.Confirm != "", AllowSkip: flags.allowSkip}
	if command.Flags().Changed("max-replay") {
		s.limits.MaxReplay = &flags.maxReplay
	}
	if command.Flags().Changed("max-skip") {
		s.limits.MaxSkip = &flags.maxSkip
	}
	if flags.maxReplay < 0 || flags.maxSkip < 0 {
		return nil, config.Errorf("--max-replay and --max-skip count messages, and cannot be negative")
	}
	// An unset variable in a script must not widen the reset to everything.
	for _, name := range []string{"topic", "queue", "broker"} {
		if values, err := command.Flags().GetStringSlice(name); err == nil && command.Flags().Changed(name) && len(values) == 0 {
			return nil, config.Errorf("--%s is empty; give it a value, or leave it out to select all", name)
		}
	}
	var err error
	if s.config, err = env.LoadConfig(); err != nil {
		return nil, err
	}
	if s.zone, s.limits.ZoneChosen, err = env.Zone(s.config); err != nil {
		return nil, err
	}
	settings, err := flags.NamedCluster(s.config)
	if err != nil {
		return nil, err
	}
	s.writer, err = cluster.NewWriter(settings)
	return s, err
}

func (s *resetSession) close() {
	s.unlock()
	s.writer.Close()
}

// connect identifies the cluster. To write, it also locks the group before any offset is read.
func (s *resetSession) connect(ctx context.Context, group string, writing bool) (err error) {
	if writing && s.flags.Confirm != "" {
		if err := change.Confirm(s.flags.Cluster, s.flags.Confirm); err != nil {
			return err
		}
	}
	s.site.Reader = s.writer.Reader
	if s.site.Identity, s.site.Notes, err = write.Identify(ctx, s.config, s.site.Reader); err != nil || !writing {
		return err
	}
	state, err := change.FindState(s.Getenv)
	if err != nil {
		return err
	}
	unlock, err := state.Lock(s.site.Identity, group)
	if err == nil {
		s.journal, s.unlock = state.Journal(resetJournal), unlock
	}
	return err
}

// noteDeduplication warns of a replay that the config's own consumers would drop as repeats.
func (s *resetSession) noteDeduplication(record *offsets.Record) {
	if record.Replay == 0 {
		return
	}
	since := "TIME"
	if record.ReplaySpan != nil {
		since = record.ReplaySpan.First.In(s.zone).Format(time.RFC3339)
	} else if record.Target.Time != nil {
		since = record.Target.Time.In(s.zone).Format(time.RFC3339)
	}
	for _, name := range s.config.ConsumerNames() {
		if consumer := s.config.Consumers[name]; consumer.Cluster == s.flags.Cluster && consumer.Group == record.Group && consumer.Deduplicates() {
			record.Notes = append(record.Notes, fmt.Sprintf("Consumer %s deduplicates, and drops the replayed messages that it remembers. To let them through, first run: %s",
				name, shellescape.QuoteCommand([]string{"mqdual", "ctl", "forget", name, "--since", since})))
		}
	}
}

// preview shows a plan and says how to go on. With --online it also tries the guards for that.
func (s *resetSession) preview(ctx context.Context, plan *offsets.Plan, savedAs string) error {
	if err := s.show(&plan.Record, true); err != nil {
		return err
	}
	if s.flags.options.Online {
		if err := plan.Check(ctx); err != nil {
			return err
		}
	}
	next := "add --execute."
	switch {
	case savedAs != "":
		next = "run: " + s.commandFor("apply", savedAs, &plan.Record)
	case len(plan.Members) > 0 && !s.flags.options.Online:
		next = "stop the members and add --execute, or add --execute --online."
	}
	fmt.Fprintf(s.Err, "\nThis is a preview, and nothing was written. To carry it out, %s\n", ui.Safe(next))
	if refusal, ok := errors.AsType[*change.Refusal](s.limits.Check(&plan.Record)); ok {
		fmt.Fprintf(s.Err, "That would be refused: %s.\n%s\n", ui.Safe(refusal.Reason), ui.Safe(refusal.Next))
	}
	if plan.Incomplete() {
		return base.ExitIncomplete
	}
	return nil
}

// carryOut takes a plan through the guards and the confirmation to its result.
func (s *resetSession) carryOut(ctx context.Context, plan *offsets.Plan) error {
	asking := s.flags.Confirm == ""
	if asking {
		// On stderr, like the prompt: stdout may be a file.
		if err := s.writeReset(s.Err, &plan.Record, true); err != nil {
			return err
		}
		fmt.Fprintln(s.Err)
	}
	check := func() error { return cmp.Or(plan.Check(ctx), s.limits.Check(&plan.Record)) }
	if err := check(); err != nil {
		return err
	}
	if err := write.Confirm(ctx, s.Env, s.flags.Flags, plan.Identity, "reset group "+plan.Group); err != nil {
		return err
	}
	if asking || len(plan.Members) > 0 {
		if err := plan.Refresh(ctx); err != nil {
			return err
		}
		if err := check(); err != nil {
			return err
		}
	}
	if !asking {
		// The result lists them too, but only after a watch that may be cut short.
		for _, member := range plan.Members {
			fmt.Fprintln(s.Err, "Moving member", ui.Safe(member.String()))
		}
	}
	result, err := plan.Execute(ctx, offsets.Execution{
		Writer: s.writer, Journal: s.journal, Timeout: time.Duration(s.flags.timeout), Watching: s.watching(plan),
	})
	if result == nil {
		return err
	}
	if err != nil {
		fmt.Fprintln(s.Err, "mqdual:", ui.Safe(err.Error()))
	}
	withFacts := !asking || !ui.IsTerminal(s.Out)
	if unconfirmed := result.Unconfirmed(); len(unconfirmed) > 0 && !plan.Recorded() {
		return errors.Join(s.show(result, withFacts), base.ExitUnconfirmed, fmt.Errorf(
			"the offsets are at their targets, but NOT confirmed:\n%sTo finish it, run this command again", describeUnconfirmed(unconfirmed)))
	}
	return s.conclude(result, plan.Changes(), withFacts)
}

// watching says once that a wait begins, and on a terminal also how far it has come.
func (s *resetSession) watching(plan *offsets.Plan) func(int, time.Duration) {
	begun := false
	return func(verified int, timeout time.Duration) {
		if !begun {
			fmt.Fprintf(s.Err, "Reset %s is written. Watching the members for up to %s; do not stop or restart them until it is verified.\n", plan.ID, timeout)
		} else if ui.IsTerminal(s.Err) {
			fmt.Fprintf(s.Err, "  %d of %d queues verified\n", verified, len(plan.Queues))
		}
		begun = true
	}
}

// conclude shows the result, with the facts unless they are on the screen already, and what to do next.
func (s *resetSession) conclude(result *offsets.Record, wrote, withFacts bool) error {
	err := s.show(result, withFacts)
	unconfirmed := result.Unconfirmed()
	again := func(verb string) string { return s.commandFor(verb, result.ID, result) }
	if len(unconfirmed) > 0 {
		return errors.Join(err, base.ExitUnconfirmed, fmt.Errorf("reset %s is NOT confirmed on %d of %s:\n%sTo finish it: %s\nTo revert it: %s",
			result.ID, len(unconfirmed), words.Count(len(result.Queues), "queue"), describeUnconfirmed(unconfirmed), again("resume"), again("undo")))
	}
	verdict := s.Palette(s.Err).Good("Verified")
	switch {
	case !wrote:
		fmt.Fprintf(s.Err, "\n%s: there was nothing left to write.\n", verdict)
	case slices.ContainsFunc(result.Queues, func(move offsets.Move) bool { return move.From != nil }):
		fmt.Fprintf(s.Err, "\n%s on %s. To revert it: %s\n", verdict, words.Count(len(result.Queues), "queue"), ui.Safe(again("undo")))
	default:
		fmt.Fprintf(s.Err, "\n%s on %s, and recorded as %s.\n", verdict, words.Count(len(result.Queues), "queue"), result.ID)
	}
	return err
}

func (s *resetSession) show(record *offsets.Record, withFacts bool) error {
	if s.flags.output == "json" {
		return ui.WriteJSON(s.Out, record)
	}
	return s.writeReset(s.Out, record, withFacts)
}
