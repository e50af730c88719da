package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// echo is a message whose trail says that it has been in the target.
type echo struct {
	*message.Message
	// index is its place in the batch, and at where the target had it, if the trail says.
	index int
	at    cluster.Position
	fate  fate
}

// fate is what has become of an echo's original in the target.
type fate int

const (
	// lost means that the topic was made anew, or that its broker was emptied or fell back to an older state.
	lost fate = iota
	stored
	// expired also stands for compacted. The target's consumers have had their time for it.
	expired
)

// holdBack is the loop guard. It sets the outcome of the messages that came from the target, unless
// the target has lost them.
func (s *Sink) holdBack(ctx context.Context, target *layout, batch []*message.Message, outcomes consume.Outcomes) error {
	var placed, unplaced []*echo
	for i, m := range batch {
		if !target.place.HasHeld(m) {
			continue
		}
		if at, known := target.place.PositionOf(m); known {
			placed = append(placed, &echo{Message: m, index: i, at: at})
		} else {
			unplaced = append(unplaced, &echo{Message: m, index: i})
		}
	}
	if err := cmp.Or(s.checkPositions(ctx, target, placed), s.searchByTime(ctx, target, unplaced)); err != nil {
		s.target.doubt(target.route.Topic, errors.Is(err, cluster.ErrNoTopic))
		return fmt.Errorf("cluster %s: cannot tell whether it still has the messages that came from it: %w", s.writer.Config().Name, err)
	}
	for _, e := range slices.Concat(placed, unplaced) {
		if e.fate != lost {
			outcomes[e.index] = consume.ErrHeldBack
		}
		s.logged[e.fate].Do(func() { s.log.Info(fateLines[e.fate], "target", s.writer.Config().Name, "first_id", e.ID()) })
	}
	return nil
}

var fateLines = [...]string{
	lost:    "the target has lost messages that came from it, so they are sent back",
	stored:  "messages that came from the target are held back, as it still has them",
	expired: "messages that came from the target are held back, as it has let them expire",
}

// checkPositions finds the fates of echoes by reading the target at their positions.
func (s *Sink) checkPositions(ctx context.Context, target *layout, echoes []*echo) (err error) {
	if slices.ContainsFunc(echoes, func(e *echo) bool { return !target.reads(e.at) }) {
		// The queue may be newer than the layout.
		if target, err = s.target.lookUp(ctx, target.route.Topic); err != nil {
			return err
		}
	}
	_, err = cluster.Each(risingRuns(echoes), func(run []*echo) (struct{}, error) {
		return struct{}{}, judgeRun(run, func(e *echo) (fate, error) { return s.fateAt(ctx, target, e.at) })
	})
	return err
}

// risingRuns splits echoes into runs that came from one queue, with rising offsets and times.
func risingRuns(echoes []*echo) (runs [][]*echo) {
	latest := map[cluster.Queue]int{}
	for _, e := range echoes {
		queue := cluster.Queue{BrokerName: e.at.Broker, QueueId: e.at.Queue}
		i, begun := latest[queue]
		if begun {
			last := runs[i][len(runs[i])-1].at
			begun = last.Offset < e.at.Offset && last.StoredMillis <= e.at.StoredMillis
		}
		if !begun {
			i, runs = len(runs), append(runs, nil)
			latest[queue] = i
		}
		runs[i] = append(runs[i], e)
	}
	return runs
}

// judgeRun asks about both ends of a run, and halves it until they agree. A queue loses its start,
// its end or everything, so what lies between two messages with one fate shares it.
func judgeRun(run []*echo, ask func(*echo) (fate, error)) error {
	first, err := ask(run[0])
	last := first
	if err == nil && len(run) > 1 {
		last, err = ask(run[len(run)-1])
	}
	if err != nil {
		return err
	}
	if first != last {
		return cmp.Or(judgeRun(run[:len(run)/2], ask), judgeRun(run[len(run)/2:], ask))
	}
	for _, e := range run {
		e.fate = first
	}
	return nil
}

func (s *Sink) fateAt(ctx context.Context, target *layout, at cluster.Position) (fate, error) {
	broker, queue := target.route.Broker(at.Broker), cluster.Queue{Topic: target.route.Topic, BrokerName: at.Broker, QueueId: at.Queue}
	if !target.reads(at) {
		if _, listed := target.route.Part(at.Broker); !listed {
			return lost, target.missing // The broker may come back with the message.
		}
		return lost, nil
	}
	next, err := s.writer.StoredAt(ctx, broker, queue, at.Offset)
	switch {
	case err != nil || at.Offset >= next.Held.Max:
		return lost, err
	case !next.Found:
		return expired, nil
	case next.Offset == at.Offset && next.Time.UnixMilli() == at.StoredMillis:
		return stored, nil
	case next.Offset == at.Offset:
		return lost, nil
	}
	// The offset has been deleted. If a restored copy follows, what was there was not this message.
	span := cluster.Span{Broker: broker, Queue: queue, From: next.Offset, Until: next.Offset + 1}
	restored, err := s.writer.Sift(ctx, []cluster.Span{span}, time.Time{}, time.Time{}, target.place.HasHeld)
	if len(restored) > 0 {
		return lost, err
	}
	return expired, err
}
