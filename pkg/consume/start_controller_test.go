//go:build compat

package consume_test

import (
	"testing"

	"github.com/mqdual/mqdual/internal/testbed"
)

func TestANewGroupsStartSurvivesAControllersFailover(t *testing.T) {
	t.Parallel()
	testStartSurvivesAFailover(t, testbed.Start(t, testbed.Options{Version: testbed.V5, Election: testbed.Controller}))
}
