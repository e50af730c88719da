package ui

import "charm.land/lipgloss/v2"

// Palette colours text for one stream. The zero value leaves text alone.
type Palette struct{ On bool }

func (p Palette) paint(style lipgloss.Style, text string) string {
	if !p.On {
		return text
	}
	return style.Render(text)
}

// Bold stresses text.
func (p Palette) Bold(text string) string { return p.paint(lipgloss.NewStyle().Bold(true), text) }

// Faint dims text.
func (p Palette) Faint(text string) string { return p.paint(lipgloss.NewStyle().Faint(true), text) }

// Bad marks a failure.
func (p Palette) Bad(text string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Red), text)
}

// Warn marks a warning.
func (p Palette) Warn(text string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Yellow), text)
}

// Good marks a success.
func (p Palette) Good(text string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Green), text)
}
