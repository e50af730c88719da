package offsets

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// A notice has one timestamp for all of a topic's queues, and a 4.x broker sends each queue to the
// message stored nearest to it, which may be before or after. So the plan takes the latest timestamp
// that puts no queue after its target, and its targets become the broker's answers for that timestamp.

// Landing is how a broker's search by time arrives at a Move's To.
type Landing struct {
	// Asked is the offset that the target names. The queue lands at or before it.
	Asked int64 `json:"asked"`
	// Timestamp is what the broker searches for, in epoch milliseconds.
	Timestamp int64 `json:"timestamp"`
	// Earliest and Latest differ from To where a further message can change the broker's answer.
	// Replay counts from Earliest, and Skip up to Latest.
	Earliest int64 `json:"earliest"`
	Latest   int64 `json:"latest"`
}

// earliest is the lowest offset that the queue can land on.
func (m Move) earliest() int64 {
	if m.Landing == nil {
		return m.To
	}
	return m.Landing.Earliest
}

// latest is the highest offset that the queue can land on.
func (m Move) latest() int64 {
	if m.Landing == nil {
		return m.To
	}
	return m.Landing.Latest
}

func (m Move) asked() int64 {
	if m.Landing == nil {
		return m.To
	}
	return m.Landing.Asked
}

// land sets To and Landing of the moves that go by the broker's search. It may be repeated, and then
// puts no queue later than it did before. Check refuses what it cannot land.
func (p *groupReset) land(ctx context.Context) error {
	for i, move := range p.Queues {
		if move.To < move.earliest() || move.To > move.latest() { // Its message has expired, or the plan was edited.
			p.Queues[i].Landing = nil
		}
	}
	landed := map[*Move]bool{}
	for _, moves := range p.noticeMoves() {
		if p.checkNotice(moves) != nil || p.stayAsAsked(moves) {
			continue
		}
		if _, fixed := p.fixedTimestamp(moves); fixed && moves[0].Landing == nil {
			continue
		}
		found, err := p.landTopic(ctx, moves)
		if err != nil {
			return err
		}
		for _, move := range moves {
			landed[move] = found
		}
	}
	for i := range p.Queues {
		if move := &p.Queues[i]; !landed[move] {
			move.Landing = nil
		}
	}
	p.noteLanding()
	return nil
}

// stayAsAsked reports whether all the queues are exactly where the target asks, and then leaves them there.
func (p *groupReset) stayAsAsked(moves []*Move) bool {
	for _, move := range moves {
		exact := *move
		exact.To = move.asked()
		if p.changes(exact) {
			return false
		}
	}
	for _, move := range moves {
		move.To = move.asked()
	}
	return true
}

// landTopic lands the moves of one broker and topic, and reports whether any timestamp is safe for them.
func (p *groupReset) landTopic(ctx context.Context, moves []*Move) (found bool, err error) {
	var limit int64
	if slices.ContainsFunc(moves, func(move *Move) bool { return move.Landing == nil }) {
		limit, err = p.timestampLimit(ctx, moves)
	} else {
		limit = max(moves[0].Landing.Timestamp, 0)
	}
	if err != nil {
		return false, err
	}
	millis, offsets, err := p.latestSafeTimestamp(ctx, moves, limit)
	if err != nil || offsets == nil {
		return false, err
	}
	landings, err := cluster.Each(moves, func(move *Move) (*Landing, error) { return p.landingAt(ctx, *move, millis, offsets[move]) })
	if err != nil {
		return false, err
	}
	for i, move := range moves {
		move.To = offsets[move]
		move.Landing = landings[i]
	}
	return true, nil
}

// timestampLimit is the latest timestamp for which each queue's nearest message is at or before its
// target, whatever is stored from now on.
func (p *groupReset) timestampLimit(ctx context.Context, moves []*Move) (int64, error) {
	nextStored := p.nextStoreTime(moves)
	limits, err := cluster.Each(moves, func(move *Move) (int64, error) {
		target, err := p.storedAt(ctx, move.queue(), move.latest())
		if err != nil || !target.Found {
			return nextStored - 1, err
		}
		following, err := p.storedAt(ctx, move.queue(), target.Offset+1)
		targetTime, followingTime := target.Time.UnixMilli(), nextStored
		if following.Found {
			followingTime = following.Time.UnixMilli()
		}
		if followingTime <= targetTime { // The search may pick any of the messages of one millisecond.
			return targetTime - 1, err
		}
		return (targetTime + followingTime) / 2, err
	})
	if err != nil {
		return 0, err
	}
	return max(slices.Min(limits), 0), nil
}

