package offsets_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/offsets"
	"github.com/mqdual/mqdual/test/testbed"
)

// service is some groups with a common prefix on both clusters of the pair, "prod" and "other".
// Each reads one topic of two queues with 10 messages, and stands at 8 and 6.
type service struct {
	*operator
	prefix string
	// groups has an operator for each group, those of "prod" first.
	groups []*operator
	relays []*relay
}

func newService(t *testing.T, names ...string) *service {
	s := &service{prefix: testbed.Unique("svc") + "_"}
	v4, v5 := testbed.Pair(t)
	topic, folder := testbed.Unique("T"), t.TempDir()
	for _, c := range []*testbed.Cluster{v4, v5} {
		c.CreateTopic(t, topic, 2)
		c.Send(t, topic, testbed.Numbered(20, "A")...)
		for _, name := range names {
			o := &operator{T: t, cluster: c, topic: topic, group: s.prefix + name, folder: folder}
			c.CreateGroup(t, o.group)
			o.fill(0, 8, 6)
			s.groups = append(s.groups, o)
		}
		s.relays = append(s.relays, s.groups[len(s.groups)-1].throughRelay())
	}
	s.operator = s.groups[0]
	s.configure("name-server: "+s.relays[0].nameServer, "other: {name-server: "+s.relays[1].nameServer+", timeout: 1m}")
	return s
}

var (
	bothClusters  = []string{"--cluster", "prod", "--cluster", "other"}
	bothConfirmed = slices.Concat(bothClusters, []string{"--confirm", "prod", "--confirm", "other"})
)

func (s *service) previewAll(target string, more ...string) outcome {
	return s.run(slices.Concat(bothClusters, []string{"-g", s.prefix + "*", "--to", target}, more)...)
}

func (s *service) executeArgs(target string, more ...string) []string {
	return slices.Concat(bothConfirmed, []string{"-g", s.prefix + "*", "--to", target, "--execute"}, more)
}

func (s *service) executeAll(target string, more ...string) outcome {
	return s.run(s.executeArgs(target, more...)...)
}

// both runs a command other than reset, confirmed for both clusters.
func (s *service) both(args ...string) outcome {
	return s.mqdual(slices.Concat(args, bothConfirmed)...)
}

func (s *service) wantAll(want ...int64) {
	s.Helper()
	for _, o := range s.groups {
		o.wantOffsets(want...)
	}
}

func (o *operator) writes() []change.Line {
	var history struct{ Writes []change.Line }
	if err := json.Unmarshal([]byte(o.mqdual("history", "-o", "json").want(0).stdout), &history); err != nil {
		o.Fatal(err)
	}
	return history.Writes
}

func (r outcome) entry() *change.Entry {
	r.Helper()
	entry, err := change.ParseEntry([]byte(r.stdout), offsets.NewKind(offsets.Options{}))
	if err != nil {
		r.Fatal(err)
	}
	return entry
}

func TestManyGroupsAreOnePlanOneEntryAndOneUndo(t *testing.T) {
	t.Parallel()
	s := newService(t, "a", "b", "c")
	idle := s.prefix + "never_ran"
	s.cluster.CreateGroup(t, idle)
	bystander := newOperator(t, s.cluster, 10, 8, 6)

	preview := s.previewAll("offset:2").want(0, "6 groups", "60 messages", "Left out on prod", idle)
	if strings.Count(preview.stdout, "planned") != 6 || strings.Contains(preview.stdout, "broker-a:1") {
		t.Error("the preview should have a row for each group, and none for a queue")
	}
	if detail := s.previewAll("offset:2", "--queues").want(0); strings.Count(detail.stdout, "broker-a:1") != 6 {
		t.Error("--queues should show each queue")
	}
	s.wantAll(8, 6)

	result := s.executeAll("offset:2", "-o", "json").want(0, "Verified on 12 queues of 6 groups").entry()
	if replay, skip := result.Totals(); result.Status != change.Verified || len(result.Steps) != 6 || replay != 60 || skip != 0 {
		t.Errorf("the result is %+v", result)
	}
	s.wantAll(2, 2)
	bystander.wantOffsets(8, 6)
	if len(s.cluster.Offsets(t, idle, s.topic)) > 0 {
		t.Error("a group that had never read the topic got offsets on it")
	}
	s.executeAll("offset:2").want(0, "nothing left to write")
	if writes := s.writes(); len(writes) != 1 || writes[0].ID != result.ID || len(writes[0].Groups) != 3 || writes[0].Replay != 60 {
		t.Fatalf("the history has %+v", writes)
	}

	s.mqdual("undo", "last", "--cluster", "prod", "--confirm", "prod", "--allow-skip").want(4, "also has a part on other")
	s.both("undo", "last").want(4, "skips 60 messages")
	s.wantAll(2, 2)
	s.both("undo", "last", "--allow-skip").want(0)
	s.wantAll(8, 6)
	s.both("resume", result.ID).want(4, "was undone by")
	if writes := s.writes(); len(writes) != 2 || writes[0].Undoes != result.ID || !writes[1].Undone {
		t.Errorf("the history has %+v", writes)
	}
}

