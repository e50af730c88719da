//go:build unix

package offsets_test

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/mqdual/mqdual/test/testbed"
)

// atPrompt starts a reset on a pseudo-terminal, and types once it asks. With piped, its stdout is not the terminal.
func (o *operator) atPrompt(args []string, piped bool, answer func() string) (result outcome, screen string) {
	keyboard, terminal, err := pty.Open()
	if err != nil {
		o.Fatal(err)
	}
	defer keyboard.Close()
	command := o.command(args...)
	command.Env = append(command.Env, "TERM=xterm")
	command.Stdin, command.Stderr = terminal, terminal
	if !piped {
		command.Stdout = terminal
	}
	process := testbed.Spawn(o.T, command)
	terminal.Close()
	var shown testbed.Output
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&shown, keyboard) // It ends with an error when the program does.
	}()
	process.Until(o.T, "the prompt", func() bool { return strings.Contains(shown.String(), "Type the cluster's name") })
	if typed := answer(); typed == interrupt {
		process.Signal(o.T, syscall.SIGINT)
	} else if _, err := keyboard.WriteString(typed); err != nil {
		o.Fatal(err)
	}
	code := process.Wait(o.T)
	<-copied
	o.Log(shown.String())
	return outcome{o.T, code, process.Stdout.String(), shown.String()}, shown.String()
}

const interrupt = "\x03"

func TestThePromptTakesOnlyTheClustersName(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 4)
		skip := o.to("latest", "--execute")
		for _, typed := range []string{"yes\n", "\n", "PROD\n", "\x04", interrupt} {
			result, _ := o.atPrompt(skip, false, func() string { return typed })
			result.want(4, "refused")
		}
		o.wantOffsets(4)

		result, _ := o.atPrompt(skip, false, func() string {
			c.SetOffset(t, o.group, testbed.Queue(o.topic, 0), 5)
			return "prod\n"
		})
		result.want(4, "have moved")
		o.wantOffsets(5)

		// Whoever has read the preview needs no --allow-skip, and sees it even with stdout in a file.
		result, screen := o.atPrompt(append(skip, "-o", "json"), true, func() string { return "prod\n" })
		preview, _, _ := strings.Cut(screen, "Type the cluster's name")
		if !strings.Contains(preview, "5 messages") || !strings.Contains(preview, "production") || result.want(0).record().Skip != 5 {
			t.Errorf("the preview was %s", preview)
		}
		o.wantOffsets(10)

		result, _ = o.atPrompt([]string{"undo", "last", "--cluster", "prod"}, false, func() string { return " prod \n" })
		result.want(0, "Verified")
		o.wantOffsets(5)
	})
}
