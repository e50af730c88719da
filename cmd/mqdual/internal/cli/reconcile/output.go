package reconcile

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/reconcile"
)

// statusLine is a line at the bottom of a terminal that is drawn over, with lasting lines above it.
type statusLine struct {
	mu    sync.Mutex
	out   io.Writer
	drawn bool
}

func (s *statusLine) draw(text string) {
	s.above(func() {
		fmt.Fprint(s.out, text)
		s.drawn = text != ""
	})
}

// above wipes the line, so that write can use the terminal.
func (s *statusLine) above(write func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drawn {
		fmt.Fprint(s.out, "\r\x1b[K")
	}
	s.drawn = false
	write()
}

func (s *statusLine) say(text string) { s.above(func() { fmt.Fprintln(s.out, ui.Safe(text)) }) }

func (r *reconcileRun) sayPlan(comparison *reconcile.Comparison) {
	from, to := "the first message", "until interrupted"
	if !r.From.IsZero() {
		from = r.From.Format(config.TimeLayout)
	}
	if !r.follow {
		to = "to " + r.To.Format(config.TimeLayout)
	}
	r.status.say(fmt.Sprintf("Comparing by %s from %s %s.", r.Key, from, to))
	if !comparison.Reachable() {
		return
	}
	sizes := comparison.Sizes()
	plan := fmt.Sprintf("Reading %s on %s and %s on %s, with a margin of %s", words.Count(sizes[0], "message"), r.topics[0],
		humanize.Comma(sizes[1]), r.topics[1], r.Margin)
	larger := max(sizes[0], sizes[1])
	if r.Rate > 0 {
		plan += fmt.Sprintf("; about %s at this --rate", time.Duration(min(float64(larger)/r.Rate, 1e9))*time.Second)
	}
	if memory := uint64(larger) * reconcile.BytesPerMessage; memory > 500e6 {
		plan += "; that takes about " + humanize.Bytes(memory) + " of memory"
	}
	r.status.say(plan + ".")
}

// showProgress draws on a terminal until stop is called, which may be more than once.
func (r *reconcileRun) showProgress(ctx context.Context, comparison *reconcile.Comparison) (stop func()) {
	if !ui.IsTerminal(r.Err) || r.Getenv("TERM") == "dumb" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for start := time.Now(); cluster.Sleep(ctx, 200*time.Millisecond) == nil; {
			read, planned := comparison.Progress()
			text := "Read " + words.Count(read, "message")
			if 0 < read && read < planned && !r.follow {
				left := time.Duration(float64(time.Since(start)) * float64(planned-read) / float64(read))
				text += fmt.Sprintf(" of %s (%d%%), %s left", humanize.Comma(planned), 100*read/planned, left.Round(time.Second))
			}
			r.status.draw(text)
		}
		r.status.draw("")
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}

// writeDifference writes one line. There can be millions, so they are not aligned as a table.
func (r *reconcileRun) writeDifference(out *bufio.Writer, d reconcile.Difference) {
	line := append(out.AvailableBuffer(), d.Kind...)
	switch {
	case d.Side != "":
		line = append(append(line, " on "...), d.Side...)
	case d.Kind == reconcile.Different:
		line = append(line, " in body"...)
	}
	for len(line) < r.keyColumn {
		line = append(line, ' ')
	}
	line = append(append(line, d.Key...), "  "...)
	line = append(d.Messages[0].FirstStoredAt.In(r.Options.Zone).AppendFormat(line, "2006-01-02T15:04:05.000Z07:00"), ' ')
	for _, at := range d.Messages {
		line = fmt.Appendf(line, " %s/%s %s:%d@%d", at.Cluster, at.Topic, at.Broker, at.Queue, at.Offset)
	}
	if max(d.Copies[0], d.Copies[1]) > 1 {
		line = fmt.Appendf(line, "  copies %d and %d", d.Copies[0], d.Copies[1])
	}
	_, _ = out.WriteString(ui.Safe(string(line)) + "\n") // The writer keeps its error for Flush.
}

func (r *reconcileRun) writeReport(report *reconcile.Report) error {
	out := bufio.NewWriterSize(r.Out, 64<<10)
	write := r.writeReportText
	if r.format == "json" {
		write = writeReportJSON
	}
	if err := write(out, report); err != nil {
		return err
	}
	err := out.Flush()
	for i, side := range report.Sides {
		r.sayTrouble(r.topics[i], side.Errors)
	}
	for _, note := range report.Notes {
		r.status.say("note: " + note)
	}
	return err
}

