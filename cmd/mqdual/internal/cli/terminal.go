package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"charm.land/lipgloss/v2"
	"golang.org/x/term"
)

// terminalOf returns the descriptor of a stream that is a terminal.
func terminalOf(stream any) (descriptor int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func isTerminal(w io.Writer) bool {
	_, ok := terminalOf(w)
	return ok
}

// canPrompt reports whether somebody can see a question and answer it.
func (a *app) canPrompt() bool {
	_, ok := terminalOf(a.In)
	return ok && isTerminal(a.Err)
}

// prompt asks on stderr and returns the typed line, trimmed. Check canPrompt first.
func (a *app) prompt(ctx context.Context, question string) (string, error) {
	fmt.Fprint(a.Err, question)
	answer := make(chan string, 1)
	go func() {
		// A terminal hands over one line per read, so nothing typed ahead is swallowed.
		line := make([]byte, 4096)
		n, _ := a.In.Read(line) // End of input is an empty answer.
		answer <- strings.TrimSpace(string(line[:n]))
	}()
	select {
	case line := <-answer:
		return line, nil
	case <-ctx.Done():
		fmt.Fprintln(a.Err)
		return "", ctx.Err()
	}
}

// palette colours text for one stream, or leaves it alone in a pipe and under NO_COLOR.
type palette struct{ on bool }

func (a *app) palette(w io.Writer) palette {
	return palette{on: isTerminal(w) && a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb"}
}

func (p palette) paint(style lipgloss.Style, text string) string {
	if !p.on {
		return text
	}
	return style.Render(text)
}

func (p palette) bold(text string) string  { return p.paint(lipgloss.NewStyle().Bold(true), text) }
func (p palette) faint(text string) string { return p.paint(lipgloss.NewStyle().Faint(true), text) }
func (p palette) bad(text string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Red), text)
}

func (p palette) warn(text string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Yellow), text)
}

func (p palette) good(text string) string {
	return p.paint(lipgloss.NewStyle().Foreground(lipgloss.Green), text)
}

// safe makes text from a message, a file or a server harmless on one line of a terminal, by
// spelling out control characters, direction overrides and bytes that are not UTF-8.
func safe(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// safeLines is safe for text whose line breaks are meant.
func safeLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = safe(line)
	}
	return strings.Join(lines, "\n")
}
