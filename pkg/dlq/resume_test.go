package dlq_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/dlq"
	"github.com/mqdual/mqdual/test/testbed"
)

// The process is killed at each request from its first write on: once before the broker has the
// request, and once before its reply is back.
func TestARedriveThatIsKilledAtAnyStepResumesToItsOwnLetters(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		killer := testbed.NewKiller()
		folder := t.TempDir()
		config := filepath.Join(folder, "mqdual.yaml")
		text := "clusters: {prod: {name-server: " + c.Intercepted(t, killer.Intercept) + ", timeout: 1m}}"
		if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		command := func(args ...string) *exec.Cmd {
			cmd := testbed.Command(t, args...)
			cmd.Env = append(cmd.Env, "MQDUAL_STATE="+folder, "MQDUAL_CONFIG="+config)
			return cmd
		}
		mqdual := func(args ...string) outcome {
			ended := testbed.Finish(t.Context(), t, command(args...))
			t.Logf("mqdual %v\n%s%s", args, ended.Stdout, ended.Stderr)
			return outcome{t, ended.Code, ended.Stdout, ended.Stderr}
		}
		o := newOperator(t, c)
		c.Send(t, o.topic, tagged("A", "B", "A", "A")...)
		letters := c.Read(t, testbed.Queue(o.topic, 0))
		redrive := func(step int, delivered bool) []int {
			o.group = c.Group(t)
			c.DeadLetter(t, o.group, letters...)
			cmd := command("dlq", "redrive", "--cluster", "prod", "-g", o.group, "--tag", "A", "--limit", "2", "--rate", "0", "--execute", "--confirm", "prod")
			return killer.Run(t, cmd, config, step, delivered)
		}

		requests := redrive(0, false)
		o.wantRetries("a0 a2")
		mqdual("history").want(0, "redrive", o.group, "2 dead letters", "verified")
		mqdual("undo", "last", "--cluster", "prod", "--confirm", "prod").want(4, "cannot be undone")
		mqdual("reset", "undo", "last", "--cluster", "prod", "--confirm", "prod").want(2, "no reset")

		firstWrite := slices.Index(requests, wire.UpdateOffset) + 1
		for step := firstWrite; step <= len(requests); step++ {
			for _, delivered := range []bool{false, true} {
				t.Logf("request %d of %d, delivered: %v", step, len(requests), delivered)
				sent := redrive(step, delivered)
				if !delivered && len(sent) == step {
					sent = sent[:step-1]
				}
				// A broker confirms a copy a moment before it can be pulled.
				copies := len(slices.DeleteFunc(sent, func(code int) bool { return code != wire.Send }))
				testbed.Eventually(t, "the copies", func() bool { return c.MaxOffset(t, testbed.Queue("%RETRY%"+o.group, 0)) >= int64(copies) })
				mqdual("resume", "last", "-g", o.group, "--cluster", "prod", "--confirm", "prod", "--rate", "0").want(0, "2 letters read back")
				o.wantRetries("a0 a2")
				o.wantOffset(1)
			}
		}
		if output := mqdual("history").want(0); output.stderr != "" {
			t.Error("an entry is still open:", output.stderr)
		}
	})
}

func TestAResumedRedriveIsNotMisledByAnotherRedrive(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c)
		o.state = t.TempDir()
		sent := o.kill(o.topic, tagged("A", "A", "A", "A", "A")...)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		ended := make(chan outcome)
		go func() {
			ended <- o.runUntil(ctx, "redrive", "--limit", "3", "--rate", "0.005", "--execute", "--confirm", "prod", "-o", "json")
		}()
		testbed.Eventually(t, "a letter", func() bool { return c.MaxOffset(t, testbed.Queue("%RETRY%"+o.group, 0)) == 1 })
		interrupt()
		id := decode[dlq.Record]((<-ended).want(5)).ID
		o.redrive("--id", sent[3].ID, "--id", sent[4].ID).want(0)

		resume := testbed.Command(t, "resume", id, "-n", "prod="+c.NameServer(), "--cluster", "prod", "--confirm", "prod")
		resume.Env = append(resume.Env, "MQDUAL_STATE="+o.state)
		result := testbed.Finish(t.Context(), t, resume)
		outcome{t, result.Code, result.Stdout, result.Stderr}.want(0, "3 letters read back")
		o.wantRetries("a0 a3 a4 a1 a2")
	})
}
