package dlq

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/dlq"
)

type redriveRun struct {
	dlqRun
	execute bool
	rate    float64
}

func dlqRedriveCommand(env *base.Env) *cobra.Command {
	r := &redriveRun{dlqRun: dlqRun{Env: env}}
	command := &cobra.Command{
		Use:   "redrive --cluster NAME -g GROUP",
		Short: "Send dead letters again, to that group only",
		Long: `Send dead letters to the group's retry topic, which no other subscriber reads. Each keeps
its id, keys, tag and properties, and is read back.

Without --execute this is a preview, and writes nothing. A letter is redriven once, so
to resume, or to send what a filter left out, run the command again.

Exit codes: 0 done, 2 bad usage, 3 could not read, 4 refused and nothing written,
5 not every selected letter was redriven.`,
		Example: `  # Preview, try one, then send the rest
  mqdual dlq redrive --cluster orders -g billing
  mqdual dlq redrive --cluster orders -g billing --limit 1 --execute
  mqdual dlq redrive --cluster orders -g billing --execute

  # From a runbook
  mqdual dlq redrive --cluster orders -g billing -t PAYMENTS --from -2h --rate 500 --execute --confirm orders`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return r.redrive(command) },
	}
	r.Add(command)
	r.addFilterFlags(command)
	set := command.Flags()
	set.BoolVar(&r.execute, "execute", false, "send the letters, once confirmed")
	set.Float64Var(&r.rate, "rate", dlq.DefaultRate, "at most `N` letters a second; 0 is no limit")
	set.BoolVar(&r.filter.Redriven, "again", false, "also send those that have been redriven")
	base.AddOutputFlag(command, &r.output, "table", "json")
	return command
}

func (r *redriveRun) redrive(command *cobra.Command) error {
	ctx := command.Context()
	if err := config.CheckRate(r.rate); err != nil {
		return config.Errorf("--rate: %v", err)
	}
	if err := r.open(command); err != nil {
		return err
	}
	settings, err := r.NamedCluster(r.config)
	if err != nil {
		return err
	}
	asking := r.Flags.Confirm == ""
	if r.execute && !asking {
		if err := change.Confirm(settings.Name, r.Flags.Confirm); err != nil {
			return err
		}
	}
	writer, err := cluster.NewWriter(settings)
	if err != nil {
		return err
	}
	defer writer.Close()
	identity, notes, err := write.Identify(ctx, r.config, writer.Reader)
	if err != nil {
		return err
	}
	var state change.State
	if r.execute {
		if state, err = change.FindState(r.Getenv); err != nil {
			return err
		}
		// Before anything is read, or two runs would both send the same letters.
		unlock, err := state.Lock(identity, r.group)
		if err != nil {
			return err
		}
		defer unlock()
	}

	plan, err := dlq.NewPlan(ctx, writer.Reader, identity, notes, r.group, r.filter)
	if err != nil {
		return err
	}
	if !r.execute || !plan.Writes() {
		return r.preview(plan)
	}
	if asking {
		// On stderr, like the prompt: stdout may be a file.
		if err := r.writeRedrive(r.Err, &plan.Record); err != nil {
			return err
		}
		fmt.Fprintln(r.Err)
	}
	if err := write.Confirm(ctx, r.Env, r.Flags, identity, fmt.Sprintf("redrive %s to group %s", words.Count(plan.Selected, "dead letter"), r.group)); err != nil {
		return err
	}
	result, err := plan.Execute(ctx, dlq.Execution{Writer: writer, Journal: state.Journal("redrives"), Rate: r.rate, Progress: r.progress(plan.Selected)})
	if result == nil {
		return err
	}
	if !asking || r.output == "json" || !ui.IsTerminal(r.Out) {
		err = errors.Join(err, r.show(result))
	}
	return errors.Join(err, r.conclude(result), r.unreadLetters(result.Summary))
}

func (r *redriveRun) preview(plan *dlq.Plan) error {
	if r.execute && plan.Complete {
		plan.Status = dlq.Verified
	}
	err := r.show(&plan.Record)
	if plan.Selected > 0 && !r.execute {
		fmt.Fprintln(r.Err, "\nThis is a preview, and nothing was written. To carry it out, add --execute.")
	} else if plan.Complete {
		fmt.Fprintln(r.Err, "\nThere is nothing to redrive, and nothing was written.")
	}
	return errors.Join(err, r.unreadLetters(plan.Summary))
}

func (r *redriveRun) show(record *dlq.Record) error {
	if r.output == "json" {
		return ui.WriteJSON(r.Out, record)
	}
	return r.writeRedrive(r.Out, record)
}

// progress reports every few seconds, on a terminal.
func (r *redriveRun) progress(selected int64) func(int64) {
	last := time.Now()
	return func(redriven int64) {
		if ui.IsTerminal(r.Err) && time.Since(last) > 3*time.Second {
			last = time.Now()
			fmt.Fprintf(r.Err, "  %s of %s redriven\n", humanize.Comma(redriven), humanize.Comma(selected))
		}
	}
}

func (r *redriveRun) conclude(result *dlq.Record) error {
	if result.Status != dlq.Verified {
		outcome := fmt.Sprintf("%s of %s redriven", humanize.Comma(result.Redriven), words.Count(result.Selected, "dead letter"))
		if result.Bounced > 0 {
			outcome += fmt.Sprintf(", %s bounced", humanize.Comma(result.Bounced))
		}
		return errors.Join(base.ExitUnconfirmed, fmt.Errorf("redrive %s is NOT complete, with %s: %s.\nNothing is lost. The same command goes on from here", result.ID, outcome, result.Reason))
	}
	fmt.Fprintf(r.Err, "\n%s: %s read back from the group's retry topic, and recorded as %s.\n",
		r.Palette(r.Err).Good("Verified"), words.Count(result.Redriven, "letter"), result.ID)
	return nil
}
