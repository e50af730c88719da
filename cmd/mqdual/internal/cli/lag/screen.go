package lag

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/lag"
)

// screen is the live screen: a panel for each cluster, side by side where they fit.
type screen struct {
	*session
	colours ui.Palette
	looks   <-chan *lag.Cluster

	latest        lag.Looks
	mistake       error
	width, height int
	// scroll is how many lines of each panel are above the screen.
	scroll int
}

func (s *screen) Init() tea.Cmd { return s.nextLook }

func (s *screen) nextLook() tea.Msg {
	if look, ok := <-s.looks; ok {
		return look
	}
	return tea.Quit()
}

func (s *screen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		s.width, s.height = message.Width, message.Height
	case *lag.Cluster:
		starting := len(s.latest) < len(s.clusters)
		s.latest.Put(message)
		if starting {
			s.mistake = s.monitors.CheckMatched(s.latest)
			if s.mistake != nil {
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

func (s *screen) View() tea.View {
	columns := max(min(s.width/sideBySideWidth, len(s.clusters)), 1)
	rows := (len(s.clusters) + columns - 1) / columns
	width := max(s.width/columns-panelFrame, 1)
	height := max((s.height-1)/rows-2, 1)
	frame := lipgloss.NewStyle().Border(lipgloss.RoundedBorder()).Padding(0, 1).Width(width + panelFrame).Height(height + 2)
	var bands []string
	for looks := range slices.Chunk(s.latest.WithUnanswered(s.clusters), columns) {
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
	help := fmt.Sprintf(" q quit  ↑↓ scroll  every %s, trends over %s", lag.Duration(s.interval.Seconds()), lag.Duration(s.window.Seconds()))
	view := tea.NewView(strings.Join(append(bands, s.colours.Faint(ansi.Truncate(help, s.width, "…"))), "\n"))
	view.AltScreen = true
	return view
}
