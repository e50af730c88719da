package testbed

import "testing"

// Crowd starts one JVM with a 4.9.7 member in each of count groups, named prefix0, prefix1 and so
// on. It returns once all have started.
func (c *Cluster) Crowd(t testing.TB, prefix, topic string, count int) {
	t.Helper()
	args := c.peerArgs(map[string]any{"group": prefix, "topic": topic, "count": count, "instance": Unique("crowd")})
	Spawn(t, peerCommand(t, V4, nil, "Crowd", args)).WaitFor(t, "ready")
}
