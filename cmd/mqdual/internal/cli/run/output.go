package run

import (
	"log/slog"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
)

func newLogger(env *base.Env, format string) *slog.Logger {
	if format == "json" {
		return slog.New(slog.NewJSONHandler(env.Err, nil))
	}
	return slog.New(slog.NewTextHandler(env.Err, nil))
}
