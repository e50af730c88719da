package compat

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

// user runs mqdual in one folder, and fails the test if a secret shows in an output or in a file there.
type user struct {
	*testing.T
	config, folder string
	secrets, env   []string
}

func newUser(t *testing.T, config string, secrets ...string) *user {
	u := &user{T: t, config: filepath.Join(t.TempDir(), "mqdual.yaml"), folder: t.TempDir(), secrets: secrets}
	u.must(os.WriteFile(u.config, []byte(config), 0o600))
	t.Cleanup(func() {
		u.must(filepath.WalkDir(u.folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			u.keepsSecrets(path, string(content))
			return err
		}))
	})
	return u
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) keepsSecrets(where, text string) {
	for _, secret := range u.secrets {
		if strings.Contains(text, secret) {
			u.Errorf("%s shows the secret %s", where, secret)
		}
	}
}

// command is a started mqdual.
type command struct {
	*testbed.Process
	user *user
	line string
	cmd  *exec.Cmd
}

// start splits the parts of a command line at spaces.
func (u *user) start(parts ...string) *command {
	u.Helper()
	line := strings.Join(parts, " ")
	cmd := testbed.Command(u, strings.Fields(line)...)
	cmd.Dir, cmd.Env = u.folder, append(cmd.Env, "MQDUAL_CONFIG="+u.config, "MQDUAL_STATE="+filepath.Join(u.folder, "state"))
	cmd.Env = append(cmd.Env, u.env...)
	return &command{testbed.Spawn(u, cmd), u, line, cmd}
}

func (c *command) output() string { return c.Stdout.String() + c.Stderr.String() }

// ends waits for an exit code and for texts, in which any run of white space is one space.
func (c *command) ends(code int, texts ...string) *command {
	c.user.Helper()
	got := c.Wait(c.user)
	c.user.keepsSecrets("mqdual "+c.line, c.output())
	flat := strings.Join(strings.Fields(c.output()), " ")
	missing := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(flat, text) })
	if got != code || len(missing) > 0 {
		c.user.Errorf("mqdual %s: want exit %d, and missing %q: %s", c.line, code, missing, c.Process)
	} else {
		c.user.Logf("mqdual %s: exit %d\n%.1500s", c.line, got, c.Stderr.String())
	}
	return c
}
