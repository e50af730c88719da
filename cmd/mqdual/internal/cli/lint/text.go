package lint

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
)

func writeLintReport(env *base.Env, report *lint.Report, options lintOptions) error {
	out := bufio.NewWriter(env.Out) // It keeps the first error for Flush.
	var err error
	switch options.format {
	case "json":
		err = ui.WriteJSON(out, report)
	case "sarif":
		err = ui.WriteJSON(out, newSARIF(report, options.version))
	case "github":
		writeAnnotations(out, report)
	default:
		if options.list {
			err = writeConsumerList(out, report)
		}
		writeLintText(out, env.Palette(env.Out), report)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

func writeLintText(w io.Writer, colours ui.Palette, report *lint.Report) {
	paints := map[config.Level]func(string) string{config.LevelError: colours.Bad, config.LevelWarning: colours.Warn, config.LevelNote: colours.Faint}
	const mostNotes = 3
	notes := map[string]int{}
	for _, finding := range report.Findings {
		// One upgraded client library is a note on every group, which must not bury the errors.
		if finding.Severity == config.LevelNote && finding.Cluster != "" {
			if notes[finding.Rule]++; notes[finding.Rule] > mostNotes {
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
		fmt.Fprintf(w, "%s: %s: %s\n", colours.Bold(ui.Safe(uncheckedPlace(unchecked))), colours.Bad("unchecked"), ui.SafeLines(unchecked.Message))
	}
	for _, gap := range report.Unresolved {
		fmt.Fprintf(w, "%s: %s: %s\n", ui.Safe(gap.String()), colours.Faint("unresolved"), ui.Safe(describeUnresolved(gap)))
	}
	for _, problem := range report.Problems {
		fmt.Fprintf(w, "%s: %s: %s\n", colours.Bold(ui.Safe(problem.String())), colours.Bad("unreadable"), ui.Safe(problem.Message))
	}
}

func describeUnresolved(gap lint.Unresolved) string {
	if len(gap.Envs) == 1 && gap.Envs[0] == lint.DefaultEnv {
		return gap.Field + ": " + gap.Reason
	}
	return fmt.Sprintf("%s in %s: %s", gap.Field, strings.Join(gap.Envs, ", "), gap.Reason)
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
		rows = append(rows, []string{group, ui.Safe(c.Env), shown(c.NameServer), strings.Join(topics, ", "), ui.Safe(c.File) + ":" + strconv.Itoa(c.Line)})
	}
	defer fmt.Fprintln(w)
	return ui.WriteTable(w, []string{"GROUP", "ENV", "NAME SERVER", "TOPICS", "DECLARED AT"}, rows)
}

func lintCount(count int, noun string) string { return english.Plural(count, noun, "") }

func lintSummary(report *lint.Report, files int) string {
	environments := map[string]bool{}
	for _, consumer := range report.Consumers {
		environments[consumer.Env] = true
	}
	var seen []string
	counts := []string{lintCount(report.Count(config.LevelError), "error"), lintCount(report.Count(config.LevelWarning), "warning")}
	if report.Declarations > 0 || len(report.Clusters) == 0 {
		seen = append(seen, fmt.Sprintf("%s in %s, from %s",
			lintCount(report.Declarations, "consumer"), lintCount(len(environments), "environment"), lintCount(files, "file")))
		counts = append(counts, fmt.Sprint(len(report.Unresolved), " unresolved"))
	}
	if len(report.Clusters) > 0 {
		seen, counts = append(seen, liveSummary(report.Clusters)), append(counts, fmt.Sprint(len(report.Unchecked), " unchecked"))
	}
	summary := strings.Join(seen, "; ") + ": " + strings.Join(counts, ", ")
	if notes := report.Count(config.LevelNote); notes > 0 {
		summary += ", " + lintCount(notes, "note")
	}
	if len(report.Suppressed) > 0 {
		summary += fmt.Sprintf(", %d suppressed", len(report.Suppressed))
	}
	return summary
}

// writeAnnotations writes GitHub's workflow commands. A finding is shown at its first place, and
// at each declaration, since a pull request shows only those on the lines that it changes.
func writeAnnotations(w io.Writer, report *lint.Report) {
	data := strings.NewReplacer("%", "%25", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
	annotate := func(command string, at lint.Location, title string, lines ...string) {
		for i := range lines {
			lines[i] = ui.Safe(lines[i])
		}
		place := ""
		if at.File != "" {
			place = fmt.Sprintf("file=%s,line=%d,col=%d,", property.Replace(ui.Safe(at.File)), at.Line, at.Column)
		}
		fmt.Fprintf(w, "::%s %stitle=%s::%s\n", command, place, property.Replace(title), data.Replace(strings.Join(lines, "\n")))
	}
	commands := map[config.Level]string{config.LevelError: "error", config.LevelWarning: "warning", config.LevelNote: "notice"}
	for _, finding := range report.Findings {
		lines := []string{withCluster(finding)}
		for _, citation := range finding.Locations {
			lines = append(lines, strings.TrimSuffix(citation.String()+": "+citation.Note, ": "))
		}
		lines = append(lines, clientLines(finding)...)
		annotate(commands[finding.Severity], finding.Place(), finding.Rule, append(lines, "fix: "+finding.Fix)...)
		for _, citation := range finding.Locations[min(1, len(finding.Locations)):] {
			if citation.Note != "" {
				annotate(commands[finding.Severity], citation.Location, finding.Rule, finding.Message, "fix: "+finding.Fix)
			}
		}
	}
	for _, gap := range report.Unresolved {
		annotate("notice", gap.Location, "unresolved", describeUnresolved(gap))
	}
	for _, unchecked := range report.Unchecked {
		annotate("error", lint.Location{}, "unchecked", uncheckedPlace(unchecked)+": "+unchecked.Message)
	}
	for _, problem := range report.Problems {
		annotate("error", problem.Location, "unreadable", problem.Message)
	}
}
