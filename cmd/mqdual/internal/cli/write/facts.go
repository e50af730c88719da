package write

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/change"
)

// Fact writes one line of what a preview of a write shows.
func Fact(w io.Writer, label, text string) { fmt.Fprintf(w, "  %-13s %s\n", label, text) }

// Identity shows which cluster a write is for.
func Identity(w io.Writer, colours ui.Palette, identity change.Identity) {
	name := colours.Bold(ui.Safe(identity.Cluster)) + ", environment " + colours.Bold(ui.Safe(cmp.Or(identity.Env, "not set")))
	if identity.Namespace != "" {
		name += ", namespace " + colours.Bold(ui.Safe(identity.Namespace))
	}
	Fact(w, "Cluster", name)
	Fact(w, "Name servers", ui.Safe(strings.Join(identity.NameServers, ";")+" (from "+identity.Source+")"))
	var brokers []string
	for _, broker := range identity.Brokers {
		brokers = append(brokers, broker.String())
	}
	Fact(w, "Brokers", ui.Safe(strings.Join(brokers, ", ")))
}

// Status colours a status for a table.
func Status(colours ui.Palette, status change.Status) string {
	switch status {
	case change.Planned:
		return string(status)
	case change.Verified:
		return colours.Good(string(status))
	}
	return colours.Bad(ui.Safe(string(status)))
}

// Notes writes a line for each note.
func Notes(w io.Writer, colours ui.Palette, notes []string) {
	for _, note := range notes {
		Fact(w, "Note", colours.Warn(ui.Safe(note)))
	}
}
