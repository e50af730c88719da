package testbed

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"testing"
)

// MQAdmin runs mqadmin against the cluster and returns all that it printed. mqadmin exits 0 even
// when it fails, so check the text.
func (c *Cluster) MQAdmin(t testing.TB, args ...string) string {
	t.Helper()
	for tries := 1; ; tries++ {
		p := Spawn(t, c.mqadmin(t, quickStart(), args))
		p.Wait(t)
		if output := p.Stdout.String() + p.Stderr.String(); tries == startTries || !starved.MatchString(output) {
			return output
		}
	}
}

// On a starved machine, a Java client's first connection can miss its fixed time limits.
const startTries = 4

var starved = regexp.MustCompile(`Remoting(Connect|Timeout|SendRequest|TooMuchRequest)Exception`)

// MQAdminCommand is mqadmin on a stock JVM, for timing.
func (c *Cluster) MQAdminCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return c.mqadmin(t, nil, args)
}

// mqadmin is always the 4.x tool, which works against both releases. The 5.x one does not.
func (c *Cluster) mqadmin(t testing.TB, flags, args []string) *exec.Cmd {
	t.Helper()
	requireJava(t)
	classes, err := classPath(V4)
	must(t, err)
	home := t.TempDir()
	files := map[string]string{}
	if c.Config.AccessKey != "" {
		files["conf/tools.yml"] = fmt.Sprintf("accessKey: %s\nsecretKey: %s\n", string(c.Config.AccessKey), string(c.Config.SecretKey))
	}
	must(t, newHome(home, files))
	const main = "org.apache.rocketmq.tools.command.MQAdminStartup"
	return java(home, classes, slices.Concat(flags, []string{main}, args, []string{"-n", c.NameServer()})...)
}
