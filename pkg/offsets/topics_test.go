package offsets_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

// makeAnew deletes the topic, and creates it again with perQueue messages in each queue.
func (o *operator) makeAnew(perQueue int, at ...int64) {
	pause()
	o.cluster.DeleteTopic(o.T, o.topic)
	o.cluster.CreateTopic(o.T, o.topic, len(at))
	o.fill(perQueue, at...)
}

// withoutNewest saves a record as the first release wrote it.
func (o *operator) withoutNewest(name, text string) string {
	var record map[string]any
	if err := json.Unmarshal([]byte(text), &record); err != nil {
		o.Fatal(err)
	}
	delete(record, "dead_letters")
	for _, queue := range record["queues"].([]any) {
		delete(queue.(map[string]any), "newest")
	}
	return o.write(name, string(wire.Marshal(record)))
}

func TestOldOffsetsStayOutOfAQueueThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		for name, length := range map[string]int{"shorter": 5, "as long": 10, "longer": 30} {
			t.Run(name, func(t *testing.T) {
				o := newOperator(t, c, 10, 8, 8)
				result := o.execute("offset:2", "-o", "json").want(0).stdout
				plan := o.preview("offset:4", "-o", "json").want(0).stdout
				o.makeAnew(length, 2, 2)

				const why = "made anew"
				o.again("undo", "last", "--allow-skip").want(4, why, "broker-a:0", "broker-a:1")
				o.again("undo", o.withoutNewest("old-result.json", result), "--allow-skip").want(4, why)
				o.again("apply", o.write("plan.json", plan), "--allow-skip").want(4, why)
				o.again("apply", o.withoutNewest("old-plan.json", plan), "--allow-skip").want(4, why)
				o.wantOffsets(2, 2)

				// An account that may not read messages can tell too.
				r := o.throughRelay()
				o.makeAnew(10, 8, 8)
				o.execute("offset:2").want(0)
				o.makeAnew(length, 2, 2)
				r.on(wire.Pull, func(*wire.Frame, func() *wire.Frame) *wire.Frame { return &wire.Frame{Code: wire.NoPermission} })
				o.again("undo", "last", "--allow-skip").want(4, why)
				o.wantOffsets(2, 2)
			})
		}
	})
}

func TestAQueueThatHasOnlyGrownIsNeverTakenForANewOne(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		random := rand.New(rand.NewPCG(1, 2))
		o := newOperator(t, c, 0, 0, 0, 0)
		for round := range 8 {
			before := o.offsets()
			target := []string{"latest", "earliest", "shift:+2"}[random.IntN(3)]
			result := o.execute(target, "--allow-skip", "-o", "json").want(0).stdout
			after := o.offsets()
			pause()
			c.Send(t, o.topic, testbed.Numbered(1+random.IntN(5), "A")...)
			file := o.write("result.json", result)
			if round%2 == 1 {
				file = o.withoutNewest("result.json", result)
			}
			o.again("undo", file, "--allow-skip").want(0)
			o.wantOffsets(before...)
			if !slices.Equal(before, after) {
				o.again("undo", "last", "--allow-skip").want(0)
			}
			o.wantOffsets(after...)
		}
	})
}

func TestAnOffsetPastTheEndCountsTheWholeTopicAsUnread(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 250, 4)
		o.preview("latest").want(0, "past the end of "+o.topic+" broker-a:0", "made anew")
		if plan := o.preview("earliest", "-o", "json").want(0).record(); plan.Replay != 0 {
			t.Errorf("it replays %d", plan.Replay)
		}
		o.execute("latest").want(4, "skips 20 messages")

		follower := *o
		follower.group = c.Group(t)
		follower.execute("group:"+o.group).want(0, "past the end")
		follower.wantOffsets(0, 0)

		o.execute("latest", "--allow-skip").want(0)
		o.again("undo", "last").want(0, "named no message")
		o.wantOffsets(0, 4)
	})
}

func TestQueuesBeyondReadQueueNumsAreResetAndCounted(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 6, 5, 5, 5, 5)
		middle := pause()
		o.fill(4, 9, 9, 9, 9)
		c.CreateTopic(t, o.topic, 2)
		wantAll := func(offset int64) {
			t.Helper()
			for id := range 4 {
				if got := c.Offsets(t, o.group, o.topic)[testbed.Queue(o.topic, id)]; got != offset {
					t.Fatalf("queue %d is at %d, want %d", id, got, offset)
				}
			}
		}

		plan := o.preview("earliest", "-o", "json").want(0, "readQueueNums", "broker-a:3").record()
		if plan.Replay != 36 || plan.Backlog() != 40 || plan.ReplayTimes == nil {
			t.Errorf("the plan is %+v", plan)
		}
		o.execute("latest").want(4, "skips 4 messages")
		o.execute(fmt.Sprint(middle.UnixMilli())).want(0)
		wantAll(6)
		o.fill(1, none, none)
		o.again("undo", "last", "--allow-skip").want(0)
		wantAll(9)
	})
}

func TestTakingOverMissesNothingThatTheOtherGroupHasNotRead(t *testing.T) {
	t.Parallel()
	old, c := testbed.Pair(t)
	o := newOperator(t, c, 10, none)
	o.configure("name-server: "+c.NameServer(), "old: {name-server: "+old.NameServer()+", timeout: 1m}")
	old.CreateTopic(t, o.topic, 2)
	first, second := testbed.Queue(o.topic, 0), testbed.Queue(o.topic, 1)
	pause()
	old.Send(t, o.topic, testbed.Numbered(2, "A")...)
	pause()
	o.fill(5, none)
	pause()
	old.Send(t, o.topic, testbed.Numbered(2, "A")...)
	old.SetOffset(t, o.group, first, 250)
	old.SetOffset(t, o.group, second, 2)
	target := "group:" + o.group + "@old"
	o.execute(target, "--overlap", "0").want(0, "past the end")
	o.wantOffsets(10)

	old.SetOffset(t, o.group, first, 2)
	old.SetOffset(t, o.group, second, 0)
	old.CreateTopic(t, o.topic, 1)
	o.preview(target).want(4, "has not consumed 2 messages", "readQueueNums")
	old.SetOffset(t, o.group, second, 2)
	o.execute(target, "--overlap", "0", "--allow-skip").want(0)
	o.wantOffsets(15)
}

func TestAnOffsetFileIsRefusedForMessagesNewerThanIt(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 8, 10)
		backup := o.write("consumerOffset.json", string(c.CallAll(t, wire.Frame{Code: wire.AllOffsets})[testbed.BrokerA].Body))
		time.Sleep(100 * time.Millisecond)
		o.fill(10, 2, 2)
		o.execute("file:"+backup, "--allow-skip").want(0)
		o.wantOffsets(8, 10)

		o.makeAnew(30, 2, 2)
		o.execute("file:"+backup, "--allow-skip").want(4, "made anew", "broker-a:0", "broker-a:1")
		o.throughRelay().on(wire.Pull, func(*wire.Frame, func() *wire.Frame) *wire.Frame { return &wire.Frame{Code: wire.NoPermission} })
		o.execute("file:"+backup, "--allow-skip").want(4, "made anew")
		o.wantOffsets(2, 2)
	})
}
