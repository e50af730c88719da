package consume_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestPullingAheadSurvivesResetsAndHandovers(t *testing.T) {
	t.Parallel()
	simtest.Each(t, func(t *testing.T, _ *sim.Broker, c *testbed.Cluster) { pullAheadWithSeeds(t, c, 8) })
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) { pullAheadWithSeeds(t, c, 3) })
}

func pullAheadWithSeeds(t *testing.T, c *testbed.Cluster, seeds uint64) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			newRoughLine(t, c, seed).play()
		})
	}
}

const roughQueues = 2

// roughLine is a group that reads through a relay whose replies are short, out of order or busy.
// Each backlog is interrupted by an event while one queue has several pulls in flight.
type roughLine struct {
	*testing.T
	cluster  *testbed.Cluster
	topic    string
	consumer consume.Consumer
	// plan draws the backlogs and events. oneIn is the share of messages that the filter selects.
	plan  *rand.Rand
	oneIn int

	mu     sync.Mutex
	faults *rand.Rand
	queues [roughQueues]roughQueue
	// gate, while set, holds back the replies to pulls. armed sets it once a queue has several out.
	gate  chan struct{}
	armed bool
}

type roughQueue struct {
	end      int64
	inFlight int
	// selected are the offsets that the filter selects, and got those delivered since the last event.
	selected, got []int64
	delivered     map[int64]bool
}

func newRoughLine(t *testing.T, c *testbed.Cluster, seed uint64) *roughLine {
	l := &roughLine{
		T: t, cluster: c, topic: c.Topic(t, roughQueues), oneIn: []int{1, 3, 2, 1}[seed%4],
		plan: rand.New(rand.NewPCG(seed, 1)), faults: rand.New(rand.NewPCG(seed, 2)),
	}
	for id := range l.queues {
		l.queues[id].delivered = map[int64]bool{}
	}
	l.consumer = consumerOf(c, l.topic, nil)
	l.consumer.Cluster.NameServers, l.consumer.Sink = []string{c.Intercepted(t, l.intercept)}, consume.Handler(l.handle)
	l.consumer.Order = []config.Order{config.OrderQueue, config.OrderNone}[seed/2%2]
	if l.oneIn > 1 {
		l.consumer.Topics[l.topic] = "A"
	}
	return l
}

func (l *roughLine) play() {
	var members []*run
	join := func() {
		members = append(members, start(l.T, consume.Options{}, l.consumer))
		for _, member := range members {
			testbed.Eventually(l, "a member's share", func() bool { return member.Status()[0].Queues == roughQueues/len(members) })
		}
	}
	join()
	l.expect("the start", l.interruptBacklog(func() {}), false)
	events := []func(){
		func() { l.expect("a second member", l.interruptBacklog(join), false) },
		func() { l.expect("a reset", l.interruptBacklog(l.rewind), true) },
	}
	for _, i := range l.plan.Perm(len(events)) {
		events[i]()
	}
	leaver := members[l.plan.IntN(2)]
	l.expect("a member's stop", l.interruptBacklog(leaver.cancel), false)
	leaver.mustStop(l.T)
}

func (l *roughLine) rewind() {
	l.cluster.CallAll(l, wire.Frame{Code: wire.Reset, Fields: wire.Fields{
		wire.Text("topic", l.topic), wire.Text("group", l.consumer.Group), wire.Text("timestamp", "1"), wire.Text("isForce", "true"),
	}})
}

// interruptBacklog stores more messages, lets an event happen while they are pulled, and returns
// the selected ones.
func (l *roughLine) interruptBacklog(event func()) (fresh [roughQueues][]int64) {
	defer l.open()
	// A starved machine may see a backlog through with one pull at a time, and so needs another.
	for round, caught, started := 0, false, time.Now(); !caught; round++ {
		if round >= 10 && time.Since(started) > testbed.Timeout {
			l.Fatal("no queue ever had several pulls in flight")
		}
		l.locked(func() { l.gate, l.armed = make(chan struct{}), false })
		for id := range fresh {
			fresh[id] = append(fresh[id], l.store(id)...)
		}
		l.locked(func() {
			close(l.gate)
			l.gate, l.armed = nil, true
		})
		testbed.Eventually(l, "several pulls in flight", func() bool {
			done := l.committedAll()
			l.locked(func() { caught, l.armed = l.gate != nil, l.armed && !done })
			return caught || done
		})
	}
	event()
	return fresh
}

