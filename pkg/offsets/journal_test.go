package offsets_test

import (
	"os"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestApplyCarriesOutExactlyTheSavedPlan(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 2, 3)
		plan := o.path("plan.json")
		o.preview("latest", "--save", o.path("mqdual.yaml")).want(2, "is not a plan")
		o.preview("latest", "--save", plan).want(0, "mqdual reset apply "+plan)
		c.Send(t, o.topic, testbed.Numbered(10, "A")...)

		c.SetOffset(t, o.group, testbed.Queue(o.topic, 1), 4)
		o.again("apply", plan, "--allow-skip").want(4, "broker-a:1 is at 4 (planned: 3 to 10)")
		o.wantOffsets(2, 4)
		c.SetOffset(t, o.group, testbed.Queue(o.topic, 1), 10)
		o.run("apply", plan, "--cluster", "prod").want(4, "--confirm")
		o.again("apply", plan).want(4, "skips 8 messages")
		o.again("resume", plan).want(4, "reset apply")
		o.again("apply", plan, "--allow-skip").want(0)
		o.wantOffsets(10, 10)

		// A runbook step that runs twice does not hide the real reset from undo.
		o.again("apply", plan).want(0, "nothing left to write")
		o.again("undo", "last").want(0)
		o.wantOffsets(2, 3)
		o.again("apply", plan, "--allow-skip").want(0)
		if history := o.history(); len(history) != 3 || history[1].Undoes != history[2].ID || history[0].ID == history[2].ID {
			t.Errorf("the history is %+v", history)
		}
	})
}

func TestUndoWorksFromTheResultOnAnotherMachine(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 8, 2, none)
		result := o.write("result.json", o.execute("offset:5", "--allow-skip", "-o", "json").want(0).stdout)
		o.execute("shift:+1", "--allow-skip").want(0) // Offsets that have moved since are normal.
		pod := o.elsewhere()
		pod.again("apply", result).want(4, "not a plan")
		pod.again("undo", result).want(4, "skips 2 messages")
		pod.again("undo", result, "--allow-skip", "--max-replay", "3").want(4, "replays 4 messages")
		pod.again("undo", result, "--allow-skip", "-g", "another").want(4, "is for group")
		pod.again("undo", result, "--allow-skip").want(0, "cannot be restored", "broker-a:2")
		o.wantOffsets(8, 2, 6)
	})
}

func TestUndoSaysWhatHasExpired(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 1, 6)
		r := o.throughRelay()
		o.preview("earliest", "--save", o.path("plan.json")).want(0)
		o.execute("latest", "--allow-skip").want(0)
		r.rewrite(wire.TopicStats, `"minOffset":0`, `"minOffset":4`)
		o.again("undo", "last").want(0, "3 messages cannot be restored", "broker-a:0")
		o.wantOffsets(4, 6)
		o.again("apply", o.path("plan.json")).want(4, "out of range")
	})
}

func TestLastIsTheNewestOfTheClusterOrOfTheGroup(t *testing.T) {
	t.Parallel()
	v4, _ := testbed.Pair(t)
	first := newOperator(t, v4, 10, 8)
	second := *first
	second.group = v4.Group(t)
	second.fill(0, 6)
	first.execute("earliest").want(0)
	second.execute("earliest").want(0)
	first.again("undo", "last", "--allow-skip").want(0)
	first.wantOffsets(0)
	second.wantOffsets(6)
	first.again("undo", "last", "--allow-skip", "-g", first.group).want(0)
	first.wantOffsets(8)

	// With an entry damaged, "last" could quietly mean an older reset.
	newest := first.history()[0].ID
	if err := os.Truncate(first.path("state/resets/"+newest+".json"), 20); err != nil {
		t.Fatal(err)
	}
	first.again("undo", "last", "--allow-skip").want(4, newest)
	first.run("history").want(3, newest, second.group)
}

// killMidway leaves a reset to earliest with only the first two queues written.
func (o *operator) killMidway(r *relay, meanwhile func()) (id string) {
	stop := r.on(o.writeCode(), func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		if request.Fields.Get("queueId") >= "2" {
			return nil
		}
		return forward()
	})
	defer stop()
	process := testbed.Spawn(o.T, o.command(o.to("earliest", "--execute", "--confirm", "prod")...))
	process.Until(o.T, "two writes", func() bool { now := o.offsets(); return now[0]+now[1] == 0 })
	meanwhile()
	process.Kill()
	o.wantOffsets(0, 0, 7, 8)
	o.run("history").want(0, "interrupted", "reset resume")
	return o.history()[0].ID
}