func TestAGuardOnOneGroupKeepsAllFromMoving(t *testing.T) {
	t.Parallel()
	s := newService(t, "a", "b")
	last := s.groups[3]
	s.executeAll("offset:2", "--max-replay", "39").want(4, "replays 40 messages")
	s.executeAll("latest", "--allow-skip", "--max-skip", "23").want(4, "skips 24 messages")
	s.executeAll("offset:2", "-g", "no_such_*").want(4, "no_such_* matches no group")
	s.executeAll("offset:2", "-g", "").want(2, "is empty")
	s.executeAll("offset:2", "-g", "[").want(2, "not a name or a glob")
	s.executeAll("offset:2", "--cluster", "eu-*").want(4, "no cluster matches")
	s.executeAll("offset:2", "--confirm", "*").want(4, `you confirmed "*"`)
	s.executeAll("offset:2", "-t", s.topic, "-t", s.cluster.Topic(t, 1)).want(4, "none of the selected groups has offsets on topic")
	s.previewAll("offset:2", "--execute", "--confirm", "prod").want(4, "cluster other was not confirmed")
	s.previewAll("offset:2", "--execute").want(4, "not confirmed")

	onlyOnProd := newOperator(t, s.cluster, 10, 8, 6)
	s.executeAll("offset:2", "-g", onlyOnProd.group).want(4, onlyOnProd.group+" on other")
	s.run(slices.Concat(bothConfirmed, []string{"-g", onlyOnProd.group + "*", "--to", "earliest", "--execute"})...).want(4, "offsets on other")

	// The broker lists a member of the last group.
	s.relays[1].on(wire.Connections, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		if request.Fields.Get("consumerGroup") != last.group {
			return forward()
		}
		return &wire.Frame{Body: []byte(`{"connectionSet":[{"clientId":"app@1","clientAddr":"127.0.0.1:1","language":"JAVA"}]}`)}
	})
	s.executeAll("offset:2").want(4, last.group+" on other", "live member")
	s.wantAll(8, 6)
	onlyOnProd.wantOffsets(8, 6)
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("the history has %+v", writes)
	}
}

func TestEachOfManyGroupsIsResetOnlyOnTheTopicsThatItReads(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		a, b := newOperator(t, c, 10, 8, 6), newOperator(t, c, 10, 8, 6)
		for i, groups := range [][]string{{"-g", a.group, "-g", b.group}, {"-g", a.group + "*," + b.group + "*"}} {
			args := []string{"--cluster", "prod", "-t", a.topic, "-t", b.topic, "--to", fmt.Sprint("offset:", 2-i), "--execute", "--confirm", "prod"}
			a.run(append(args, groups...)...).want(0, "4 queues of 2 groups")
			a.wantOffsets(int64(2-i), int64(2-i))
			b.wantOffsets(int64(2-i), int64(2-i))
		}
		a.execute("earliest", "-g", b.group).want(4, b.group+" on prod has no offsets on "+a.topic)
		if len(c.Offsets(t, a.group, b.topic))+len(c.Offsets(t, b.group, a.topic)) > 0 {
			t.Error("a group got offsets on the other's topic")
		}
	})
}

func TestAFailureMidwayNamesTheGroupsThatMoved(t *testing.T) {
	t.Parallel()
	s := newService(t, "a", "b", "c")
	refused, halfRefused := s.groups[1], s.groups[5]
	mendProd, mendOther := s.refuseWrites(refused, ""), s.refuseWrites(halfRefused, "1")
	p := s.prefix
	s.executeAll("offset:2").want(5, "disk full",
		"Moved: "+p+"a on other, "+p+"b on other, "+p+"a on prod, "+p+"c on prod\n",
		"Moved in part, or perhaps: "+p+"c on other\n", "Not moved: "+p+"b on prod\n")
	refused.wantOffsets(8, 6)
	halfRefused.wantOffsets(2, 6)
	s.mqdual("history").want(0, "unverified on 2 of 6 groups")

	// A group that was verified, and has consumed since, is left alone.
	s.groups[0].fill(0, 3, 3)
	mendProd()
	s.mqdual("resume", "last", "--cluster", "prod", "--confirm", "prod", "--partial").want(5, "Moved in part, or perhaps: "+p+"c on other\n")
	refused.wantOffsets(2, 2)
	mendOther()
	s.both("resume", "last").want(0)
	halfRefused.wantOffsets(2, 2)
	s.groups[0].wantOffsets(3, 3)
	if writes := s.writes(); len(writes) != 1 || writes[0].Status != change.Verified {
		t.Errorf("the history has %+v", writes)
	}
	s.both("undo", "last", "--allow-skip").want(0)
	s.wantAll(8, 6)
}

