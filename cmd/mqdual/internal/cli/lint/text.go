package lint

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
)

func writeText(w io.Writer, colours ui.Palette, report *lint.Report) {
	paints := map[config.Level]func(string) string{
		config.LevelError: colours.Bad, config.LevelWarning: colours.Warn, config.LevelNote: colours.Faint,
	}
	const mostNotes = 3
	notes := map[string]int{}
	for _, finding := range report.Findings {
		// One upgraded client library is a note on every group, which must not bury the errors.
		if finding.Severity == config.LevelNote && finding.Cluster != "" {
			notes[finding.Rule]++
			if notes[finding.Rule] > mostNotes {
				continue
			}
		}
		place, text := findingHead(finding)
		fmt.Fprintf(w, "%s: %s: %s %s\n", colours.Bold(ui.Safe(place)), paints[finding.Severity](string(finding.Severity)),
			ui.Safe(text), colours.Faint("["+finding.Rule+"]"))
		for _, citation := range finding.Locations {
			fmt.Fprintf(w, "  %s\n", ui.Safe(strings.TrimSuffix(citation.String()+": "+citation.Note, ": ")))
			fmt.Fprintf(w, "    %s %s\n", colours.Faint("|"), ui.SafeLines(citation.Source))
		}
		for _, line := range clientLines(finding) {
			fmt.Fprintf(w, "  %s\n", ui.Safe(line))
		}
		if len(finding.Locations) > 0 && (len(finding.Envs) > 1 || finding.Envs[0] != lint.DefaultEnv) {
			fmt.Fprintf(w, "  environments: %s\n", ui.Safe(strings.Join(finding.Envs, ", ")))
		}
		fmt.Fprintf(w, "  %s %s\n\n", colours.Good("fix:"), ui.Safe(finding.Fix))
	}
	for _, rule := range slices.Sorted(maps.Keys(notes)) {
		if more := notes[rule] - mostNotes; more > 0 {
			fmt.Fprintf(w, "%s: %d more of %s, which -o json lists\n\n", colours.Faint("note"), more, rule)
		}
	}
	for _, unchecked := range report.Unchecked {
		place := ui.Safe(uncheckedPlace(unchecked))
		fmt.Fprintf(w, "%s: %s: %s\n", colours.Bold(place), colours.Bad("unchecked"), ui.SafeLines(unchecked.Message))
	}
	for _, gap := range report.Unresolved {
		fmt.Fprintf(w, "%s: %s: %s\n", ui.Safe(gap.String()), colours.Faint("unresolved"), ui.Safe(describeUnresolved(gap)))
	}
	for _, problem := range report.Problems {
		fmt.Fprintf(w, "%s: %s: %s\n", colours.Bold(ui.Safe(problem.String())), colours.Bad("unreadable"), ui.Safe(problem.Message))
	}
}

func writeConsumerList(w io.Writer, report *lint.Report) error {
	shown := func(text *string) string {
		if text == nil {
			return "?"
		}
		return ui.Safe(*text)
	}
	var rows [][]string
	for _, c := range report.Consumers {
		var topics []string
		for _, s := range c.Subscriptions {
			topics = append(topics, shown(s.Topic)+" ("+shown(s.Filter)+")")
		}
		group := strings.TrimPrefix(shown(c.Namespace)+"%"+shown(c.Group), "%")
		place := ui.Safe(c.File) + ":" + strconv.Itoa(c.Line)
		rows = append(rows, []string{group, ui.Safe(c.Env), shown(c.NameServer), strings.Join(topics, ", "), place})
	}
	defer fmt.Fprintln(w)
	return ui.WriteTable(w, []string{"GROUP", "ENV", "NAME SERVER", "TOPICS", "DECLARED AT"}, rows)
}
