package reset

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/offsets"
)

// Table has a row for each queue of a single group, and otherwise for each group.
func (v *view) Table(w io.Writer, entry *change.Entry, withFacts bool) error {
	colours := v.Env.Palette(w)
	out := bufio.NewWriter(w)
	records := recordsOf(entry)
	// The buffer keeps its first error for Flush.
	if !entry.List || v.showQueues {
		_ = writeQueues(out, colours, records, entry.List)
	}
	if entry.List && v.showQueues {
		fmt.Fprintln(out)
	}
	if entry.List {
		_ = writeGroups(out, colours, records)
	}
	if withFacts {
		fmt.Fprintln(out)
		v.writeFacts(out, colours, entry)
	}
	return out.Flush()
}

func writeQueues(w io.Writer, colours ui.Palette, records []*offsets.Record, withGroup bool) error {
	header := []string{"CLUSTER", "GROUP", "TOPIC", "QUEUE", "FROM", "TO", "REPLAY", "SKIP", "STATUS"}
	first := 2
	if withGroup {
		first = 0
	}
	var rows [][]string
	for _, record := range records {
		for _, move := range record.Queues {
			row := []string{
				ui.Safe(record.Cluster), ui.Safe(record.Group), ui.Safe(move.Topic), fmt.Sprintf("%s:%d", ui.Safe(move.Broker), move.Queue),
				offsets.Offset(move.From), strconv.FormatInt(move.To, 10),
				humanize.Comma(move.Replay), humanize.Comma(move.Skip), write.Status(colours, move.Status),
			}
			rows = append(rows, row[first:])
		}
	}
	from := 4 - first
	return ui.WriteTable(w, header[first:], rows, from, from+1, from+2, from+3)
}

func writeGroups(w io.Writer, colours ui.Palette, records []*offsets.Record) error {
	header := []string{"CLUSTER", "GROUP", "TOPICS", "QUEUES", "MEMBERS", "REPLAY", "SKIP", "BACKLOG", "RETRIES", "STATUS"}
	figures := func(t offsets.Totals) []string {
		return []string{
			humanize.Comma(int64(t.Queues)), humanize.Comma(int64(t.Members)), upTo(t.ReplayAtMost) + humanize.Comma(t.Replay),
			humanize.Comma(t.Skip), humanize.Comma(t.Backlog), ui.CountCell(t.Retries),
		}
	}
	var rows [][]string
	for _, record := range records {
		status := write.Status(colours, record.Status)
		if record.Outline().Untouched {
			status = write.Status(colours, change.Failed)
		}
		names := []string{ui.Safe(record.Cluster), ui.Safe(record.Group), ui.Safe(words.Few(record.Topics(), "topic"))}
		rows = append(rows, slices.Concat(names, figures(offsets.Sum(record)), []string{status}))
	}
	total := []string{"total", words.Count(len(records), "group"), ""}
	rows = append(rows, slices.Concat(total, figures(offsets.Sum(records...)), []string{""}))
	return ui.WriteTable(w, header, rows, 3, 4, 5, 6, 7, 8)
}