func TestAPlanOfManyGroupsIsSavedAppliedAndUndoneInParts(t *testing.T) {
	t.Parallel()
	s := newService(t, "a", "b")
	s.previewAll("offset:2", "--save", s.path("plan.json")).want(0, "reset apply")
	s.groups[1].fill(0, 9, 6)
	s.both("reset", "apply", s.path("plan.json")).want(4, "have moved since")
	s.groups[1].fill(0, 8, 6)
	s.wantAll(8, 6)
	result := s.both("reset", "apply", s.path("plan.json"), "-o", "json").want(0)
	s.wantAll(2, 2)
	id := result.entry().ID

	s.both("undo", id, "-g", s.prefix+"a", "--allow-skip").want(0, "Not selected", s.prefix+"b on prod")
	s.groups[0].wantOffsets(8, 6)
	s.groups[1].wantOffsets(2, 2)
	s.groups[2].wantOffsets(8, 6)
	s.mqdual("history").want(0, "partly undone by")
	s.mqdual("undo", id, "--cluster", "other", "--confirm", "other", "--partial", "--allow-skip").want(0)
	s.groups[1].wantOffsets(2, 2)
	s.groups[3].wantOffsets(8, 6)

	// The result is enough on a machine with no journal, and the brokers tell which cluster is which.
	if err := os.RemoveAll(s.path("state")); err != nil {
		t.Fatal(err)
	}
	s.configure("name-server: "+s.relays[1].nameServer, "other: {name-server: "+s.relays[0].nameServer+", timeout: 1m}")
	s.both("undo", s.write("result.json", result.stdout), "--allow-skip").want(0)
	s.wantAll(8, 6)
}

func TestOnlineGroupsAreWatchedSideBySide(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t)
	const count = 12
	o, args := newLiveGroups(t, c, count)
	var mu sync.Mutex
	written := map[string]bool{}
	o.throughRelay().on(wire.Reset, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		mu.Lock()
		written[request.Fields.Get("group")] = true
		mu.Unlock()
		// No write is answered before all groups have been sent one, so none can wait for another's watch.
		testbed.Eventually(t, "a write for every group", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(written) == count
		})
		return forward()
	})
	o.run(args...).want(4, "live member", "and likewise")
	o.run(append(args, "--online")...).want(0, "240 messages", "Verified on 24 queues of 12 groups")
}

// newLiveGroups starts groups whose members share Java 4 clients. args rewind them all.
func newLiveGroups(t *testing.T, c *testbed.Cluster, count int) (_ *operator, args []string) {
	o := newOperator(t, c, 10, 10, 10)
	prefix := testbed.Unique("live") + "_"
	var groups []*operator
	for i := range count {
		group := *o
		group.group = fmt.Sprint(prefix, i)
		c.CreateGroup(t, group.group)
		group.fill(0, 10, 10)
		groups = append(groups, &group)
	}
	c.Crowd(t, prefix, o.topic, count)
	for _, group := range groups {
		testbed.Eventually(t, "a member on every queue", func() bool { return group.holders() > 0 })
	}
	return o, []string{"--cluster", "prod", "-g", prefix + "*", "--to", "earliest", "--execute", "--confirm", "prod"}
}

// refuseWrites makes a relay refuse the writes to a group's queues whose id starts with queue.
func (s *service) refuseWrites(o *operator, queue string) (mend func()) {
	r := s.relays[0]
	if o.cluster.Is5() {
		r = s.relays[1]
	}
	return r.on(o.writeCode(), func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		ours := request.Fields.Get("consumerGroup") == o.group || request.Fields.Get("group") == o.group
		if ours && strings.HasPrefix(request.Fields.Get("queueId"), queue) {
			return &wire.Frame{Code: wire.SystemError, Remark: "disk full"}
		}
		return forward()
	})
}

func TestAnUndoLeavesTheGroupsThatWereNotMoved(t *testing.T) {
	t.Parallel()
	s := newService(t, "a", "b", "c")
	refused, atTarget := s.groups[1], s.groups[2]
	atTarget.fill(0, 2, 2)
	mend := s.refuseWrites(refused, "")
	s.executeAll("offset:2").want(5, "At their targets already: "+atTarget.group+" on prod\n")
	mend()
	refused.fill(0, 9, 9)
	atTarget.fill(0, 7, 7)
	s.both("undo", "last", "--allow-skip").want(0, "did not move this group")
	s.groups[0].wantOffsets(8, 6)
	refused.wantOffsets(9, 9)
	atTarget.wantOffsets(7, 7)
	if slices.ContainsFunc(s.writes(), change.Line.Open) {
		t.Error("the history still has an open entry")
	}
}

