package offsets_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestEachTargetMovesAStoppedGroupBackOrForward(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 100, 10, 10, 10)
		for _, step := range []struct {
			args         string
			want         []int64
			replay, skip int64
		}{
			{"offset:90", []int64{90, 90, 90}, 0, 240},
			{"shift:-5", []int64{85, 85, 85}, 15, 0},
			{"offset:0 --queue broker-a:1", []int64{85, 0, 85}, 85, 0},
			{"shift:+20", []int64{100, 20, 100}, 0, 50},
			{"shift:-30 --queue broker-a:0,broker-a:1", []int64{70, 0, 100}, 50, 0},
			{"latest", []int64{100, 100, 100}, 0, 130},
			{"Earliest", []int64{0, 0, 0}, 300, 0},
			{"now", []int64{100, 100, 100}, 0, 300},
			{"-2h", []int64{0, 0, 0}, 300, 0},
		} {
			args := strings.Fields(step.args + " --allow-skip -o json")
			result := o.execute(args[0], args[1:]...).want(0).record()
			o.wantOffsets(step.want...)
			if result.Replay != step.replay || result.Skip != step.skip || result.Status != change.Verified || len(result.Unconfirmed()) > 0 {
				t.Fatalf("%s gave %+v", step.args, result)
			}
		}
	})
}

func TestATimeGoesToTheFirstMessageAtOrAfterIt(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 0, 0, 0)
		queue := testbed.Queue(o.topic, 0)
		// A batch shares one store time. The testbed's index files end at 3,000 and 6,000 messages.
		for _, count := range []int{7, 1, 2992, 2990, 30, 2} {
			c.SendTo(t, queue, testbed.Numbered(count, "A")...)
			time.Sleep(10 * time.Millisecond)
		}
		stored := c.Read(t, queue)
		for _, batch := range []int{0, 7, 8, 2999, 3000, 5999, 6000, 6020} {
			for delta := int64(-1); delta <= 1; delta++ {
				millis, want := stored[batch].StoredMillis+delta, int64(0)
				for want < int64(len(stored)) && stored[want].StoredMillis < millis {
					want++
				}
				o.execute(strconv.FormatInt(millis, 10), "--allow-skip").want(0)
				o.wantOffsets(want, 0)
			}
		}
		shanghai := stored[8].StoredAt().In(time.FixedZone("", 8*3600))
		o.execute(strings.Replace(shanghai.Format("2006-01-02#15:04:05.000"), ".", ":", 1), "--tz", "Asia/Shanghai").want(0, "+08:00 CST")
		o.wantOffsets(8, 0)
	})
}

func TestPreviewShowsEverythingAndWritesNothing(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 20, 12, 2)
		retries := "%RETRY%" + o.group
		c.CreateTopic(t, retries, 1)
		c.SendTo(t, testbed.Queue(retries, 0), testbed.Numbered(9, "A")...)
		c.SetOffset(t, o.group, testbed.Queue(retries, 0), 2)
		stored := c.Read(t, testbed.Queue(o.topic, 0))[0].StoredAt().UTC().Format("2006-01-02 15:04:05.000")

		o.preview("offset:5", "--tz", "UTC").want(0, "prod, environment production", c.NameServer(), "mqdual.yaml:2", c.Masters(t)[testbed.BrokerA],
			"none online", "30 messages after the reset", "7 messages, stored "+stored, "3 messages, stored", "7 retries pending, not reset", "nothing was written", "--execute")
		if table := strings.Join(strings.Fields(o.preview("offset:5").stdout), " "); !strings.Contains(table, "broker-a:0 12 5 7 0 planned "+o.topic+" broker-a:1 2 5 0 3 planned") {
			t.Errorf("the table is %s", table)
		}
		plan := o.preview("offset:5", "-o", "json").want(0).record()
		if move := plan.Queues[0]; plan.Cluster != "prod" || plan.Replay != 7 || plan.Skip != 3 || *move.From != 12 || move.To != 5 || move.Status != change.Planned {
			t.Fatalf("the plan is %+v", plan)
		}
		o.wantOffsets(12, 2)
		if _, err := os.Stat(o.path("state/resets")); err == nil {
			t.Error("a preview made the journal")
		}

		// The retries can be skipped by naming their topic.
		o.topic = retries
		o.execute("latest", "--allow-skip").want(0, "none pending")
		o.wantOffsets(9)
	})
}

func TestSeveralTopicsOrAllOfTheGroups(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		first := newOperator(t, c, 10, 4)
		second, third := *first, *first
		second.topic, third.topic = c.Topic(t, 2), c.Topic(t, 1)
		second.fill(10, 5, 6)
		third.fill(10, 7)
		first.execute("shift:-1", "-t", second.topic).want(0)
		first.wantOffsets(3)
		second.wantOffsets(4, 5)
		third.wantOffsets(7)
		dead := *first
		dead.topic = "%DLQ%" + first.group
		c.CreateTopic(t, dead.topic, 1)
		dead.fill(10, 7)
		first.run("--cluster", "prod", "-g", first.group, "--to", "offset:1", "--execute", "--confirm", "prod").want(0)
		first.wantOffsets(1)
		second.wantOffsets(1, 1)
		third.wantOffsets(1)
		dead.wantOffsets(7)
	})
}

func TestCopyingAGroupSeedsANewOneOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		old := newOperator(t, c, 10, 4, 9, none)
		c.CreateGroup(t, old.group, `"retryMaxTimes":3`)
		renamed := *old
		renamed.group = testbed.Unique("G")
		renamed.execute("group:"+old.group).want(4, "has no group", "--create")
		renamed.preview("group:"+old.group, "--create").want(0, "new on broker-a", "has no offset on these queues")
		renamed.execute("group:"+testbed.Unique("G"), "--create").want(4, "has no offsets")
		if settings := groupSettings(t, c, renamed.group); settings != nil {
			t.Fatal("the group was created early")
		}

		renamed.run("--cluster", "prod", "-g", renamed.group, "--to", "group:"+old.group, "--create", "--execute", "--confirm", "prod").want(0)
		renamed.wantOffsets(4, 9, 0)
		old.wantOffsets(4, 9, none)
		if settings := groupSettings(t, c, renamed.group); settings == nil || settings.RetryMaxTimes != 3 || !settings.ConsumeEnable {
			t.Errorf("the new group's settings are %+v", settings)
		}
		renamed.again("undo", "last").want(4, "nothing to restore")
	})
}

type storedGroup struct {
	RetryMaxTimes int
	ConsumeEnable bool
}

func groupSettings(t *testing.T, c *testbed.Cluster, group string) *storedGroup {
	var body struct{ SubscriptionGroupTable map[string]*storedGroup }
	if err := wire.Unmarshal(c.CallAll(t, wire.Frame{Code: wire.AllGroups})[testbed.BrokerA].Body, &body); err != nil {
		t.Fatal(err)
	}
	return body.SubscriptionGroupTable[group]
}

func TestTakingOverFromAnotherClusterGoesByTime(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		old := otherOf(t, c)
		o := newOperator(t, c, 0, none)
		o.configure("name-server: "+c.NameServer(), "old: {name-server: "+old.NameServer()+", timeout: 1m}")
		old.CreateTopic(t, o.topic, 3) // The third queue stays empty.
		old.CreateGroup(t, o.group)
		for range 6 {
			old.Send(t, o.topic, testbed.Numbered(2, "A")...)
			pause()
			c.SendTo(t, testbed.Queue(o.topic, 0), testbed.Numbered(10, "A")...)
			pause()
		}
		for topic, count := range map[string]int{"%RETRY%" + o.group: 2, "%DLQ%" + o.group: 1} {
			old.CreateTopic(t, topic, 1)
			old.SendTo(t, testbed.Queue(topic, 0), testbed.Numbered(count, "A")...)
		}
		target := "group:" + o.group + "@old"
		o.execute(target).want(4, "has no offsets", "cluster old")

		old.SetOffset(t, o.group, testbed.Queue(o.topic, 0), 6)
		old.SetOffset(t, o.group, testbed.Queue(o.topic, 1), 2)
		o.execute(target, "--overlap", "0").want(0, "2 pending retries and 1 dead letter")
		o.wantOffsets(20)

		old.SetOffset(t, o.group, testbed.Queue(o.topic, 1), 6)
		o.execute(target, "--overlap", "0", "--allow-skip").want(0)
		o.wantOffsets(50)

		o.execute(target).want(0, "overlap of 5m")
		o.wantOffsets(0)
		if sum := old.Committed(t, o.group, o.topic); sum != 12 {
			t.Errorf("the old cluster's offsets add up to %d", sum)
		}
	})
}

func otherOf(t *testing.T, c *testbed.Cluster) *testbed.Cluster {
	v4, v5 := testbed.Pair(t)
	if c.Is5() {
		return v4
	}
	return v5
}

func TestABrokersOffsetFileIsRestored(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 3, 7, none)
		// The reply is the file's content, as this release writes it.
		backup := o.write("consumerOffset.json", string(c.CallAll(t, wire.Frame{Code: wire.AllOffsets})[testbed.BrokerA].Body))
		o.execute("latest", "--allow-skip").want(0)
		o.execute("file:"+backup).want(0, "left out: "+o.topic+" broker-a:2")
		o.wantOffsets(3, 7, 10)

		file := func(table string) string {
			return "file:" + o.write("edited.json", fmt.Sprintf("\ufeff{\r\n\t\"offsetTable\":{\r\n\t\t\"%s@%s\":{%s\r\n\t\t}\r\n\t}\r\n}", o.topic, o.group, table))
		}
		o.execute(file("0:1,1:11")).want(4, "out of range")
		o.execute(file("9:1")).want(4, "has no offset of group")
		o.execute(file(`0:"x"`)).want(2, "edited.json")
		o.execute("file:"+o.path("absent.json")).want(2, "absent.json")
		o.wantOffsets(3, 7, 10)
		o.execute(file("0:1,1:2,2:null")).want(0)
		o.wantOffsets(1, 2, 10)
	})
}

func TestANamespaceKeepsToItsOwnGroup(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		bare := newOperator(t, c, 10, 8)
		inside := *bare
		inside.topic, inside.group = "blue%"+bare.topic, "blue%"+bare.group
		c.CreateTopic(t, inside.topic, 1)
		c.CreateGroup(t, inside.group)
		inside.fill(10, 6)
		bare.configure("name-server: "+c.NameServer()+", namespace: blue", "plain: {name-server: "+c.NameServer()+", timeout: 1m}")
		bare.execute("shift:-1").want(0, "namespace blue")
		inside.wantOffsets(5)
		bare.wantOffsets(8)
		bare.run("undo", bare.history()[0].ID, "--cluster", "plain", "--confirm", "plain", "--allow-skip").want(4, "another cluster")
	})
}
