//go:build compat

package offsets_test

import (
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

// The client pauses ten seconds for each group in turn, which is longer than one group's watch may last.
func TestSlowOneClientOfManyGroupsIsGivenTimeForEachNotice(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	resetLiveGroups(t, c, 12)
}
