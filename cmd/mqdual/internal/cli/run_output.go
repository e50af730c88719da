package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/mqdual/mqdual/pkg/message"
)

// appendMessageLine writes a message for people: its time, place, tag, keys and body.
func appendMessageLine(m *message.Message, dst []byte) []byte {
	return append(dst, safe(fmt.Sprintf("%s  %s  %s %s:%d@%d  %s  %s  %s",
		m.StoredAt().Format("2006-01-02T15:04:05.000Z07:00"), m.Cluster, m.Topic, m.Broker, m.Queue, m.Offset,
		cmp.Or(m.Tag(), "-"), cmp.Or(strings.Join(m.Keys(), ","), "-"), m.Body))...)
}

func (a *app) newLogger(format string) *slog.Logger {
	if format == "json" {
		return slog.New(slog.NewJSONHandler(a.Err, nil))
	}
	return slog.New(slog.NewTextHandler(a.Err, nil))
}
