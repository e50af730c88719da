package lag

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/group"
)

// course gives a queue's range and offset at a second.
type course func(second int64) (held cluster.Range, committed int64)

// steady produces and consumes at fixed rates, and commits every five seconds.
func steady(backlog, produce, consume int64) course {
	return func(second int64) (cluster.Range, int64) {
		committedAt := second - second%5
		return cluster.Range{Max: backlog + produce*second}, min(consume*committedAt, backlog+produce*committedAt)
	}
}

// follow looks at a group once a second, from one second to another, and returns the last look.
func follow(from, to int64, members func(second int64) int, courses ...course) *Group {
	t, s := newTrends(time.Duration(to-from)*time.Second, 0), &survey{}
	var g *Group
	for second := from; second <= to; second++ {
		g = &Group{Name: "G", Members: new(members(second)), Topics: []Topic{{Name: "T"}}}
		for id, course := range courses {
			key := cluster.Queue{Topic: "T", BrokerName: "b", QueueId: id}
			held, committed := course(second)
			b := brokerView{Inventory: cluster.Inventory{Offsets: cluster.GroupOffsets{"G": {key: committed}}}, ranges: map[cluster.Queue]cluster.Range{key: held}}
			if committed > held.Max {
				b.resumptions = map[string]map[cluster.Queue]cluster.Resumption{"G": {key: {Next: held.Max}}}
			}
			g.Topics[0].Queues = append(g.Topics[0].Queues, b.queue(g, key, cluster.TopicConfig{ReadQueues: len(courses), Perm: 6}))
		}
		g.Topics[0].Lag = lagOf(queuesOf(g.Topics))
		s.total(g)
		g.State = g.stateNow()
		t.add(&Cluster{At: time.Unix(1e9+second, 0), Groups: []*Group{g}})
	}
	return g
}

func online(int64) int { return 1 }

func TestTrends(t *testing.T) {
	expiring := func(second int64) (cluster.Range, int64) { return cluster.Range{Min: 10 * second, Max: 1000}, 0 }
	dipping := func(second int64) (cluster.Range, int64) {
		held, committed := steady(1000, 100, 50)(second)
		if second >= 10 {
			committed += 600
		}
		return held, committed
	}
	rewinding := func(second int64) (cluster.Range, int64) {
		return cluster.Range{Max: 1000}, (500 + second*10) % 700
	}
	corrected := func(second int64) (cluster.Range, int64) {
		return cluster.Range{Max: 1000}, max(5000-second*1000, 1000)
	}
	firstCommit := func(offset int64) course {
		return func(second int64) (cluster.Range, int64) {
			if second < 25 {
				return cluster.Range{Max: 1000}, -1
			}
			return cluster.Range{Max: 1000}, offset
		}
	}
	joinsAt := func(at int64) func(int64) int { return func(second int64) int { return int(min(second/at, 1)) } }
	for name, test := range map[string]struct {
		members func(int64) int
		courses []course
		want    State
	}{
		"gaining":                        {online, []course{steady(9000, 100, 200)}, Draining},
		"losing":                         {online, []course{steady(0, 100, 50)}, Growing},
		"losing despite one dip":         {online, []course{dipping}, Growing},
		"holding a backlog":              {online, []course{steady(9000, 100, 100)}, Behind},
		"one queue stuck":                {online, []course{steady(90000, 100, 2000), steady(3, 0, 0)}, Stalled},
		"expiry is not progress":         {online, []course{expiring}, Stalled},
		"nor is a first commit in place": {online, []course{firstCommit(0)}, Stalled},
		"a first commit further on is":   {online, []course{firstCommit(7)}, Behind},
		"going back":                     {online, []course{rewinding}, Rewound},
		"back into range":                {online, []course{corrected}, CaughtUp},
		"nobody there":                   {joinsAt(99), []course{steady(10, 100, 0)}, NoConsumer},
		"a member has only just joined":  {joinsAt(28), []course{steady(10, 0, 0)}, Behind},
		"members behind a proxy":         {joinsAt(99), []course{steady(9000, 100, 200)}, Draining},
	} {
		if got := follow(0, 30, test.members, test.courses...).State; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestDrainingGivesRatesAndTimeLeft(t *testing.T) {
	g := follow(0, 30, online, steady(9000, 100, 200), steady(0, 10, 10))
	if got := fmt.Sprint(*g.Lag, *g.Produce, *g.Consume, *g.TimeLeft); got != "6000 110 210 60" {
		t.Errorf("lag, rates and time left are %s", got)
	}
}

func TestGroupThatKeepsUpIsNeverBlamedForItsCommitInterval(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate, from := rapid.Int64Range(1, 1e5).Draw(t, "rate"), rapid.Int64Range(0, 9).Draw(t, "from")
		g := follow(from, from+rapid.Int64Range(1, 60).Draw(t, "span"), online, steady(0, rate, 2*rate))
		if g.State != Behind && g.State != CaughtUp {
			t.Fatalf("it is called %s", g.State)
		}
	})
}

func TestLagStaysWithinWhatTheQueueHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		held := cluster.Range{Min: rapid.Int64Range(0, 50).Draw(t, "min")}
		held.Max = held.Min + rapid.Int64Range(0, 50).Draw(t, "size")
		committed := rapid.OneOf(rapid.Int64Range(-2, 110), rapid.Int64()).Draw(t, "committed")
		var left, gone int64
		for offset := max(committed, 0); offset < held.Max; offset++ {
			if offset >= held.Min {
				left++
			} else if committed >= 0 {
				gone++
			}
		}
		if got := group.BacklogOf(held, &committed); got.Lag != left || got.Expired != gone {
			t.Fatalf("got %+v, want lag %d and %d expired", got, left, gone)
		}
	})
}

func TestCapacityAdvice(t *testing.T) {
	if got := WorkersNeeded(2000, 16, 200*time.Millisecond); got != 25 {
		t.Errorf("2,000/s in batches of 16 at 200 ms needs %d workers", got)
	}
	for queues, advice := range map[int]string{8: "More members will help: run at least 5, not 2", 4: "it takes 5, and the topic has 4 queues"} {
		rate := int64(2000 / queues)
		g := follow(0, 30, online, slices.Repeat([]course{steady(0, rate, rate*2/5)}, queues)...)
		for i := range 2 {
			g.online.Members = append(g.online.Members, group.Member{Info: &cluster.RunningInfo{
				Properties: map[string]string{cluster.PropertyWorkers: "5", cluster.PropertyBatch: "16"}, BatchTime: 200 * time.Millisecond,
				Queues: map[cluster.Queue]cluster.QueueState{g.Topics[0].Queues[i].key(): {}},
			}})
		}
		explainer{Group: g, command: func(string, ...string) string { return "" }}.capacity()
		for _, want := range []string{"2,000/s in batches of 16 at 200ms each needs 25 workers; the group has 10", advice} {
			if !strings.Contains(fmt.Sprint(g.Causes), want) {
				t.Errorf("%q is not in %v", want, g.Causes)
			}
		}
	}
}

const javaDump = `ConsumeMessageThread_a_very_long_group_name_1TID: 31 STATE: RUNNABLE
ConsumeMessageThread_a_very_long_group_name_1java.base@17.0.2/sun.nio.ch.Net.poll(Native Method)
ConsumeMessageThread_a_very_long_group_name_1java.base@17.0.2/java.net.Socket.read(Socket.java:9)
ConsumeMessageThread_a_very_long_group_name_1app//example.Ledger.post(Ledger.java:40)
ConsumeMessageThread_a_very_long_group_name_1app//org.apache.rocketmq.client.Service$ConsumeRequest.run(Service.java:411)

ConsumeMessageThread_other_1            TID: 32 STATE: BLOCKED
ConsumeMessageThread_other_1            example.Other.handle(Other.java:3)
ConsumeMessageThread_other_1            org.apache.rocketmq.client.Service$ConsumeRequest.run(Service.java:411)

ConsumeMessageThread_a_very_long_group_name_2TID: 33 STATE: WAITING
ConsumeMessageThread_a_very_long_group_name_2java.util.concurrent.LinkedBlockingQueue.take(Queue.java:1)
`

func TestOnlyTheGroupsBusyThreadsAreShown(t *testing.T) {
	want := []string{"1 handler thread (RUNNABLE) in example.Ledger.post(Ledger.java:40), calling java.net.Socket.read(Socket.java:9)"}
	if got := busyHandlers(javaDump, "a_very_long_group_name"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzStackDump(f *testing.F) {
	f.Add(javaDump)
	f.Add("goroutine 1 [select]:\nmain.f(0x1)\n\t/a.go:1\nc.(*pushConsumer).consumeInner()\n")
	f.Add("3 @ 0x1\n#\t0x1\tmain.f+0x1\t/a.go:1\n#\t0x2\tpkg/consume.(*scheduler).call+0x2\t/b.go:1\n")
	f.Fuzz(func(t *testing.T, dump string) {
		if places := busyHandlers(dump, "G"); len(places) > strings.Count(dump, "\n") {
			t.Errorf("%d places in %q", len(places), dump)
		}
	})
}

func TestSpansAndRates(t *testing.T) {
	got := []string{Duration(0), Duration(0.25), Duration(59.9), Duration(200), Duration(3600), Duration(187200), Rate(0), Rate(0.26), Rate(9.99), Rate(1999.6)}
	if want := strings.Fields("0s 250ms 59s 3m20s 1h 2d4h 0 0.3 10 2,000"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestStreamedJSONIsTheReport(t *testing.T) {
	g := follow(0, 1, online, steady(5, 1, 1))
	full := newCluster("b")
	full.Groups = []*Group{g, g}
	report := NewReport(Unanswered("a"), full)
	want, _ := json.Marshal(report)
	var got strings.Builder
	if err := report.WriteJSON(&got); err != nil || got.String() != string(want)+"\n" {
		t.Errorf("%v\ngot  %s\nwant %s", err, got.String(), want)
	}
}
