package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// exitGrace is how long a worker may take to end once its input is closed.
const exitGrace = 5 * time.Second

// Exec feeds JSON lines to long-lived worker processes, one for each concurrent call. A worker
// answers each line, in order, with "ok", "reject REASON" or "down REASON". One that dies, hangs
// or writes anything else is replaced, and counts as an outage.
type Exec struct {
	command []string
	env     []string
	timeout time.Duration
	// oneAtATime keeps a message from its worker until the one before is accepted.
	oneAtATime bool
	log        *slog.Logger

	// life ends with Close, and with it every worker that still runs.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	idle   []*worker
	closed bool
}

// NewExec starts nothing yet. order is the consumer's. What workers write to standard error goes
// to the logger, which may be nil.
func NewExec(settings config.ExecSink, order config.Order, logger *slog.Logger) (*Exec, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(settings.Command[0]); err != nil {
		if strings.ContainsAny(settings.Command[0], " =") {
			// The text is not quoted, as its arguments may be secrets.
			return nil, errors.New("no shell reads the command, so give it as a list, as in [python3, worker.py]")
		}
		return nil, fmt.Errorf("%w; install the program, or give its path, as in ./worker", err)
	}
	e := &Exec{
		command: settings.Command, env: os.Environ(), timeout: cmp.Or(settings.Timeout, config.DefaultSinkTimeout),
		oneAtATime: order == config.OrderQueue, log: cmp.Or(logger, slog.New(slog.DiscardHandler)),
	}
	for name, value := range settings.Env {
		e.env = append(e.env, name+"="+string(value))
	}
	e.life, e.end = context.WithCancel(context.Background())
	return e, nil
}

// Deliver gives the batch to one worker.
func (e *Exec) Deliver(ctx context.Context, batch []*message.Message) error {
	w, err := e.take()
	if err != nil {
		return &consume.UnavailableError{Err: err, Blameless: true}
	}
	defer e.giveBack(w)
	if !e.oneAtATime {
		return w.exchange(ctx, batch, e.timeout)
	}
	for i := range batch {
		if result := w.exchange(ctx, batch[i:i+1], e.timeout); result != nil {
			return consume.StoppedAt(i, len(batch), consume.OutcomeOf(result, 0, 1))
		}
	}
	return nil
}

func (e *Exec) take() (*worker, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.idle) > 0 {
		w := e.idle[len(e.idle)-1]
		e.idle = e.idle[:len(e.idle)-1]
		select {
		case line, alive := <-w.answers:
			w.kill()
			if alive {
				return nil, fmt.Errorf("worker %d wrote %.200q when no answer was due; "+
					"answer each message once, and log to standard error", w.pid, line)
			}
			e.log.Warn("a worker ended while it was idle, and is replaced", "pid", w.pid, "status", w.status)
		default:
			return w, nil
		}
	}
	if e.closed {
		return nil, os.ErrClosed
	}
	return e.startWorker()
}

func (e *Exec) giveBack(w *worker) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !w.killed {
		e.idle = append(e.idle, w)
	}
}

// Close ends the workers' input, and kills those that have not ended after five seconds.
func (e *Exec) Close() error {
	e.mu.Lock()
	for _, w := range e.idle {
		_ = w.input.Close() // It may have ended already.
	}
	e.idle, e.closed = nil, true
	e.mu.Unlock()
	defer e.end()
	defer time.AfterFunc(exitGrace, e.end).Stop()
	e.running.Wait()
	return nil
}
