package offsets

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// Incomplete reports whether a figure that the plan should have could not be read.
func (p *Plan) Incomplete() bool { return p.incomplete }

// count works out what each move replays or skips, from where the group stands now.
func (p *Plan) count() {
	p.Replay, p.Skip = 0, 0
	read := map[string]bool{}
	for _, move := range p.Queues {
		read[move.Topic] = read[move.Topic] || move.From != nil
	}
	for i := range p.Queues {
		move := &p.Queues[i]
		held, next := p.now.ranges[move.queue()], p.now.backlog(move.queue()).Next
		if p.Target.Kind == ToGroup && !read[move.Topic] && p.now.offset(move.queue()) == nil {
			next = move.To // A group that is new to a topic skips nothing by starting where its predecessor is.
		}
		move.Min, move.Max, move.Newest = held.Min, held.Max, nil
		if newest, known := p.now.newest[move.queue()]; known {
			move.Newest = &newest
		}
		move.Replay, move.Skip = max(next-move.To, 0), max(move.To-next, 0)
		p.Replay, p.Skip = p.Replay+move.Replay, p.Skip+move.Skip
	}
}

// describe fills in what an operator needs to judge the plan. What cannot be read becomes a note.
func (p *Plan) describe(ctx context.Context) error {
	p.count()
	if len(p.now.offsets) == 0 && len(p.Create) == 0 && p.Target.Kind != ToGroup {
		p.note("Group %s has no offsets on these queues yet. Is this the topic that it reads?", p.Group)
	}
	p.noteBeyond()
	p.notePastEnd(p.Cluster, p.Group, p.now.position, p.queues())
	var replayErr, skipErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		p.ReplaySpan, replayErr = p.span(ctx, func(m Move) (int64, int64) { return m.To, m.To + m.Replay })
	})
	reading.Go(func() {
		p.SkipSpan, skipErr = p.span(ctx, func(m Move) (int64, int64) { return m.To - m.Skip, m.To })
	})
	p.countPending(ctx)
	reading.Wait()

	for _, err := range []error{replayErr, skipErr} {
		if err != nil {
			p.note("The messages' times are unknown: %v.", err)
			// An account that may not read messages may still reset.
			p.incomplete = p.incomplete || !errors.Is(err, cluster.ErrDenied)
		}
	}
	return ctx.Err()
}

// span reads the first and the last message of one stretch per queue.
func (p *Plan) span(ctx context.Context, stretch func(Move) (start, end int64)) (*Span, error) {
	type place struct {
		queue  cluster.Queue
		offset int64
	}
	var places []place
	for _, move := range p.Queues {
		if start, end := stretch(move); start < end && !p.options.NoSpans {
			places = append(places, place{move.queue(), start}, place{move.queue(), end - 1})
		}
	}
	messages, err := cluster.Each(slices.Compact(places), func(at place) (cluster.Stored, error) {
		return p.storedAt(ctx, at.queue, at.offset)
	})
	messages = slices.DeleteFunc(messages, func(message cluster.Stored) bool { return !message.Found })
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	byTime := func(a, b cluster.Stored) int { return a.Time.Compare(b.Time) }
	return &Span{slices.MinFunc(messages, byTime).Time, slices.MaxFunc(messages, byTime).Time}, nil
}
