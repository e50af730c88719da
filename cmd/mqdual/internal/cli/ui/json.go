package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// WriteJSON writes a command's result as one indented JSON document.
func WriteJSON[T any](w io.Writer, result T) error {
	encoder := json.NewEncoder(&jsonWriter{out: w})
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// MarshalJSON is json.Marshal for output.
func MarshalJSON[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	return new(jsonWriter).escape(text), err
}

// SafeJSON returns a writer for JSON text that escapes what a terminal would act on.
func SafeJSON(out io.Writer) io.Writer { return &jsonWriter{out: out} }

// jsonWriter makes JSON safe for a terminal: encoding/json leaves DEL and the C1 control codes raw.
type jsonWriter struct {
	out io.Writer
	// afterLead is set between the two bytes of a character from U+0080 to U+00BF.
	afterLead bool
}

func (w *jsonWriter) Write(text []byte) (int, error) {
	_, err := w.out.Write(w.escape(text))
	return len(text), err
}

func (w *jsonWriter) escape(text []byte) (escaped []byte) {
	const del, lead = 0x7F, 0xC2
	if !w.afterLead && bytes.IndexByte(text, del) < 0 && bytes.IndexByte(text, lead) < 0 {
		return text
	}
	for _, c := range text {
		switch {
		case c == del || w.afterLead && c < 0xA0:
			escaped = fmt.Appendf(escaped, `\u%04x`, c)
		case w.afterLead:
			escaped = append(escaped, lead, c)
		case c != lead:
			escaped = append(escaped, c)
		}
		w.afterLead = c == lead
	}
	return escaped
}
