package testbed

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Timeout bounds every wait. It is long because test machines are often starved, and a broker
// lists a client that ended during a heartbeat for up to 130 s.
const Timeout = 150 * time.Second

// Eventually waits until condition holds, and fails the test with what it waited for otherwise.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !poll(condition) {
		t.Fatalf("waited %s for %s", Timeout, what)
	}
}

func poll(condition func() bool) bool {
	deadline := time.Now().Add(Timeout)
	for pause := 2 * time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// afterExit runs a shell command once this process has ended, however it ends, unless cancelled.
// The shell waits for the end of a pipe that only this process holds open.
func afterExit(command, argument string) (cancel func(), err error) {
	watcher := exec.Command("sh", "-c", "read -r _; "+command, "sh", argument)
	watcher.SysProcAttr = ownProcessGroup()
	if _, err := watcher.StdinPipe(); err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	go watcher.Wait() //nolint:errcheck // It ends only by being killed.
	return func() { _ = watcher.Process.Kill() }, nil
}

// Output collects a stream, and may be read while it grows.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
	// arrivals holds the time of each complete line.
	arrivals []time.Time
}

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.arrivals = append(o.arrivals, slices.Repeat([]time.Time{time.Now()}, bytes.Count(data, []byte("\n")))...)
	return o.text.Write(data)
}

// Arrivals says when each of Lines came.
func (o *Output) Arrivals() []time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.arrivals)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Lines returns the complete lines so far.
func (o *Output) Lines() []string {
	lines := strings.Split(o.String(), "\n")
	return lines[:len(lines)-1]
}

func (o *Output) tail() string {
	text := o.String()
	return text[max(0, len(text)-4000):]
}

// Process is a child that never outlives this process, even if that is killed.
type Process struct {
	// Stdout and Stderr stay empty where the command came with its own.
	Stdout, Stderr Output

	cmd  *exec.Cmd
	done chan struct{}
}

// Spawn starts a command, and kills it at the end of the test.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := spawn(cmd)
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func spawn(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.Stderr
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	release, err := afterExit(`kill -9 "$1"`, strconv.Itoa(p.Pid()))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	go func() {
		_ = cmd.Wait() // The status is read from ProcessState.
		release()
		close(p.done)
	}()
	return p, nil
}

// Pid is the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended and all of its output is collected.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether Done is closed.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Timeout):
		t.Fatalf("waited %s for the end of %s", Timeout, p)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Until waits for a condition, and fails at once if the process ends without it.
func (p *Process) Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	must(t, p.until(what, condition))
}

func (p *Process) until(what string, condition func() bool) error {
	met := false
	poll(func() bool {
		exited := p.Exited()
		met = condition()
		return met || exited
	})
	if !met {
		return fmt.Errorf("waited in vain for %s from %s", what, p)
	}
	return nil
}

// WaitFor waits until stdout or stderr holds the text.
func (p *Process) WaitFor(t testing.TB, text string) {
	t.Helper()
	p.Until(t, strconv.Quote(text), func() bool {
		return strings.Contains(p.Stdout.String(), text) || strings.Contains(p.Stderr.String(), text)
	})
}

// Signal sends a signal.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		t.Fatalf("%v: %s", err, p)
	}
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop(t testing.TB) int {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	return p.Wait(t)
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.done
}

// Freeze suspends the process: its sockets stay open, and nothing answers on them.
func (p *Process) Freeze(t testing.TB) {
	t.Helper()
	p.Signal(t, signalFreeze)
}

// Thaw undoes Freeze.
func (p *Process) Thaw(t testing.TB) {
	t.Helper()
	p.Signal(t, signalThaw)
}

// String describes the process and its latest output, for a failure message.
func (p *Process) String() string {
	state := "running"
	if p.Exited() {
		state = p.cmd.ProcessState.String()
	}
	return fmt.Sprintf("%s (%s)\nstdout:\n%s\nstderr:\n%s", p.cmd.Path, state, p.Stdout.tail(), p.Stderr.tail())
}
