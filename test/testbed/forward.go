package testbed

import (
	"os/exec"
	"testing"
)

// Forwarding describes a Java push consumer that hands each message to a Java producer.
type Forwarding struct {
	Group, Topic string
	Target       *Cluster
	TargetTopic  string
	Count        int
	// Batch sends 32 messages to a request, and so to any queue. Otherwise each goes to its key's queue.
	Batch bool
}

// ForwardCommand forwards Count messages from this cluster, prints a line at the first and at the
// last, and exits.
func (c *Cluster) ForwardCommand(t testing.TB, f Forwarding) *exec.Cmd {
	t.Helper()
	return peerCommand(t, V5, nil, "Forward", c.peerArgs(map[string]any{
		"group": f.Group, "topic": f.Topic, "target": f.Target.NameServer(), "target-topic": f.TargetTopic, "count": f.Count, "batch": f.Batch,
	}))
}
