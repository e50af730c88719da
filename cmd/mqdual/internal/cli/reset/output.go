package reset

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/offsets"
)

// writeReset writes the queues first, so that however many there are, the cluster and the totals
// are on the screen next to the prompt.
func (s *resetSession) writeReset(w io.Writer, record *offsets.Record, withFacts bool) error {
	colours, out := s.Palette(w), bufio.NewWriter(w)
	header := []string{"TOPIC", "QUEUE", "FROM", "TO", "REPLAY", "SKIP", "STATUS"}
	rows := make([][]string, len(record.Queues))
	for i, move := range record.Queues {
		rows[i] = []string{
			ui.Safe(move.Topic), fmt.Sprintf("%s:%d", ui.Safe(move.Broker), move.Queue), offsets.Offset(move.From), strconv.FormatInt(move.To, 10),
			humanize.Comma(move.Replay), humanize.Comma(move.Skip), resetStatus(colours, move.Status),
		}
	}
	if err := ui.WriteTable(out, header, rows, 2, 3, 4, 5); err != nil {
		return err
	}
	if withFacts {
		fmt.Fprintln(out)
		s.writeResetFacts(out, colours, record)
	}
	return out.Flush()
}

func resetStatus(p ui.Palette, status offsets.Status) string {
	switch status {
	case offsets.Planned:
		return string(status)
	case offsets.Verified:
		return p.Good(string(status))
	}
	return p.Bad(ui.Safe(string(status)))
}

func (s *resetSession) writeResetFacts(w io.Writer, colours ui.Palette, r *offsets.Record) {
	fact := func(label, text string) { write.Fact(w, label, text) }
	write.Identity(w, colours, r.Identity)

	group := colours.Bold(ui.Safe(r.Group))
	if len(r.Create) > 0 {
		group += colours.Warn(ui.Safe(", new on " + words.List(slices.Sorted(maps.Keys(r.Create)))))
	}
	fact("Group", group)
	if len(r.Members) == 0 {
		fact("Members", "none online")
	} else {
		fact("Members", colours.Warn(fmt.Sprintf("%d online", len(r.Members))))
	}
	for _, member := range r.Members {
		fact("", ui.Safe(member.String()))
	}

	fact("Target", ui.Safe(r.Target.Text))
	fact("Replay", upTo(r.ReplayAtMost)+s.describeMessages(r.Replay, r.ReplaySpan, colours.Bold))
	fact("Skip", s.describeMessages(r.Skip, r.SkipSpan, colours.Bad))
	fact("Backlog", words.Count(r.Backlog(), "message")+" after the reset")
	switch {
	case r.Retries == nil:
		fact("Retries", "unknown, not reset")
	case *r.Retries == 0:
		fact("Retries", "none pending")
	default:
		fact("Retries", colours.Warn(words.Count(*r.Retries, "retry")+" pending, not reset"))
	}
	switch {
	case r.DeadLetters == nil:
		fact("Dead letters", "unknown, not reset")
	case *r.DeadLetters > 0:
		fact("Dead letters", colours.Warn(words.Count(*r.DeadLetters, "dead letter")+", not reset"))
	}
	for _, note := range r.Notes {
		fact("Note", colours.Warn(ui.Safe(note)))
	}
}

// upTo goes before a count that is an upper bound.
func upTo(atMost bool) string {
	if atMost {
		return "up to "
	}
	return ""
}

func (s *resetSession) describeMessages(count int64, span *offsets.Span, stress func(string) string) string {
	if count == 0 {
		return "nothing"
	}
	text := stress(words.Count(count, "message"))
	if span != nil {
		const clock = "2006-01-02 15:04:05.000"
		text += ", stored " + span.First.In(s.zone).Format(clock) + " to " + span.Last.In(s.zone).Format(config.TimeLayout)
	}
	return text
}

// describeUnconfirmed names every queue, on one line for each reason.
func describeUnconfirmed(moves []offsets.Move) string {
	var reasons []string
	names := map[string][]string{}
	for _, move := range moves {
		reason := fmt.Sprintf("%s: %s", move.Status, move.Reason)
		if names[reason] == nil {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], move.Name())
	}
	var text strings.Builder
	for _, reason := range reasons {
		fmt.Fprintf(&text, "  %s\n    %s\n", strings.Join(names[reason], ", "), reason)
	}
	return text.String()
}

// commandFor is a subcommand to paste into a shell, which reaches the cluster as this command did.
func (s *resetSession) commandFor(verb, reference string, record *offsets.Record) string {
	args := []string{"mqdual", "reset", verb, reference, "--cluster", s.flags.Cluster}
	if s.ConfigFile != "" {
		args = append(args, "--config", s.ConfigFile)
	}
	for _, spec := range s.NameServers {
		args = append(args, "-n", spec)
	}
	if len(record.Members) > 0 {
		args = append(args, "--online")
	}
	return shellescape.QuoteCommand(args)
}
