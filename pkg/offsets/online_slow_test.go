//go:build compat

package offsets_test

import (
	"strings"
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

func TestSlowAGroupThatWaitsForItsClientIsCountedAgain(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	o, args := newLiveGroups(t, c, 2)
	o.run(append(args[:len(args)-3:len(args)-3], "--online")...).want(0, "about 11s later")
	reset := testbed.Spawn(t, o.command(append(args, "--online", "--max-replay", "45")...))
	testbed.Eventually(t, "the first group's watch", func() bool { return strings.Contains(reset.Stderr.String(), "Watching") })
	c.Send(t, o.topic, testbed.Numbered(10, "A")...)
	if reset.Wait(t) != 5 || !strings.Contains(reset.Stderr.String(), "this replays 50 messages, and the limit is 45") {
		t.Fatal(reset)
	}
	o.again("resume", "last", "--online").want(0, "Verified on 4 queues of 2 groups")
}