func TestAKilledResetIsUndoneOrResumed(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 5, 6, 7, 8)
		r := o.throughRelay()
		id := o.killMidway(r, func() {
			o.execute("latest", "--allow-skip").want(4, "another mqdual on this machine")
			o.again("undo", "last", "--allow-skip").want(4, "another mqdual on this machine")
		})
		o.again("undo", id, "--allow-skip").want(0)
		o.wantOffsets(5, 6, 7, 8)
		o.again("resume", id).want(4, "was undone")

		id = o.killMidway(r, func() {})
		o.again("resume", id).want(0)
		o.wantOffsets(0, 0, 0, 0)
		o.again("resume", id).want(0, "nothing left to write")
		o.again("undo", id, "--allow-skip").want(0)
		o.wantOffsets(5, 6, 7, 8)
	})
}

func TestAWriteThatDoesNotHoldIsNamed(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		for want, answer := range map[change.Status]wire.Frame{
			change.Failed:     {Code: wire.SystemError, Remark: "the disk is full"},
			change.Unverified: {Code: wire.OK}, // It says yes, and stores nothing.
		} {
			o := newOperator(t, c, 100, 10, 10)
			stop := o.throughRelay().on(o.writeCode(), func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
				if request.Fields.Get("queueId") == "1" {
					return new(answer)
				}
				return forward()
			})
			result := o.execute("offset:90", "--allow-skip", "-o", "json").want(5, "NOT confirmed on 1 of 2", o.topic+" broker-a:1\n", answer.Remark).record()
			if result.Queues[0].Status != change.Verified || result.Queues[1].Status != want {
				t.Fatalf("the queues are %+v", result.Queues)
			}
			o.run("history").want(0, "unverified on 1 of 2 queues")
			stop()
			o.again("resume", result.ID, "--allow-skip").want(0)
			o.wantOffsets(90, 90)
			if history := o.history(); len(history) != 1 || history[0].Status != change.Verified || history[0].Skip != 160 {
				t.Errorf("the history is %+v", history)
			}
		}
	})
}

func TestABrokerThatFailsAfterTheWriteLeavesItUnverified(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 8)
		r := o.throughRelay()
		stop := r.on(o.writeCode(), func(_ *wire.Frame, forward func() *wire.Frame) *wire.Frame {
			r.on(wire.QueryOffset, func(*wire.Frame, func() *wire.Frame) *wire.Frame { return &wire.Frame{Code: wire.Unavailable} })
			return forward()
		})
		o.execute("earliest").want(5, "not read back")
		stop()
		o.again("resume", "last").want(0)
		o.again("undo", "last", "--allow-skip").want(0)
		o.wantOffsets(8)
	})
}

// refusedReset is the result of a reset whose every write the broker has refused.
func (o *operator) refusedReset(r *relay, target string) outcome {
	stop := r.on(o.writeCode(), func(*wire.Frame, func() *wire.Frame) *wire.Frame {
		return &wire.Frame{Code: wire.SystemError, Remark: "the disk is full"}
	})
	defer stop()
	return o.execute(target, "--allow-skip", "-o", "json").want(5)
}

func TestAResultFromBeforeAResumeStillUndoesTheReset(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 5, 6)
		r := o.throughRelay()
		for _, target := range []string{"earliest", "latest"} {
			pod := o.elsewhere()
			pod.configure("name-server: " + r.nameServer)
			for _, undoer := range []*operator{o, pod} {
				result := o.write("result.json", o.refusedReset(r, target).stdout)
				o.again("resume", result, "--allow-skip").want(0)
				undoer.again("undo", result, "--allow-skip").want(0)
				o.wantOffsets(5, 6)
			}
		}
	})
}

func TestARefusedResetThatIsResumedLaterIsUndoneToThatMoment(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 5, 6)
		o.refusedReset(o.throughRelay(), "earliest")
		o.fill(0, 9, 9)
		o.again("resume", "last", "--online").want(0)
		o.wantOffsets(0, 0)
		o.again("undo", "last", "--allow-skip").want(0)
		o.wantOffsets(9, 9)
	})
}

func TestACopyWithCorrectedBrokersIsResumed(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 5, 6)
		result := o.refusedReset(o.throughRelay(), "earliest")
		o.configure("name-server: " + c.NameServer()) // Without the relay, the broker has another address.
		o.again("resume", "last").want(4, "in a copy of the file")
		corrected := strings.ReplaceAll(result.stdout, result.record().Brokers[0].Master, c.Masters(t)[testbed.BrokerA])
		o.again("resume", o.write("copy.json", corrected)).want(0)
		o.wantOffsets(0, 0)
	})
}

func TestAWriteWithoutAnAnswerMayStillArrive(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 5)
		r := o.throughRelay()
		o.configure("name-server: " + r.nameServer + ", timeout: 10s")
		stop := r.on(o.writeCode(), func(*wire.Frame, func() *wire.Frame) *wire.Frame { return nil })
		result := o.execute("latest", "--allow-skip", "-o", "json").want(5).record()
		if result.Queues[0].Status != change.Unverified {
			t.Errorf("the queue is %+v", result.Queues[0])
		}
		stop()
		o.fill(0, 10)
		o.again("undo", "last").want(0)
		o.wantOffsets(5)
	})
}
