package dlq

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/dlq"
	"github.com/mqdual/mqdual/pkg/lag"
)

// RedriveOptions are those of `dlq redrive`.
type RedriveOptions struct {
	write.Options
	Selection
	Kind    Kind
	Execute bool
}

// Kind has the options that a new redrive shares with one that is resumed.
type Kind struct{ Rate float64 }

// Stored implements write.Kind.
func (*Kind) Stored() change.Kind { return dlq.NewKind(dlq.Options{}) }

// Open implements write.Kind.
func (k *Kind) Open(session *write.Session) (change.Kind, write.View, error) {
	options, v, err := k.open(session)
	return dlq.NewKind(options), v, err
}

func (k *Kind) open(session *write.Session) (dlq.Options, *view, error) {
	if err := config.CheckRate(k.Rate); err != nil {
		return dlq.Options{}, nil, config.Errorf("--rate: %v", err)
	}
	v := &view{Session: session, rate: k.Rate}
	return dlq.Options{Rate: k.Rate, Progress: v.progress}, v, nil
}

func runRedrive(ctx context.Context, env *base.Env, options RedriveOptions) error {
	session, err := write.Open(env, options.Options, options.Execute)
	if err != nil {
		return err
	}
	defer session.Close()
	sending, v, err := options.Kind.open(session)
	if err != nil {
		return err
	}
	group, filter, err := options.parse(session.Zone)
	if err != nil {
		return err
	}
	plan, err := dlq.Propose(ctx, session.Session, group, filter, sending)
	if err != nil {
		return err
	}
	if options.Execute && plan.Changes() {
		return session.Run(ctx, plan, v)
	}

	preview := plan.Preview()
	record := recordOf(preview)
	if options.Execute && record.Complete {
		record.Status = change.Verified
	}
	err = session.Print(v, preview, true)
	if record.Selected > 0 && !options.Execute {
		fmt.Fprintln(env.Err, "\nThis is a preview, and nothing was written. To carry it out, add --execute.")
	} else if record.Complete {
		fmt.Fprintln(env.Err, "\nThere is nothing to redrive, and nothing was written.")
	}
	return errors.Join(err, unreadLetters(record.Cluster, record.Summary))
}

// view is the write.View of redrives.
type view struct {
	*write.Session
	rate     float64
	reported time.Time
}

func recordOf(entry *change.Entry) *dlq.Record { return entry.Steps[0].(*dlq.Record) }

// Table shows nothing without the facts, as its rows have no status.
func (v *view) Table(w io.Writer, entry *change.Entry, withFacts bool) error {
	if !withFacts {
		return nil
	}
	record := recordOf(entry)
	colours := v.Env.Palette(w)
	out := bufio.NewWriter(w)
	if err := writeKinds(out, colours, v.Zone, record.Kinds); err != nil {
		return err
	}
	if len(record.Kinds) > 0 {
		fmt.Fprintln(out)
	}
	write.Identity(out, colours, record.Identity)
	write.Fact(out, "Group", colours.Bold(ui.Safe(record.Group))+"; no other subscriber gets them")
	switch {
	case record.Members == nil:
	case *record.Members == 0:
		write.Fact(out, "Members", colours.Warn("none online, so the letters wait in the group's retry topic"))
	default:
		write.Fact(out, "Members", fmt.Sprintf("%d online", *record.Members))
	}
	write.Fact(out, "Filter", ui.Safe(cmp.Or(describeFilter(record.Filter), "none")))
	send := colours.Bold(words.Count(record.Selected, "dead letter"))
	if v.rate > 0 && record.Selected > 0 {
		send += fmt.Sprintf(" at %s a second, in about %s", humanize.Commaf(v.rate), lag.Duration(max(float64(record.Selected)/v.rate, 1)))
	}
	write.Fact(out, "Redrive", send)
	if record.RedrivenBefore > 0 {
		write.Fact(out, "Left out", words.Count(record.RedrivenBefore, "letter")+" redriven before")
	}
	if !record.Complete {
		write.Fact(out, "Left out", colours.Bad("what could not be read; a later run will find it"))
	}
	write.Notes(out, colours, record.Notes)
	return out.Flush()
}

// Action implements write.View.
func (v *view) Action(preview *change.Entry, _ string) string {
	record := recordOf(preview)
	return "redrive " + words.Count(record.Selected, "dead letter") + " to group " + record.Group
}

// Starting implements write.View.
func (v *view) Starting(*change.Entry) { v.reported = time.Now() }

// progress reports every few seconds, on a terminal.
func (v *view) progress(redriven, selected int64) {
	if ui.IsTerminal(v.Env.Err) && time.Since(v.reported) > 3*time.Second {
		v.reported = time.Now()
		fmt.Fprintf(v.Env.Err, "  %s of %s redriven\n", humanize.Comma(redriven), humanize.Comma(selected))
	}
}

// Conclude implements write.View.
func (v *view) Conclude(result *change.Result) error {
	record := recordOf(result.Entry)
	unread := unreadLetters(record.Cluster, record.Summary)
	if record.Status == change.Verified {
		fmt.Fprintf(v.Env.Err, "\n%s: %s read back from the group's retry topic, and recorded as %s.\n",
			v.Env.Palette(v.Env.Err).Good("Verified"), words.Count(record.Redriven, "letter"), record.ID)
		return unread
	}
	outcome := humanize.Comma(record.Redriven) + " of " + words.Count(record.Selected, "dead letter") + " redriven"
	if record.Bounced > 0 {
		outcome += ", " + humanize.Comma(record.Bounced) + " bounced"
	}
	failure := fmt.Errorf("redrive %s is NOT complete, with %s: %s.\nNothing is lost. To finish it: %s",
		record.ID, outcome, record.Reason, v.CommandLine(result.Entry, "resume", record.ID))
	return errors.Join(base.ExitUnconfirmed, failure, unread)
}
