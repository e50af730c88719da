package ui

import (
	"fmt"
	"io"
	"sync"
)

// StatusLine is a line at the bottom of a terminal that is drawn over, with lasting lines above it.
type StatusLine struct {
	Out io.Writer

	mu    sync.Mutex
	drawn bool
}

// Draw replaces the line's text.
func (s *StatusLine) Draw(text string) {
	s.Above(func() {
		fmt.Fprint(s.Out, text)
		s.drawn = text != ""
	})
}

// Above wipes the line, so that write can use the terminal.
func (s *StatusLine) Above(write func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drawn {
		fmt.Fprint(s.Out, "\r\x1b[K")
	}
	s.drawn = false
	write()
}

// Say writes a lasting line.
func (s *StatusLine) Say(text string) { s.Above(func() { fmt.Fprintln(s.Out, Safe(text)) }) }
