package lag

import (
	"context"

	tea "charm.land/bubbletea/v2"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/lag"
)

// runWatch shows a live screen. Without a terminal, or as JSON, it writes each look as it comes.
func (s *session) runWatch(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	looks := s.monitors.Follow(ctx, s.interval, s.inquire)
	if !ui.IsTerminal(s.In) || !ui.IsTerminal(s.Out) || s.Output != "table" || s.Getenv("TERM") == "dumb" {
		return s.streamLooks(looks)
	}
	model := &screen{session: s, colours: s.Palette(s.Out), looks: looks}
	_, err := tea.NewProgram(model, tea.WithInput(s.In), tea.WithOutput(s.Out), tea.WithoutSignalHandler(), tea.WithFPS(15)).Run()
	if err != nil {
		return err
	}
	return model.mistake
}

func (s *session) streamLooks(looks <-chan *lag.Cluster) error {
	var latest lag.Looks
	table := s.newTable()
	checked := false
	for look := range looks {
		latest.Put(look)
		if !checked {
			if err := s.monitors.CheckMatched(latest); err != nil {
				return err
			}
			checked = len(latest) == len(s.monitors)
		}
		var err error
		if s.Output == "json" {
			err = lag.NewReport(look).WriteJSON(ui.SafeJSON(s.Out))
		} else {
			err = table.write([]*lag.Cluster{look})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
