package service

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
)

// lintConsumers applies lint's rules to the consumers of cfg. It returns a *config.Error for the
// first fault with which they must not start, and logs the other findings.
func lintConsumers(cfg *config.Config, logger *slog.Logger) error {
	report, err := lint.CheckConfig(cfg)
	if err != nil {
		return err
	}
	var refusal error
	for _, finding := range report.Findings {
		if finding.StopsRun && refusal == nil {
			refusal = startRefusal(finding)
			continue
		}
		level := slog.LevelWarn
		if finding.Severity == config.LevelNote {
			level = slog.LevelInfo
		}
		attributes := []slog.Attr{slog.String("rule", finding.Rule), slog.String("fix", finding.Fix)}
		if place := finding.Place(); place.Line > 0 {
			attributes = append(attributes, slog.String("at", place.String()))
		}
		logger.LogAttrs(context.Background(), level, finding.Message, attributes...)
	}
	return refusal
}

func startRefusal(finding lint.Finding) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s [%s]", finding.Message, finding.Rule)
	for _, citation := range finding.Locations {
		if citation.Note != "" {
			fmt.Fprintf(&text, "\n  %s:%d: %s", citation.File, citation.Line, citation.Note)
		}
	}
	place := finding.Place()
	return &config.Error{
		File: place.File, Position: config.Position{Line: place.Line, Column: place.Column},
		Message: text.String() + "\n  fix: " + finding.Fix,
	}
}
