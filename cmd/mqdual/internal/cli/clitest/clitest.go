// Package clitest runs the whole program for the tests of its commands.
package clitest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/test/testbed"
)

// Call is a command that runs in this process.
type Call struct {
	Stdout, Stderr testbed.Output
	Done           chan struct{}
	Code           int
	Stop           context.CancelFunc
}

// PatientYAML lists clusters with a timeout that a starved machine can meet.
func PatientYAML(clusters ...*testbed.Cluster) string {
	yaml := "clusters:\n"
	for _, c := range clusters {
		yaml += "  " + c.Config.Name + ": {name-server: '" + c.NameServer() + "', timeout: 1m}\n"
	}
	return yaml
}

// Start runs a command line with yaml as its config, and no other setting.
func Start(t *testing.T, yaml string, args ...string) *Call {
	t.Helper()
	file := filepath.Join(t.TempDir(), "mqdual.yaml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), testbed.Timeout)
	r := &Call{Done: make(chan struct{}), Stop: stop}
	env := func(name string) (string, bool) {
		value, ok := map[string]string{"MQDUAL_CONFIG": file}[name]
		return value, ok
	}
	go func() {
		defer close(r.Done)
		system := base.System{In: strings.NewReader(""), Out: &r.Stdout, Err: &r.Stderr, LookupEnv: env}
		r.Code = cli.Run(ctx, args, system)
	}()
	t.Cleanup(func() { stop(); <-r.Done })
	return r
}

func (r *Call) String() string { return r.Stdout.String() + r.Stderr.String() }

// Says looks for a text, whatever its spacing.
func (r *Call) Says(text string) bool {
	return strings.Contains(strings.Join(strings.Fields(r.String()), " "), text)
}

// Await waits until the command says a text, and fails if it ends first.
func (r *Call) Await(t *testing.T, text string) {
	t.Helper()
	testbed.Eventually(t, text, func() bool {
		select {
		case <-r.Done:
			return true
		default:
			return r.Says(text)
		}
	})
	if !r.Says(text) {
		t.Fatalf("it ended without %q:\n%s", text, r)
	}
}

// Ends waits for the end, and checks the exit code and some texts.
func (r *Call) Ends(t *testing.T, code int, texts ...string) *Call {
	t.Helper()
	<-r.Done
	if r.Code != code {
		t.Errorf("exit %d, want %d:\n%s", r.Code, code, r)
	}
	for _, text := range texts {
		if !r.Says(text) {
			t.Errorf("%q is not in:\n%s", text, r)
		}
	}
	return r
}

// InFolder runs the built binary in a folder, to its end.
func InFolder(t *testing.T, dir string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	cmd := testbed.Command(t, args...)
	cmd.Dir = dir
	p := testbed.Spawn(t, cmd)
	return p.Wait(t), p.Stdout.String(), p.Stderr.String()
}

// WriteFiles writes texts by their paths, and makes their folders.
func WriteFiles(t *testing.T, files map[string]string) {
	t.Helper()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// Expect is Ends, and returns the standard output.
func (r *Call) Expect(t *testing.T, code int, texts ...string) string {
	t.Helper()
	return r.Ends(t, code, texts...).Stdout.String()
}

// HasControlCode reports whether text holds a character that a terminal would act on.
func HasControlCode(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) })
}

// AwaitIndex waits until the broker has indexed all that was sent before.
func AwaitIndex(t *testing.T, c *testbed.Cluster) {
	t.Helper()
	topic := c.Topic(t, 1)
	c.Send(t, topic, testbed.Message{Body: "x"}) // One thread fills the queues and the index, in turn.
}

// Shows checks one field of every JSON line.
func (r *Call) Shows(t *testing.T, field string, want ...string) {
	t.Helper()
	<-r.Done
	var got []string
	for _, line := range r.Stdout.Lines() {
		got = append(got, gjson.Get(line, field).String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s is %q, want %q\n%s", field, got, want, &r.Stderr)
	}
}