func TestAKilledUndoLeavesThemTooWhenItIsResumed(t *testing.T) {
	t.Parallel()
	s := newService(t, "a")
	moved, atTarget := s.groups[0], s.groups[1]
	atTarget.fill(0, 2, 2)
	s.executeAll("offset:2").want(0)
	var writing atomic.Bool
	stop := s.relays[0].on(moved.writeCode(), func(*wire.Frame, func() *wire.Frame) *wire.Frame {
		writing.Store(true)
		return nil
	})
	undo := testbed.Spawn(t, s.anyCommand(append([]string{"undo", "last", "--allow-skip"}, bothConfirmed...)...))
	undo.Until(t, "a write", writing.Load)
	undo.Kill()
	stop()
	atTarget.fill(0, 7, 7)
	s.both("resume", "last", "--allow-skip").want(0)
	moved.wantOffsets(8, 6)
	atTarget.wantOffsets(7, 7)
}

func TestAnEntryIsUndoneOnlyWhileAVerifiedUndoStands(t *testing.T) {
	t.Parallel()
	s := newService(t, "a")
	id := s.executeAll("offset:2", "-o", "json").want(0).entry().ID
	wantUndone := func(undos int, whole bool) {
		t.Helper()
		writes := s.writes()
		if line := writes[len(writes)-1]; line.ID != id || len(line.UndoneBy) != undos || line.Undone != whole {
			t.Fatalf("the history has %+v", line)
		}
	}
	mendProd, mendOther := s.refuseWrites(s.groups[0], ""), s.refuseWrites(s.groups[1], "")
	s.both("undo", id, "--allow-skip").want(5)
	wantUndone(0, false)
	mendProd()
	mendOther()
	s.mqdual("undo", id, "--cluster", "prod", "--confirm", "prod", "--partial", "--allow-skip").want(0)
	wantUndone(1, false)

	// The half that is back has gone on consuming, and is not undone a second time.
	s.groups[0].fill(0, 9, 9)
	s.both("undo", "last").want(4, "has no part on other")
	s.both("undo", id, "--allow-skip").want(0, "Undone before")
	s.groups[0].wantOffsets(9, 9)
	s.groups[1].wantOffsets(8, 6)
	wantUndone(2, true)
	s.mqdual("undo", "last", "--cluster", "other", "--confirm", "other").want(0)
	wantUndone(1, false)
}

func TestTheJournalKnowsClustersByTheirBrokers(t *testing.T) {
	t.Parallel()
	s := newService(t, "a", "b")
	mend := s.refuseWrites(s.groups[3], "")
	s.executeAll("offset:2").want(5)
	mend()
	s.configure("name-server: "+s.relays[1].nameServer, "other: {name-server: "+s.relays[0].nameServer+", timeout: 1m}")
	s.both("resume", "last").want(0)
	s.wantAll(2, 2)

	// The newest write was made under a name that the config no longer has.
	s.configure("name-server: "+s.relays[1].nameServer, "west: {name-server: "+s.relays[0].nameServer+", timeout: 1m}")
	s.run("--cluster", "west", "-g", s.group, "--to", "offset:1", "--execute", "--confirm", "west").want(0)
	s.configure("name-server: "+s.relays[1].nameServer, "other: {name-server: "+s.relays[0].nameServer+", timeout: 1m}")
	s.mqdual("undo", "last", "--cluster", "other", "--confirm", "other", "--allow-skip").want(0)
	s.wantAll(2, 2)
}

func TestAPartlyAppliedPlanDoesNotPassForDone(t *testing.T) {
	t.Parallel()
	s := newService(t, "a", "b")
	plan := s.path("plan.json")
	s.previewAll("offset:2", "--save", plan).want(0)
	s.both("reset", "apply", plan, "-g", s.prefix+"a").want(0)
	s.both("resume", plan, "-g", s.prefix+"b").want(4, "is a plan")
	s.both("resume", plan).want(4, "is a plan")
	s.both("undo", "last", "--broker", "broker-a", "--broker", "typo").want(4, `no broker "typo"`)
	s.both("reset", "apply", plan).want(0)
	s.wantAll(2, 2)
}

func TestAGlobStaysOutOfOtherNamespaces(t *testing.T) {
	t.Parallel()
	s := newService(t, "a")
	tenant := *s.operator
	tenant.group = "tenant%" + s.group
	s.cluster.CreateGroup(t, tenant.group)
	tenant.fill(0, 8, 6)
	s.execute("offset:2", "-g", "*"+s.prefix+"*").want(0, "2 queues of 1 group")
	tenant.wantOffsets(8, 6)
}
