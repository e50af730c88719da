package cli_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/test/testbed"
)

// reading is a command that only reads, running in this process.
type reading struct {
	stdout, stderr testbed.Output
	done           chan struct{}
	code           int
	stop           context.CancelFunc
}

// patientYAML lists clusters with a timeout that a starved machine can meet.
func patientYAML(clusters ...*testbed.Cluster) string {
	yaml := "clusters:\n"
	for _, c := range clusters {
		yaml += "  " + c.Config.Name + ": {name-server: '" + c.NameServer() + "', timeout: 1m}\n"
	}
	return yaml
}

func startReading(t *testing.T, yaml string, args ...string) *reading {
	t.Helper()
	file := filepath.Join(t.TempDir(), "mqdual.yaml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), testbed.Timeout)
	r := &reading{done: make(chan struct{}), stop: stop}
	env := func(name string) (string, bool) {
		value, ok := map[string]string{"MQDUAL_CONFIG": file}[name]
		return value, ok
	}
	go func() {
		defer close(r.done)
		r.code = cli.Run(ctx, args, base.System{In: strings.NewReader(""), Out: &r.stdout, Err: &r.stderr, LookupEnv: env})
	}()
	t.Cleanup(func() { stop(); <-r.done })
	return r
}

func (r *reading) String() string { return r.stdout.String() + r.stderr.String() }

// says looks for a text, whatever its spacing.
func (r *reading) says(text string) bool {
	return strings.Contains(strings.Join(strings.Fields(r.String()), " "), text)
}

func (r *reading) await(t *testing.T, text string) {
	t.Helper()
	testbed.Eventually(t, text, func() bool {
		select {
		case <-r.done:
			return true
		default:
			return r.says(text)
		}
	})
	if !r.says(text) {
		t.Fatalf("it ended without %q:\n%s", text, r)
	}
}

// ends waits for the end, and checks the exit code and some texts.
func (r *reading) ends(t *testing.T, code int, texts ...string) *reading {
	t.Helper()
	<-r.done
	if r.code != code {
		t.Errorf("exit %d, want %d:\n%s", r.code, code, r)
	}
	for _, text := range texts {
		if !r.says(text) {
			t.Errorf("%q is not in:\n%s", text, r)
		}
	}
	return r
}
