// Package ui formats what commands show: tables, JSON, colours, prompts, and text made safe for a terminal.
package ui

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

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

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	_, ok := terminalOf(stream)
	return ok
}

// Prompt asks on out and returns the line typed on in, trimmed.
func Prompt(ctx context.Context, in io.Reader, out io.Writer, question string) (string, error) {
	fmt.Fprint(out, question)
	answer := make(chan string, 1)
	go func() {
		// A terminal hands over one line per read, so nothing typed ahead is swallowed.
		line := make([]byte, 4096)
		n, _ := in.Read(line) // End of input is an empty answer.
		answer <- strings.TrimSpace(string(line[:n]))
	}()
	select {
	case line := <-answer:
		return line, nil
	case <-ctx.Done():
		fmt.Fprintln(out)
		return "", ctx.Err()
	}
}

// Width returns the columns of a terminal. Where there is none, or it does not know its size, that is 80.
func Width(w io.Writer) (columns int, terminal bool) {
	descriptor, terminal := terminalOf(w)
	if terminal {
		columns, _, _ = term.GetSize(descriptor) // An error leaves 0.
	}
	return cmp.Or(columns, 80), terminal
}
