//go:build compat

package offsets_test

import (
	"testing"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestSlowTheGroupsOfOneJavaClientGetTheirNoticesInTurn(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	o, args := newLiveGroups(t, c, 12)
	o.run(append(args, "--online")...).want(0, "Verified on 24 queues of 12 groups")
}

func TestSlowAPartlyVerifiedResetThroughTheClientsIsResumedOnline(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	o := newOperator(t, c, 10, 10, 10)
	member := o.consume(testbed.MemberOptions{})
	result := o.execute("earliest", "--online", "-o", "json").want(0).record()
	member.Await(t, 20)
	result.Status, result.Queues[1].Status = change.Unverified, change.Unverified
	other := o.elsewhere()
	other.again("resume", other.write("result.json", string(wire.Marshal(result))), "--online").want(0, "20 messages")
	member.Await(t, 40)
}
