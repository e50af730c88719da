package lag

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/lag"
)

// runWatch shows a live screen. Without a terminal, or as JSON, it writes each look as it comes.
func (r *lagRun) runWatch(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	looks := r.follow(ctx)
	if _, typed := ui.TerminalOf(r.In); !typed || !ui.IsTerminal(r.Out) || r.format != "table" || r.Getenv("TERM") == "dumb" {
		return r.streamLooks(looks)
	}
	screen := &lagScreen{lagRun: r, colours: r.Palette(r.Out), looks: looks}
	_, err := tea.NewProgram(screen, tea.WithInput(r.In), tea.WithOutput(r.Out), tea.WithoutSignalHandler(), tea.WithFPS(15)).Run()
	if err != nil {
		return err
	}
	return screen.mistake
}

func (r *lagRun) streamLooks(looks <-chan *lag.Cluster) error {
	var latest latestLooks
	table, checked := r.newLagTable(), false
	for look := range looks {
		if latest.put(look); !checked {
			if err := r.checkNames(latest); err != nil {
				return err
			}
			checked = len(latest) == len(r.monitors)
		}
		var err error
		if r.format == "json" {
			err = lag.NewReport(look).WriteJSON(ui.SafeJSON(r.Out))
		} else {
			err = table.write([]*lag.Cluster{look})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lagScreen is the live screen: a panel for each cluster, side by side where they fit.
type lagScreen struct {
	*lagRun
	colours ui.Palette
	looks   <-chan *lag.Cluster

	latest        latestLooks
	mistake       error
	width, height int
	// scroll is how many lines of each panel are above the screen.
	scroll int
}

func (s *lagScreen) Init() tea.Cmd { return s.nextLook }

func (s *lagScreen) nextLook() tea.Msg {
	if look, ok := <-s.looks; ok {
		return look
	}
	return tea.Quit()
}

func (s *lagScreen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		s.width, s.height = message.Width, message.Height
	case *lag.Cluster:
		starting := len(s.latest) < len(s.clusters)
		if s.latest.put(message); starting {
			if s.mistake = s.checkNames(s.latest); s.mistake != nil {
				return s, tea.Quit
			}
		}
		return s, s.nextLook
	case tea.KeyPressMsg:
		key := message.String()
		if key == "q" || key == "esc" || key == "ctrl+c" {
			return s, tea.Quit
		}
		s.scroll += map[string]int{"down": 1, "j": 1, "up": -1, "k": -1, "pgdown": 10, "space": 10, "pgup": -10, "home": -s.scroll}[key]
		longest := 0
		for _, look := range s.latest {
			longest = max(longest, len(look.Groups))
		}
		s.scroll = max(min(s.scroll, longest-1), 0)
	}
	return s, nil
}

const (
	// sideBySideWidth is the least that a panel needs beside another.
	sideBySideWidth = 58
	// panelFrame is the border and padding on both sides.
	panelFrame = 4
)

func (s *lagScreen) View() tea.View {
	columns := max(min(s.width/sideBySideWidth, len(s.clusters)), 1)
	rows := (len(s.clusters) + columns - 1) / columns
	width, height := max(s.width/columns-panelFrame, 1), max((s.height-1)/rows-2, 1)
	frame := lipgloss.NewStyle().Border(lipgloss.RoundedBorder()).Padding(0, 1).Width(width + panelFrame).Height(height + 2)
	var bands []string
	for looks := range slices.Chunk(s.withUnanswered(s.latest), columns) {
		var panels []string
		for _, look := range looks {
			lines := s.panel(look, width, height)
			for i, line := range lines {
				lines[i] = ansi.Truncate(line, width, "…")
			}
			panels = append(panels, frame.Render(strings.Join(lines, "\n")))
		}
		bands = append(bands, lipgloss.JoinHorizontal(lipgloss.Top, panels...))
	}
	help := fmt.Sprintf(" q quit  ↑↓ scroll  every %s, trends over %s", lag.Span(s.interval.Seconds()), lag.Span(s.Window.Seconds()))
	view := tea.NewView(strings.Join(append(bands, s.colours.Faint(ansi.Truncate(help, s.width, "…"))), "\n"))
	view.AltScreen = true
	return view
}

// panel returns at most height lines.
func (s *lagScreen) panel(look *lag.Cluster, width, height int) []string {
	if len(look.History) == 0 {
		return []string{s.colours.Bold(ui.Safe(look.Name)) + "  connecting…"}
	}
	heading, clock := lagHeading(s.colours, look), look.At.Format(time.TimeOnly)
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
				lines, i = append(lines, block[0]), i+1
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
func (s *lagScreen) remarks(g *lag.Group) []string {
	if stalled := g.Stalled(); len(stalled) > 0 {
		return []string{"  " + s.colours.Bad(ui.Safe(stalled[0].DescribeStall()))}
	}
	if i := slices.IndexFunc(g.Notes, lag.Note.Warns); i >= 0 {
		return []string{"  " + s.colours.Warn(ui.Safe(g.Notes[i].Message))}
	}
	return nil
}

// panelRows drops the least needed columns until the names have room.
func (s *lagScreen) panelRows(groups []*lag.Group, width int) []string {
	const trendWidth, nameWidth = 8, 16
	header := []string{"GROUP", "STATE", "LAG", "TREND", "AGE", "IN/s", "OUT/s", "MEMBERS", "RETRY", "DEAD"}
	rows := make([][]string, len(groups))
	for i, g := range groups {
		state := paintState(s.colours, g)
		if g.TimeLeft != nil {
			state += " " + lag.Span(*g.TimeLeft)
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
		if header = header[:len(header)-1]; header[len(header)-1] == "IN/s" {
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
		if high = max(high, value); value >= 0 && (low < 0 || value < low) {
			low = value
		}
	}
	low = min(low, high/2) // A ripple must not look like a wave.
	bars, line := []rune("▁▂▃▄▅▆▇█"), make([]rune, len(history))
	for i, value := range history {
		if line[i] = '·'; value >= 0 {
			line[i] = bars[(value-low)*int64(len(bars)-1)/max(high-low, 1)]
		}
	}
	return string(line)
}
