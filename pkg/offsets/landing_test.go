package offsets_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/offsets"
	"github.com/mqdual/mqdual/test/testbed"
)

// keepBusy sends to some queues until stop is called. A third of the sends are batches, whose messages share a millisecond.
func (o *operator) keepBusy(seed uint64, longestGap time.Duration, queues ...int) (stop func()) {
	ctx, cancel := context.WithCancel(o.Context())
	master := o.cluster.Masters(o.T)[testbed.BrokerA]
	var sending sync.WaitGroup
	for _, id := range queues {
		sending.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(id)))
			for ctx.Err() == nil {
				batch := testbed.Numbered([]int{1, 1, 4}[random.IntN(3)], "A")
				_, _ = o.cluster.TrySend(master, testbed.Queue(o.topic, id), batch) // The tests read back what was stored.
				time.Sleep(time.Duration(random.Int64N(int64(longestGap))))
			}
		})
	}
	stop = func() {
		cancel()
		sending.Wait()
	}
	o.Cleanup(stop)
	return stop
}

// searched is the broker's own answer for a timestamp.
func (o *operator) searched(queue int, millis int64) int64 {
	reply := o.cluster.Call(o.T, o.cluster.Masters(o.T)[testbed.BrokerA], wire.Frame{Code: wire.SearchOffset, Fields: wire.Fields{
		wire.Text("topic", o.topic), wire.Number("queueId", int64(queue)), wire.Number("timestamp", millis),
	}})
	offset, err := reply.Fields.Int("offset")
	if err != nil {
		o.Fatal(err)
	}
	return offset
}

// wantLanding checks a plan against the broker's search as it answers now, and against the exact targets.
func (o *operator) wantLanding(plan offsets.Record, exact []int64) {
	o.Helper()
	for id, move := range plan.Queues {
		landing := move.Landing
		if landing == nil {
			if move.To != exact[id] {
				o.Errorf("queue %d goes to %d, want %d", id, move.To, exact[id])
			}
			continue
		}
		got := o.searched(id, landing.Timestamp)
		if got < landing.Earliest || got > landing.Latest || landing.Latest > exact[id] || landing.Asked != exact[id] {
			o.Errorf("queue %d goes to %d by %+v; the broker picks %d, and the exact target is %d", id, move.To, *landing, got, exact[id])
		}
	}
}

// firstFrom is each queue's first message at or after a time, or its end.
func (o *operator) firstFrom(millis int64) (exact []int64) {
	for _, queue := range o.cluster.Queues(o.T, o.topic) {
		var offset int64
		for _, m := range o.cluster.Read(o.T, queue) {
			if m.StoredMillis < millis {
				offset++
			}
		}
		exact = append(exact, offset)
	}
	return exact
}

// wantRepeatsFrom checks that each queue was delivered a second time from its target on, and never before it.
func wantRepeatsFrom(t *testing.T, received []testbed.Received, result offsets.Record) {
	t.Helper()
	for id, move := range result.Queues {
		deliveries := map[int64]int{}
		for _, one := range received {
			if one.Queue.QueueID == id {
				deliveries[one.Offset]++
			}
		}
		for offset := range move.Max {
			if offset < move.To && deliveries[offset] != 1 || offset >= move.To && offset < *move.From && deliveries[offset] != 2 {
				t.Fatalf("offset %d of queue %d came %d times after a reset from %d to %d", offset, id, deliveries[offset], *move.From, move.To)
			}
		}
	}
}

