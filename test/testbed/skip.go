package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"
)

// SkipsVariable names the environment variable with a file that collects why tests were skipped,
// one line per test, since `go test` tells that only with -v.
const SkipsVariable = "MQDUAL_TESTBED_SKIPS"

// Missing says why real clusters cannot run on this machine, or returns nil.
func Missing() error {
	if runtime.GOOS == "windows" {
		return errors.New("real RocketMQ is started only on Linux and macOS")
	}
	for _, tool := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("real RocketMQ needs a JDK (17 or later) and Maven, and %s is not on PATH", tool)
		}
	}
	return nil
}

// Require skips the test if reason is not nil. With CI=true it fails the test instead, unless
// -short is given.
func Require(t testing.TB, reason error) {
	t.Helper()
	if reason == nil {
		return
	}
	if os.Getenv("CI") == "true" && !testing.Short() {
		t.Fatalf("CI=true allows no skip: %v", reason)
	}
	if path := os.Getenv(SkipsVariable); path != "" {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		_, err = fmt.Fprintln(file, reason)
		must(t, errors.Join(err, file.Close()))
	}
	t.Skip(reason)
}

// Slow leaves a test out of `make quick`. It is for one that must wait out a long real timer, or
// move a lot of data. Tests on real servers are left out without it.
func Slow(t testing.TB) {
	t.Helper()
	skipIfShort(t, "they wait out long timers or move a lot of data")
}

// requireJava guards all that starts a JVM.
func requireJava(t testing.TB) {
	t.Helper()
	skipIfShort(t, "they need real RocketMQ")
	Require(t, Missing())
}

// skipIfShort skips no benchmark: there -short only chooses a smaller load.
func skipIfShort(t testing.TB, reason string) {
	t.Helper()
	if _, benchmark := t.(*testing.B); testing.Short() && !benchmark {
		Require(t, fmt.Errorf("%s; make test runs them", reason))
	}
}
