//go:build compat

package consume_test

import (
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

// This release answers a pull beyond the end by sending the consumer back to offset 0.
func TestSlowPullingAheadOnAnOldCluster(t *testing.T) {
	t.Parallel()
	pullAheadWithSeeds(t, testbed.Start(t, testbed.Options{Version: testbed.Old}), 8)
}