// Queues 0 to 2 are busy, queue 3 is idle, and queue 4 is empty.
func landOnBusyTopic(t *testing.T, c *testbed.Cluster) {
	o := newOperator(t, c, 0, 0, 0, 0, 0, 0)
	c.SendTo(t, testbed.Queue(o.topic, 3), testbed.Numbered(3, "A")...)
	stop := o.keepBusy(51, 120*time.Millisecond, 0, 1, 2)
	member := o.consume(testbed.MemberOptions{Client: testbed.V4})
	testbed.Eventually(t, "commits", func() bool { return c.Committed(t, o.group, o.topic) > 200 })

	random := rand.New(rand.NewPCG(51, 1))
	plans := map[int64]offsets.Record{}
	for range 40 {
		// A third of the times are a message's own, and some are only just past.
		stored := c.Read(t, testbed.Queue(o.topic, random.IntN(3)))
		millis := stored[random.IntN(len(stored))].StoredMillis + []int64{0, -1, -random.Int64N(100)}[random.IntN(3)]
		if random.IntN(5) == 0 {
			millis = time.Now().UnixMilli() - 1
		}
		plans[millis] = o.preview(strconv.FormatInt(millis, 10), "--online", "-o", "json").want(0).record()
	}
	// The queues have grown since, and so the broker's search takes other steps.
	for millis, plan := range plans {
		o.wantLanding(plan, o.firstFrom(millis))
	}

	millis := c.Read(t, testbed.Queue(o.topic, 0))[30].StoredMillis
	o.preview(strconv.FormatInt(millis, 10), "--online", "--save", o.path("plan.json")).want(0, "earlier than asked", "broker-a:3")
	saved, err := change.ReadEntry(o.path("plan.json"), offsets.NewKind(offsets.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	plan := saved.Steps[0].(*offsets.Record)
	result := o.again("apply", o.path("plan.json"), "--online", "-o", "json").want(0).record()
	stop()
	for id, move := range result.Queues {
		if planned := plan.Queues[id].Landing; move.To < planned.Earliest || move.To > planned.Latest {
			t.Errorf("queue %d went to %d, and the plan had %+v", id, move.To, *planned)
		}
	}
	o.wantLanding(result, o.firstFrom(millis))
	repeats := o.repeats(receivedBy(member))
	t.Logf("the result replays %d (at most: %t), and %d came again", result.Replay, result.ReplayAtMost, repeats)
	// What the member handles between the last look and the notice comes on top.
	if !result.ReplayAtMost && repeats < result.Replay {
		t.Error("the replay is too high, and not marked as a bound")
	}
	wantRepeatsFrom(t, member.Received(), result)
}

// A skip is undone while the members run. The first queue's old offset is within a batch.
func undoLands(t *testing.T, c *testbed.Cluster) {
	o := newOperator(t, c, 0, 0, 0, 0)
	for range 6 {
		c.SendTo(t, testbed.Queue(o.topic, 0), testbed.Numbered(4, "A")...)
		time.Sleep(50 * time.Millisecond)
		c.SendTo(t, testbed.Queue(o.topic, 1), testbed.Message{Body: "single"})
		time.Sleep(50 * time.Millisecond)
	}
	o.fill(0, 14, 5, 0)
	r := o.throughRelay()
	skip := o.write("skip.json", o.execute("latest", "--allow-skip", "-o", "json").want(0).stdout)
	member := o.consume(testbed.MemberOptions{Client: testbed.GoClient})

	// The first notice is lost, so the undo has to be resumed.
	stop := r.on(wire.Reset, func(*wire.Frame, func() *wire.Frame) *wire.Frame { return &wire.Frame{Code: wire.SystemError} })
	planned := o.again("undo", skip, "--online", "-o", "json").want(5, "earlier than asked").record()
	o.wantLanding(planned, []int64{14, 5, 0})
	stop()
	result := o.again("resume", "last", "--online", "-o", "json").want(0).record()
	var landed []int64
	for id, move := range result.Queues {
		landed = append(landed, move.To)
		if move.To != planned.Queues[id].To {
			t.Errorf("queue %d was resumed to %d, not to %d", id, move.To, planned.Queues[id].To)
		}
	}
	if landed[0] != 12 || !slices.Contains([]int64{2, 3}, landed[1]) || result.Replay != 30-landed[0]-landed[1] || result.Skip != 0 {
		t.Errorf("it landed on %v, and replays %d and skips %d", landed, result.Replay, result.Skip)
	}
	o.wantNext(receivedBy(member), landed...)

	// A time after every message names the ends, where the group is already.
	testbed.Eventually(t, "its commits", func() bool { return c.Committed(t, o.group, o.topic) == 33 })
	o.execute(strconv.FormatInt(pause().UnixMilli(), 10), "--online").want(0, "nothing left to write")
}

// A 5.x broker without useServerSideResetOffset sends each queue to the first message at or after the timestamp.
func landByExactSearch(t *testing.T, c *testbed.Cluster) {
	o, since := caughtUp(t, c)
	time.Sleep(100 * time.Millisecond)
	o.fill(1, none, none)
	o.consume(testbed.MemberOptions{Client: testbed.GoClient})
	o.throughRelay().rewrite(wire.BrokerConfig, "useServerSideResetOffset=true", "useServerSideResetOffset=false")
	for _, millis := range []string{since, strconv.FormatInt(c.Read(t, testbed.Queue(o.topic, 0))[10].StoredMillis, 10)} {
		plan := o.preview(millis, "--online", "-o", "json").want(0).record()
		at, _ := strconv.ParseInt(millis, 10, 64) // It was formatted above.
		exact := o.firstFrom(at)
		o.wantLanding(plan, exact)
		if plan.Queues[0].To != exact[0] || plan.Queues[1].To != exact[1] {
			t.Errorf("it lands on %d and %d, want %v", plan.Queues[0].To, plan.Queues[1].To, exact)
		}
	}
}