// nextStoreTime is the earliest store time that a further message of these queues can have. It goes
// by the newest message and not by this machine's clock, which may be ahead of the broker's.
func (p *groupReset) nextStoreTime(moves []*Move) (millis int64) {
	for _, move := range moves {
		if newest, known := p.now.newest[move.queue()]; known {
			millis = max(millis, newest.Time.UnixMilli())
		}
	}
	if time.Since(time.UnixMilli(millis)) > time.Second {
		// That millisecond is over. A timestamp just after it finds the last of its messages, not just any.
		return millis + 2
	}
	return millis
}

// latestSafeTimestamp asks the broker, whose search also depends on its release and on its index
// files' times. The offsets are nil if no timestamp up to limit is safe.
func (p *groupReset) latestSafeTimestamp(
	ctx context.Context, moves []*Move, limit int64,
) (millis int64, offsets map[*Move]int64, err error) {
	// It goes back from the limit in steps that double, and then halves the gap between safe and unsafe.
	safe, unsafe := int64(-1), limit+1
	for step := int64(1); unsafe-safe > 1; step = min(2*step, math.MaxInt64/4) {
		probe := max(unsafe-step, safe+(unsafe-safe)/2)
		answers, err := p.searchAll(ctx, moves, probe)
		if err != nil {
			return 0, nil, err
		}
		if slices.ContainsFunc(moves, func(move *Move) bool { return answers[move] > move.latest() }) {
			unsafe = probe
		} else {
			safe = probe
			offsets = answers
		}
	}
	return safe, offsets, nil
}

// searchAll is where the broker would send each queue for a timestamp.
func (p *groupReset) searchAll(ctx context.Context, moves []*Move, millis int64) (map[*Move]int64, error) {
	found, err := cluster.Each(moves, func(move *Move) (int64, error) {
		return p.site.Reader.SearchOffset(ctx, p.site.broker(move.Broker), move.queue(), millis)
	})
	if err != nil {
		return nil, err
	}
	offsets := map[*Move]int64{}
	for i, move := range moves {
		offsets[move] = max(found[i], p.now.ranges[move.queue()].Min)
	}
	return offsets, nil
}

// landingAt works out how the broker's answer for a timestamp can still change while the queue grows.
func (p *groupReset) landingAt(ctx context.Context, move Move, millis, offset int64) (*Landing, error) {
	queue := move.queue()
	landing := &Landing{Asked: max(move.asked(), offset), Timestamp: millis, Earliest: offset, Latest: offset}
	stored, err := p.storedAt(ctx, queue, offset)
	if err != nil || !stored.Found {
		return landing, err
	}
	switch distance := millis - stored.Time.UnixMilli(); {
	case distance == 0:
		// The broker bisects the queue, and stops at the first message of that millisecond that it meets.
		first, err := p.offsetAt(ctx, queue, stored.Time)
		if err != nil {
			return nil, err
		}
		end, err := p.offsetAt(ctx, queue, stored.Time.Add(time.Millisecond))
		if err != nil {
			return nil, err
		}
		landing.Earliest = min(first, offset)
		landing.Latest = max(end-1, offset)
	case offset+1 >= p.now.ranges[queue].Max && distance > time.Now().UnixMilli()-millis:
		landing.Latest++ // The queue is idle, and a message stored now would be nearer than its last one.
	}
	landing.Latest = min(landing.Latest, max(move.latest(), offset))
	return landing, nil
}

func (p *groupReset) noteLanding() {
	var early int64
	var names []string
	for _, move := range p.Queues {
		if move.earliest() < move.asked() {
			early += move.asked() - move.earliest()
			names = append(names, move.Name())
		}
	}
	text := ""
	if early > 0 {
		amount := words.Count(early, "message")
		if slices.ContainsFunc(p.Queues, func(move Move) bool { return move.earliest() < move.latest() }) {
			amount = "up to " + amount
		}
		text = fmt.Sprintf("so the reset lands %s earlier than asked, in %s. With the members stopped it is exact.", amount, words.List(names))
	}
	p.replaceNote("The broker moves live members by its own search for one time, ", text)
}
