// Package hints words the next step after an error in terms of flags, which the packages under pkg/
// do not know.
package hints

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/mqdual/mqdual/pkg/change"
)

// Text is an error's message, with the next step after each of the errors that it joins.
func Text(err error) string {
	for wrapper := err; wrapper != nil; wrapper = errors.Unwrap(wrapper) {
		if joined, ok := wrapper.(interface{ Unwrap() []error }); ok {
			return textOfJoined(err.Error(), joined.Unwrap())
		}
	}
	next := Next(err)
	if next == "" {
		return err.Error()
	}
	if _, refused := errors.AsType[*change.Refusal](err); refused {
		return err.Error() + "\n" + next
	}
	return err.Error() + "; " + next
}

// textOfJoined keeps the words that a message has before, between and after those of its parts.
func textOfJoined(message string, parts []error) string {
	var text strings.Builder
	for _, part := range parts {
		if before, after, found := strings.Cut(message, part.Error()); found {
			text.WriteString(before + Text(part))
			message = after
		}
	}
	return text.String() + message
}

// InLog is a slog.HandlerOptions.ReplaceAttr that logs each error as its Text.
func InLog(_ []string, attr slog.Attr) slog.Attr {
	if err, ok := attr.Value.Any().(error); ok {
		return slog.String(attr.Key, Text(err))
	}
	return attr
}
