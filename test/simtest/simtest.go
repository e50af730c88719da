// Package simtest starts simulated clusters for tests, with the testbed's helpers attached.
package simtest

import (
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/test/testbed"
)

// Start runs a simulated cluster until the end of the test. The first result injects faults.
func Start(t testing.TB, options sim.Options) (*sim.Cluster, *testbed.Cluster) {
	t.Helper()
	simulated, err := sim.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(simulated.Close)
	version := testbed.V4
	if options.Version5 {
		version = testbed.V5
	}
	return simulated, testbed.Attach(t, version, simulated.NameServer.Address)
}

// Each runs a parallel subtest on a one-broker cluster of each behaviour.
func Each(t *testing.T, test func(t *testing.T, broker *sim.Broker, c *testbed.Cluster)) {
	t.Helper()
	for name, version5 := range map[string]bool{"simulated 4.9": false, "simulated 5.5": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			simulated, c := Start(t, sim.Options{Version5: version5})
			test(t, simulated.Brokers[0], c)
		})
	}
}