func (r *reconcileRun) sayTrouble(side reconcile.Topic, reasons []string) {
	const most = 10
	if len(reasons) > most {
		reasons = append(reasons[:most:most], fmt.Sprintf("and %d more", len(reasons)-most))
	}
	for _, reason := range reasons {
		r.status.say("error: " + side.String() + ": " + reason)
	}
}

// writeReportJSON writes one document, with a line for each difference.
func writeReportJSON(out *bufio.Writer, report *reconcile.Report) error {
	head, err := ui.MarshalJSON(report)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, `%s,"differences":[`, head[:len(head)-1])
	separator := "\n"
	for d := range report.Differences {
		line, err := ui.MarshalJSON(d)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s", separator, line)
		separator = ",\n"
	}
	_, err = out.WriteString("]}\n")
	return err
}

func (r *reconcileRun) writeReportText(out *bufio.Writer, report *reconcile.Report) error {
	count := int64(0)
	for d := range report.Differences {
		r.writeDifference(out, d)
		count++
	}
	if count > 0 {
		fmt.Fprintln(out)
	}
	figure := func(count *int64) string {
		if count == nil {
			return "?"
		}
		return humanize.Comma(*count)
	}
	var rows [][]string
	for i, side := range report.Sides {
		rows = append(rows, []string{ui.Safe(r.topics[i].String()), figure(side.Messages), figure(side.Missing), figure(side.Duplicated), ui.Safe(words.List(side.Brokers))})
	}
	if err := ui.WriteTable(out, []string{"SIDE", "MESSAGES", "MISSING", "DUPLICATED", "BROKERS"}, rows, 1, 2, 3); err != nil {
		return err
	}

	colours := r.Palette(r.Out)
	var verdict []string
	switch {
	case report.Equal == nil:
	case !*report.Equal && report.Different > 0:
		verdict = append(verdict, colours.Bad(fmt.Sprintf("%s, %s of them in body.", words.Count(count-report.Unknown, "difference"), humanize.Comma(report.Different))))
	case !*report.Equal:
		verdict = append(verdict, colours.Bad(words.Count(count-report.Unknown, "difference")+"."))
	case *report.Sides[0].Messages+*report.Sides[1].Messages == 0:
		verdict = append(verdict, colours.Warn("Neither side has a message in the range."))
	default:
		verdict = append(verdict, colours.Good("The topics are equal in the range."),
			"That goes for keys and bodies; order was not compared.")
	}
	if !report.Complete {
		verdict = append(verdict, colours.Warn("Incomplete: part of the range has expired, was compacted or could not be read."))
	}
	if report.Unknown > 0 {
		verdict = append(verdict, colours.Warn(words.Count(report.Unknown, "message")+" could not be judged."))
	}
	_, err := fmt.Fprintf(out, "\n%s\n", strings.Join(verdict, " "))
	return err
}

func (r *reconcileRun) runFollow(ctx context.Context, comparison *reconcile.Comparison) error {
	for _, note := range comparison.Expiries() {
		r.status.say("note: " + note)
	}
	out := bufio.NewWriterSize(r.Out, 64<<10)
	standing, err := comparison.Follow(ctx, reconcile.Watcher{
		Differences: func(differences []reconcile.Difference) (err error) {
			r.status.above(func() { err = r.writeNews(out, differences) })
			return err
		},
		Trouble: func(side reconcile.Topic, reasons []string) {
			if r.sayTrouble(side, reasons); len(reasons) == 0 {
				r.status.say("note: " + side.String() + " can be read again")
			}
		},
	})
	if err != nil {
		return err
	}
	r.status.say(fmt.Sprintf("Compared %s on %s with %s on %s: %s unmatched after the grace time, and %s still within it.",
		words.Count(standing.Messages[0], "message"), r.topics[0], humanize.Comma(standing.Messages[1]), r.topics[1],
		humanize.Comma(standing.Open), humanize.Comma(standing.Waiting)))
	if !standing.Complete {
		r.status.say("Incomplete: some messages had expired, or were not read by the end.")
	}
	return reconcileVerdict(standing.Complete, standing.Open > 0)
}

func (r *reconcileRun) writeNews(out *bufio.Writer, differences []reconcile.Difference) error {
	for _, d := range differences {
		if r.format != "json" {
			r.writeDifference(out, d)
			continue
		}
		line, err := ui.MarshalJSON(d)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n", line)
	}
	return out.Flush()
}
