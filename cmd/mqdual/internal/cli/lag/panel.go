package lag

import (
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/lag"
)

// panel returns at most height lines.
func (s *screen) panel(look *lag.Cluster, width, height int) []string {
	if len(look.History) == 0 {
		return []string{s.colours.Bold(ui.Safe(look.Name)) + "  connecting…"}
	}
	heading := clusterHeading(s.colours, look)
	clock := look.At.Format(time.TimeOnly)
	if room := width - ansi.StringWidth(heading) - len(clock) - 3; room >= 0 {
		spark := sparkline(look.History, min(room, 30))
		heading += "  " + spark + strings.Repeat(" ", room-ansi.StringWidth(spark)+1) + s.colours.Faint(clock)
	}
	lines := []string{heading}
	for _, text := range look.Errors[:min(len(look.Errors), 2)] {
		for line := range strings.SplitSeq(ansi.Wrap(ui.Safe(text), width, ""), "\n") {
			lines = append(lines, s.colours.Bad(line))
		}
	}
	groups := look.Groups[min(s.scroll, max(len(look.Groups)-1, 0)):]
	if len(groups) == 0 {
		return lines[:min(len(lines), height)]
	}
	table := s.panelRows(groups[:min(len(groups), height)], width)
	lines = append(lines, s.colours.Faint(table[0]))
	for i, g := range groups {
		block := append([]string{table[i+1]}, s.remarks(g)...)
		if spare := height - len(lines) - len(block); spare < 0 || spare == 0 && i < len(groups)-1 {
			if spare+len(block) > 1 {
				lines = append(lines, block[0])
				i++
			}
			if i < len(groups) {
				lines = append(lines, s.colours.Faint("and "+words.Count(len(groups)-i, "more group")))
			}
			break
		}
		lines = append(lines, block...)
	}
	return lines[:min(len(lines), height)]
}

// remarks is the one thing most worth saying of a group, if there is any.
func (s *screen) remarks(g *lag.Group) []string {
	if stalled := g.Stalled(); len(stalled) > 0 {
		return []string{"  " + s.colours.Bad(ui.Safe(stalled[0].DescribeStall()))}
	}
	if i := slices.IndexFunc(g.Notes, lag.Note.Warns); i >= 0 {
		return []string{"  " + s.colours.Warn(ui.Safe(g.Notes[i].Message))}
	}
	return nil
}

// panelRows drops the least needed columns until the names have room.
func (s *screen) panelRows(groups []*lag.Group, width int) []string {
	const trendWidth, nameWidth = 8, 16
	header := []string{"GROUP", "STATE", "LAG", "TREND", "AGE", "IN/s", "OUT/s", "MEMBERS", "RETRY", "DEAD"}
	rows := make([][]string, len(groups))
	for i, g := range groups {
		state := paintState(s.colours, g)
		if g.TimeLeft != nil {
			state += " " + lag.Duration(*g.TimeLeft)
		}
		trend := sparkline(g.History, trendWidth)
		if g.State == lag.Broadcast {
			trend = ""
		}
		rows[i] = []string{
			ui.Safe(g.Name), state, lagCell(g), trend, groupAgeCell(g), rateCell(g.Produce), rateCell(g.Consume),
			ui.CountCell(g.Members), retryCell(g), ui.CountCell(g.DeadLetters),
		}
	}
	widths := columnWidths(header, rows)
	room := func() int { return roomForFirst(widths[:len(header)], width) }
	for len(header) > 3 && room() < min(widths[0], nameWidth+width/8) {
		header = header[:len(header)-1]
		if header[len(header)-1] == "IN/s" { // The two rates go together.
			header = header[:len(header)-1]
		}
	}
	for i, row := range rows {
		rows[i] = append([]string{shortenName(row[0], max(room(), len(header[0])))}, row[1:len(header)]...)
	}
	lines := ui.TableLines(header, rows, 2, 4, 5, 6, 7, 8, 9)
	for i, line := range lines {
		lines[i] = strings.TrimPrefix(line, "  ")
	}
	return lines
}

// shortenName cuts the middle, since names of one team often differ only at their ends.
func shortenName(name string, width int) string {
	over := ansi.StringWidth(name) - width
	if over <= 0 {
		return name
	}
	head := (width - 1) / 3
	return ansi.Truncate(name, head, "") + "…" + ansi.TruncateLeft(name, head+over+1, "")
}

// sparkline draws the last values to their own scale. An unknown one is a gap.
func sparkline(history []int64, width int) string {
	history = history[max(len(history)-width, 0):]
	low, high := int64(-1), int64(0)
	for _, value := range history {
		high = max(high, value)
		if value >= 0 && (low < 0 || value < low) {
			low = value
		}
	}
	low = min(low, high/2) // Small changes in a large lag must not fill the whole height.
	bars := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, len(history))
	for i, value := range history {
		line[i] = '·'
		if value >= 0 {
			line[i] = bars[(value-low)*int64(len(bars)-1)/max(high-low, 1)]
		}
	}
	return string(line)
}
