package bridge_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

// job is a bridge that the binary runs. Its runs share a group and a state folder.
type job struct{ group, config, state string }

func newJob(t *testing.T, from, to end, settings string) job {
	j := job{from.Group(t), filepath.Join(t.TempDir(), "mqdual.yaml"), t.TempDir()}
	text := fmt.Sprintf("clusters: {from: {name-server: %q, timeout: 1m}, to: {name-server: %q, timeout: 1m}}\n"+
		"consumers: {b: {cluster: from, group: %s, topics: {%s: '*'}, from: earliest, sink: {rocketmq: {cluster: to, topic: %s}}, %s}}\n",
		from.NameServer(), to.NameServer(), j.group, from.topic, to.topic, settings)
	if err := os.WriteFile(j.config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return j
}

func (j job) command(t *testing.T, args ...string) *testbed.Process {
	command := testbed.Command(t, append(args, "--config", j.config)...)
	command.Env = append(command.Env, "MQDUAL_STATE="+j.state)
	return testbed.Spawn(t, command)
}

func (j job) spawn(t *testing.T, flags ...string) *testbed.Process {
	return j.command(t, append([]string{"run"}, flags...)...)
}

// drain wants an exit code, and texts in the log.
func (j job) drain(t *testing.T, code int, texts ...string) {
	t.Helper()
	run := j.spawn(t, "--until-drained")
	if got := run.Wait(t); got != code {
		t.Fatalf("exit %d, want %d: %s", got, code, run)
	}
	for _, text := range texts {
		if !strings.Contains(run.Stderr.String(), text) {
			t.Fatalf("the log lacks %q: %s", text, run)
		}
	}
}
