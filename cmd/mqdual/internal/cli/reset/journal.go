package reset

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/offsets"
)

func resetApplyCommand(env *base.Env, flags *resetFlags) *cobra.Command {
	return recordCommand(env, flags, offsets.Apply, &cobra.Command{
		Use:   "apply PLAN --cluster NAME",
		Short: "Carry out exactly the plan that --save wrote",
		Example: `  mqdual reset --cluster orders -g billing -t PAYMENTS --to '2027-01-02 10:00' --save plan.json
  mqdual reset apply plan.json --cluster orders`,
	})
}

func resetResumeCommand(env *base.Env, flags *resetFlags) *cobra.Command {
	command := recordCommand(env, flags, offsets.Resume, &cobra.Command{
		Use:   "resume ID|FILE|last --cluster NAME",
		Short: "Finish a reset that was interrupted or not confirmed",
		Example: `  mqdual reset history
  mqdual reset resume 20270102-100000-3f9a1c --cluster orders`,
	})
	flags.addBrokers(command)
	return command
}

func resetUndoCommand(env *base.Env, flags *resetFlags) *cobra.Command {
	command := recordCommand(env, flags, offsets.Undo, &cobra.Command{
		Use:   "undo ID|FILE|last --cluster NAME",
		Short: "Restore the offsets from before a reset",
		Example: `  mqdual reset undo last --cluster orders -g billing

  # On any machine, from the reset's JSON result. Undoing a replay skips messages.
  mqdual reset undo result.json --cluster orders --confirm orders --allow-skip`,
	})
	flags.addBrokers(command)
	return command
}

type recordPlanner func(context.Context, offsets.Site, *offsets.Record, offsets.Options) (*offsets.Plan, error)

// recordCommand completes a command that makes its plan from a record, and writes once confirmed.
func recordCommand(env *base.Env, flags *resetFlags, planner recordPlanner, command *cobra.Command) *cobra.Command {
	flags.add(command, "the `GROUP` that it must be for, and whose newest reset 'last' is")
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return config.Errorf("say which one, as in: mqdual reset %s", command.Use)
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		session, err := openReset(env, command, flags)
		if err != nil {
			return err
		}
		defer session.close()
		record, err := session.lockRecord(ctx, args[0], command.Name() == "resume")
		if err != nil {
			return err
		}
		plan, err := planner(ctx, session.site, record, flags.options)
		if err != nil {
			return err
		}
		if plan.Status == offsets.Verified {
			return session.conclude(&plan.Record, false, true)
		}
		session.noteDeduplication(&plan.Record)
		return session.carryOut(ctx, plan)
	}
	return command
}

// lockRecord finds a record and locks its group.
func (s *resetSession) lockRecord(ctx context.Context, reference string, resuming bool) (*offsets.Record, error) {
	state, err := change.FindState(s.Getenv)
	if err != nil {
		return nil, err
	}
	record, err := offsets.Find(state.Journal(resetJournal), reference, s.flags.Cluster, s.flags.group)
	if err != nil {
		return nil, err
	}
	if err := s.connect(ctx, record.Group, true); err != nil || !resuming {
		return record, err
	}
	return offsets.Resumable(s.journal, record)
}

func resetHistoryCommand(env *base.Env, flags *resetFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "history",
		Short: "List the resets in this machine's journal, newest first",
		Example: `  mqdual reset history
  mqdual reset history --cluster orders -g billing -o json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return resetHistory(env, flags) },
	}
	command.Flags().StringVar(&flags.Cluster, "cluster", "", "only the cluster with this `NAME`")
	command.Flags().StringVarP(&flags.group, "group", "g", "", "only this `GROUP`")
	return command
}

func resetHistory(env *base.Env, flags *resetFlags) error {
	cfg, err := env.LoadConfig()
	if err != nil {
		return err
	}
	zone, _, err := env.Zone(cfg)
	if err != nil {
		return err
	}
	state, err := change.FindState(env.Getenv)
	if err != nil {
		return err
	}
	all, unread := offsets.ReadHistory(state.Journal(resetJournal))
	if unread != nil {
		unread = errors.Join(unread, base.ExitIncomplete)
	}
	history, undoneBy := all.Of(flags.Cluster, flags.group), all.UndoneBy()
	if flags.output == "json" {
		return errors.Join(unread, ui.WriteJSON(env.Out, struct {
			Schema int             `json:"schema"`
			Resets offsets.History `json:"resets"`
		}{offsets.Schema, history}))
	}
	if len(history) == 0 {
		fmt.Fprintf(env.Err, "No such reset is recorded in %s.\n", ui.Safe(string(state.Journal(resetJournal))))
		return unread
	}
	colours, open := env.Palette(env.Out), false
	rows := make([][]string, len(history))
	for i, r := range history {
		outcome := resetStatus(colours, r.Status)
		switch {
		case r.Status == offsets.Started && undoneBy[r.ID] != "":
			outcome = "interrupted"
		case r.Status == offsets.Started:
			outcome = colours.Bad("interrupted, or still running")
		case r.Status == offsets.Unverified:
			outcome += fmt.Sprintf(" on %d of %d queues", len(r.Unconfirmed()), len(r.Queues))
		}
		if undo := undoneBy[r.ID]; undo != "" {
			outcome += ", undone by " + undo
		} else {
			open = open || r.Status != offsets.Verified
		}
		rows[i] = []string{
			r.ID, r.Time.In(zone).Format("2006-01-02 15:04:05 MST"), ui.Safe(r.Cluster), ui.Safe(r.Group), ui.Safe(words.List(r.Topics())),
			ui.Safe(r.Target.Text), humanize.Comma(r.Replay), humanize.Comma(r.Skip), outcome,
		}
	}
	err = ui.WriteTable(env.Out, []string{"ID", "TIME", "CLUSTER", "GROUP", "TOPICS", "TARGET", "REPLAY", "SKIP", "STATUS"}, rows, 6, 7)
	if open {
		fmt.Fprintln(env.Err, "\nFinish a reset with 'mqdual reset resume ID --cluster NAME', or revert it with 'mqdual reset undo ID --cluster NAME'.")
	}
	return errors.Join(unread, err)
}
