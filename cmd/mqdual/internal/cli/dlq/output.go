package dlq

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/dlq"
	"github.com/mqdual/mqdual/pkg/lag"
)

func (r *dlqRun) writeKinds(w io.Writer, kinds []dlq.Kind) error {
	if len(kinds) == 0 {
		return nil
	}
	rows := make([][]string, len(kinds))
	for i, kind := range kinds {
		rows[i] = []string{
			ui.Safe(kind.Topic), ui.Safe(cmp.Or(kind.Tag, "-")), humanize.Comma(kind.Count),
			lag.Span(kind.OldestAgeSeconds), lag.Span(kind.NewestAgeSeconds), r.describeExpiry(kind.Expires, r.Palette(w)),
		}
	}
	return ui.WriteTable(w, []string{"TOPIC", "TAG", "COUNT", "OLDEST", "NEWEST", "DELETED FROM"}, rows, 2, 3, 4)
}

func (r *dlqRun) describeExpiry(expires *time.Time, colours ui.Palette) string {
	if expires == nil {
		return "unknown"
	}
	at, left := expires.In(r.zone).Format("2006-01-02 15:04 MST"), time.Until(*expires)
	if left <= 0 {
		return colours.Bad(at + " (at any moment)")
	}
	if at += " (in " + lag.Span(left.Seconds()) + ")"; left < 24*time.Hour {
		return colours.Warn(at)
	}
	return at
}

// describeFilter echoes the filter, its times with their zone. It is "" where all are selected.
func (r *dlqRun) describeFilter() string {
	var parts []string
	for _, list := range []struct {
		name   string
		values []string
	}{{"topic", r.filter.Topics}, {"tag", r.filter.Tags}, {"id", r.filter.IDs}} {
		if len(list.values) > 0 {
			parts = append(parts, list.name+" "+words.List(list.values))
		}
	}
	if r.filter.From != nil {
		parts = append(parts, "died from "+r.filter.From.Format(config.TimeLayout))
	}
	if r.filter.Until != nil {
		parts = append(parts, "died before "+r.filter.Until.Format(config.TimeLayout))
	}
	if r.filter.Limit > 0 {
		parts = append(parts, "the first "+humanize.Comma(r.filter.Limit))
	}
	return strings.Join(parts, "; ")
}

// writeRedrive writes the letters first, so that the cluster and the total are next to the prompt.
func (r *redriveRun) writeRedrive(w io.Writer, record *dlq.Record) error {
	if err := r.writeKinds(w, record.Kinds); err != nil {
		return err
	}
	colours, out := r.Palette(w), bufio.NewWriter(w)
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
	write.Fact(out, "Filter", ui.Safe(cmp.Or(r.describeFilter(), "none")))
	send := colours.Bold(words.Count(record.Selected, "dead letter"))
	if r.rate > 0 && record.Selected > 0 {
		send += fmt.Sprintf(" at %s a second, in about %s", humanize.Commaf(r.rate), lag.Span(max(float64(record.Selected)/r.rate, 1)))
	}
	write.Fact(out, "Redrive", send)
	if record.RedrivenBefore > 0 {
		write.Fact(out, "Left out", words.Count(record.RedrivenBefore, "letter")+" redriven before")
	}
	if !record.Complete {
		write.Fact(out, "Left out", colours.Bad("what could not be read; a later run will find it"))
	}
	for _, note := range record.Notes {
		write.Fact(out, "Note", colours.Warn(ui.Safe(note)))
	}
	return out.Flush()
}
