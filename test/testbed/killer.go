package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// Killer kills a command with kill -9 at a chosen request to a broker. The command's clusters must
// lead through relays that call Intercept.
type Killer struct {
	mu sync.Mutex
	// runs are keyed by the access key that marks each one's requests. A broker without ACL ignores it.
	runs map[string]*killedRun
}

type killedRun struct {
	step      int
	delivered bool
	// reached is closed at the chosen request.
	reached chan struct{}
	// codes are those of the requests so far. Once over is set, no more are passed on.
	codes     []int
	over      bool
	forwarded sync.WaitGroup
}

// NewKiller returns a Killer that has run nothing.
func NewKiller() *Killer { return &Killer{runs: map[string]*killedRun{}} }

// Intercept is an Interceptor. It passes on the requests of other processes untouched.
func (k *Killer) Intercept(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
	k.mu.Lock()
	run := k.runs[request.Fields.Get("AccessKey")]
	if run == nil {
		k.mu.Unlock()
		return forward()
	}
	if run.over {
		k.mu.Unlock()
		return nil
	}
	run.codes = append(run.codes, request.Code)
	chosen := len(run.codes) == run.step
	run.over = chosen
	run.forwarded.Add(1)
	k.mu.Unlock()

	defer run.forwarded.Done()
	if !chosen {
		return forward()
	}
	if run.delivered {
		forward()
	}
	close(run.reached)
	return nil
}

// Run runs a command from Command with a config file whose clusters are written as {name-server: ...}.
// It kills it at the request with the number step, counted from 1, which the broker gets if delivered
// is set. With step 0 the command runs to its end. Run returns the codes of the requests, once the
// brokers have answered all that they got.
func (k *Killer) Run(t testing.TB, cmd *exec.Cmd, configFile string, step int, delivered bool) []int {
	t.Helper()
	key := Unique("killed")
	text, err := os.ReadFile(configFile)
	must(t, err)
	marked := strings.ReplaceAll(string(text), "{name-server:", "{access-key: "+key+", secret-key: not-checked, name-server:")
	path := filepath.Join(cmd.Dir, "marked.yaml")
	must(t, os.WriteFile(path, []byte(marked), 0o600))
	cmd.Args = append(cmd.Args, "--config", path)

	run := &killedRun{step: step, delivered: delivered, reached: make(chan struct{})}
	k.mu.Lock()
	k.runs[key] = run
	k.mu.Unlock()
	process := Spawn(t, cmd)
	select {
	case <-run.reached:
		process.Kill()
	case <-process.Done():
	}
	k.mu.Lock()
	run.over = true
	k.mu.Unlock()
	run.forwarded.Wait()
	return run.codes
}
