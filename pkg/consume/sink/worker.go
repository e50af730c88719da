package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// worker is one process of an Exec. One goroutine uses it at a time.
type worker struct {
	pid   int
	input io.WriteCloser
	// answers is closed once the process has ended, and status says how.
	answers chan string
	status  string
	cancel  context.CancelFunc
	killed  bool
}

func (e *Exec) startWorker() (*worker, error) {
	life, cancel := context.WithCancel(e.life)
	w := &worker{answers: make(chan string, 256), cancel: cancel}
	cmd := exec.CommandContext(life, e.command[0], e.command[1:]...)
	// WaitDelay ends the wait for output where a child of the worker has kept its pipes.
	cmd.Env, cmd.WaitDelay = e.env, time.Second
	killAll := isolate(cmd)
	cmd.Cancel = killAll
	cmd.Stdout = &lineWriter{emit: func(line string) {
		select {
		case w.answers <- line:
		case <-life.Done():
		}
	}}
	stderr := &lineWriter{emit: func(line string) { e.log.Info("worker output", "pid", cmd.Process.Pid, "text", line) }}
	cmd.Stderr = stderr

	var err error
	w.input, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("start a worker: %w", err)
	}
	w.pid = cmd.Process.Pid
	e.running.Go(func() {
		_ = cmd.Wait() // ProcessState has the status.
		_ = killAll()  // It fails when the worker has left nothing behind.
		stderr.endLine()
		w.status = cmd.ProcessState.String()
		close(w.answers)
	})
	return w, nil
}

func (w *worker) kill() {
	w.killed = true
	w.cancel()
	_ = w.input.Close() // It may be closed already.
}

// exchange writes the batch while it reads the answers, so that neither pipe can fill for good.
func (w *worker) exchange(ctx context.Context, batch []*message.Message, timeout time.Duration) error {
	written := make(chan struct{})
	defer func() { <-written }() // The batch is not ours after that. A kill ends the write.
	go func() {
		defer close(written)
		// A failed write shows as a missing answer.
		_ = withLines(batch, JSON, func(lines []byte) error {
			_, err := w.input.Write(lines)
			return err
		})
	}()

	var outcomes consume.Outcomes
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for i := range batch {
		outcome, broken := w.nextAnswer(ctx, timer, timeout)
		if broken != nil {
			w.kill()
			stopped := consume.StoppedAt(i, len(batch), consume.Unavailable(fmt.Errorf("worker %d %w", w.pid, broken)))
			copy(stopped[:i], outcomes)
			return w.afterKill(stopped)
		}
		if outcome != nil {
			if outcomes == nil {
				outcomes = make(consume.Outcomes, len(batch))
			}
			outcomes[i] = outcome
		}
	}
	timer.Reset(timeout)
	select {
	case <-written:
	case <-timer.C:
		w.kill()
		return consume.Unavailable(fmt.Errorf("worker %d answered messages that it had not read", w.pid))
	}
	if outcomes == nil {
		return nil
	}
	return outcomes
}

// afterKill waits for the end of the process, so that no retry overtakes what it was still doing.
func (w *worker) afterKill(result error) error {
	for deadline := time.After(exitGrace); ; {
		select {
		case _, alive := <-w.answers:
			if alive {
				continue
			}
		case <-deadline:
		}
		return result
	}
}

// nextAnswer returns a message's outcome, or else why the worker is of no more use.
func (w *worker) nextAnswer(ctx context.Context, timer *time.Timer, timeout time.Duration) (outcome, broken error) {
	var line string
	var alive bool
	select {
	case line, alive = <-w.answers:
	default:
		timer.Reset(timeout)
		select {
		case line, alive = <-w.answers:
		case <-ctx.Done():
			return nil, fmt.Errorf("was stopped: %w", ctx.Err())
		case <-timer.C:
			return nil, fmt.Errorf("gave no answer within %s, and was killed; flush after each answer, or raise the sink's timeout", timeout)
		}
	}
	if !alive {
		return nil, fmt.Errorf("ended without an answer (%s)", w.status)
	}
	return parseAnswer(line)
}

func parseAnswer(line string) (outcome, broken error) {
	word, reason, _ := strings.Cut(line, " ")
	reason = strings.TrimSpace(reason)
	switch word = strings.ToLower(word); {
	case word == "ok" && reason == "":
		return nil, nil
	case word == "reject":
		return errors.New(cmp.Or(reason, "the worker gave no reason")), nil
	case word == "down":
		return consume.Unavailable(errors.New(cmp.Or(reason, "the worker gave no reason"))), nil
	}
	return nil, fmt.Errorf(`answered %.200q, and was killed; write "ok", "reject REASON" or "down REASON", and log to standard error`, line)
}

// maxWorkerLine is how much of a line from a worker is kept.
const maxWorkerLine = 8 << 10

// lineWriter emits each line that is not blank, trimmed.
type lineWriter struct {
	emit func(line string)
	line []byte
}

func (l *lineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		l.line = append(l.line, piece[:min(len(piece), maxWorkerLine-len(l.line))]...)
		if piece[len(piece)-1] == '\n' {
			l.endLine()
		}
	}
	return len(data), nil
}

func (l *lineWriter) endLine() {
	if line := bytes.TrimSpace(bytes.TrimPrefix(l.line, []byte("\uFEFF"))); len(line) > 0 {
		l.emit(string(line))
	}
	l.line = l.line[:0]
}