// store adds to a queue. Its large bodies make short replies, and a filter meets one gap that is
// longer than a pull scans.
func (l *roughLine) store(id int) (selected []int64) {
	q, messages := &l.queues[id], make([]testbed.Message, 500+l.plan.IntN(300))
	gap := l.plan.IntN(len(messages))
	if l.oneIn > 1 {
		messages = append(messages, make([]testbed.Message, 1100)...)
	}
	for i := range messages {
		offset := q.end + int64(i)
		messages[i] = testbed.Message{Body: strconv.FormatInt(offset, 10), Tag: "B"}
		if l.oneIn == 1 || l.plan.IntN(l.oneIn) == 0 && (i < gap || i >= gap+1100) {
			messages[i].Tag, selected = "A", append(selected, offset)
		}
		if i%400 > 395 {
			messages[i].Body += strings.Repeat(" ", 100<<10)
		}
	}
	l.locked(func() { q.end, q.selected = q.end+int64(len(messages)), append(q.selected, selected...) })
	l.cluster.SendTo(l, testbed.Queue(l.topic, id), messages...)
	return selected
}

// expect waits for a backlog, or after a rewind for all messages. In order, nothing else may have
// come but what was under way at the rewind.
func (l *roughLine) expect(after string, fresh [roughQueues][]int64, rewound bool) {
	ordered := l.consumer.Order == config.OrderQueue
	for id := range l.queues {
		q, want := &l.queues[id], fresh[id]
		if rewound {
			want = q.selected
		}
		var got []int64
		testbed.Eventually(l, "the backlog after "+after, func() bool {
			l.locked(func() { got = slices.Clone(q.got) })
			if ordered {
				return len(got) >= len(want) && got[len(got)-1] == want[len(want)-1]
			}
			slices.Sort(got)
			return !slices.ContainsFunc(want, func(offset int64) bool {
				_, found := slices.BinarySearch(got, offset)
				return !found
			})
		})
		if rewound && ordered {
			want = slices.Concat(fresh[id][:min(len(got)-len(want), len(fresh[id]))], want)
		}
		if ordered {
			equalLists(l.T, fmt.Sprintf("queue %d after %s", id, after), got, want)
		}
		l.locked(func() { q.got = q.got[len(got):] })
	}
	testbed.Eventually(l, "the commit after "+after, l.committedAll)
}

func (l *roughLine) committedAll() bool {
	return l.cluster.Committed(l, l.consumer.Group, l.topic) == l.queues[0].end+l.queues[1].end
}

func (l *roughLine) handle(_ context.Context, m *message.Message) error {
	if m.Tag() != "A" || strings.TrimSpace(string(m.Body)) != strconv.FormatInt(m.Offset, 10) {
		l.Errorf("offset %d came with tag %s and body %.20q", m.Offset, m.Tag(), m.Body)
	}
	q := &l.queues[m.Queue]
	l.locked(func() { q.got, q.delivered[m.Offset] = append(q.got, m.Offset), true })
	return nil
}

func (l *roughLine) intercept(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
	id, err := request.Fields.Int("queueId")
	switch {
	case err != nil || request.Fields.Get("topic") != l.topic:
	case request.Code == wire.Pull:
		return l.disturb(&l.queues[id], request, forward)
	case request.Code == wire.UpdateOffset:
		q := &l.queues[id]
		commit, _ := request.Fields.Int("commitOffset")
		l.locked(func() {
			if slices.ContainsFunc(q.selected, func(offset int64) bool { return offset < commit && !q.delivered[offset] }) {
				l.Errorf("the commit of %d on queue %d passed a message that was not delivered", commit, id)
			}
		})
	}
	return forward()
}

func (l *roughLine) disturb(q *roughQueue, pull *wire.Frame, forward func() *wire.Frame) *wire.Frame {
	start, _ := pull.Fields.Int("queueOffset")
	var fault, jitter, count int
	l.locked(func() {
		fault, jitter, count = l.faults.IntN(50), l.faults.IntN(5), 1+l.faults.IntN(31)
		if start > q.end {
			l.Errorf("pulled at %d, beyond the end at %d", start, q.end)
		}
		if q.inFlight++; l.armed && q.inFlight >= 3 {
			l.gate, l.armed = make(chan struct{}), false
		}
	})
	defer l.locked(func() { q.inFlight-- })
	switch {
	case fault == 0:
		return &wire.Frame{Code: wire.Busy}
	case fault < 4:
		pull.Fields[slices.IndexFunc(pull.Fields, func(f wire.Field) bool { return f.Name == "maxMsgNums" })].Value = strconv.Itoa(count)
	}
	// A stream pulls ahead only while replies take less than twice their best time, so the line's
	// own delay takes in the broker's, and is long beside what a busy machine adds.
	due := time.After(time.Duration(40+jitter) * time.Millisecond)
	reply := forward()
	<-due
	var gate chan struct{}
	if l.locked(func() { gate = l.gate }); gate != nil {
		<-gate
	}
	return reply
}

func (l *roughLine) open() {
	l.locked(func() {
		if l.gate != nil {
			close(l.gate)
			l.gate = nil
		}
	})
}

func (l *roughLine) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}
