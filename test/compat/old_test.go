//go:build compat

package compat

import (
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

func TestOldCluster(t *testing.T) {
	t.Parallel()
	c := testbed.Start(t, testbed.Options{Version: testbed.Old, ACL: true})
	tour(t, c, c.As(testbed.Operator))
	step(t, "init", func(t *testing.T) {
		s := newSite(t, c, c.As(testbed.ReadOnly))
		u := s.user(t)
		u.env = []string{"MQDUAL_V4_ACCESS_KEY=" + string(s.access.AccessKey), "MQDUAL_V4_SECRET_KEY=" + string(s.access.SecretKey)}
		u.start("init --config new.yaml -n", c.Flag()).ends(0)
		u.start("lint --live --config new.yaml -g", s.group).ends(0)
	})
	step(t, "a subscribing account may not send back", func(t *testing.T) {
		s := newSite(t, c, c.As(testbed.Consumer))
		run := userOf(t, s.consumer("reader", s.group, rejecting(t)), s).start("run")
		run.WaitFor(t, "access is denied")
		run.Stop(t)
		run.denied(0, s, "send back", "PUB on the topic")
		s.wantHeld(t, s.messages[7])
	})
}
