package testbed

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// BinariesVariable names the environment variable that points tests at a folder of programs
// already built, so that one run of many packages builds them once.
const BinariesVariable = "MQDUAL_TESTBED_BIN"

// The Go programs that tests run.
const (
	module     = "github.com/mqdual/mqdual"
	mqdualMain = module + "/cmd/mqdual"
	goPeerMain = module + "/test/testbed/cmd/gopeer"
)

// BuildBinaries builds the Go programs that tests run.
func BuildBinaries() (string, error) { return Build(mqdualMain, goPeerMain) }

// Build builds main packages into a folder that lasts as long as this process.
func Build(packages ...string) (string, error) {
	dir, err := os.MkdirTemp("", "mqdual-bin-")
	if err != nil {
		return "", err
	}
	if _, err := afterExit(`rm -rf "$1"`, dir); err != nil {
		return "", err
	}
	// Debug information would take most of the time of linking.
	return dir, runIn(sourceDir, "go", append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", dir}, packages...)...)
}

// sourceDir is inside the module: it is read before any test can change the working folder.
var sourceDir, _ = os.Getwd()

var binaries = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv(BinariesVariable); dir != "" {
		return dir, nil
	}
	return BuildBinaries()
})

func binaryPath(t testing.TB, main string) string {
	t.Helper()
	dir, err := binaries()
	must(t, err)
	return filepath.Join(dir, filepath.Base(main))
}

// Command is the built mqdual binary, to adjust and pass to Spawn. It runs in an empty folder
// and sees none of the user's settings. Its journal and control socket go to new folders, unless a
// later MQDUAL_STATE or XDG_RUNTIME_DIR is appended to Env.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(binaryPath(t, mqdualMain), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "MQDUAL_") || strings.HasPrefix(entry, "NAMESRV_ADDR=")
	})
	// A test's own folder has too long a path to hold a Unix socket.
	sockets, err := os.MkdirTemp("", "mq")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(sockets) })
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir, "XDG_CONFIG_HOME="+cmd.Dir, "MQDUAL_STATE="+filepath.Join(cmd.Dir, "state"),
		"XDG_RUNTIME_DIR="+sockets, "TMPDIR="+sockets)
	return cmd
}

// Mqdual starts the built binary.
func Mqdual(t testing.TB, args ...string) *Process {
	t.Helper()
	return Spawn(t, Command(t, args...))
}

// Outcome is what a command printed, and its exit code.
type Outcome struct {
	Code           int
	Stdout, Stderr string
}

// Finish runs a command from Command to its end. It is interrupted, as by Ctrl-C, when ctx ends.
// Any goroutine may call it.
func Finish(ctx context.Context, t testing.TB, cmd *exec.Cmd) Outcome {
	t.Helper()
	p, err := spawn(cmd)
	if err != nil {
		t.Error(err)
		return Outcome{Code: -1}
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		_ = cmd.Process.Signal(os.Interrupt) // It may have ended just now.
		<-p.done
	}
	return Outcome{cmd.ProcessState.ExitCode(), p.Stdout.String(), p.Stderr.String()}
}

// Source returns the path of a file in the repository, such as "docs/run.md".
func Source(name string) string {
	root := sourceDir
	for filepath.Dir(root) != root {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
		root = filepath.Dir(root)
	}
	return filepath.Join(root, name)
}
