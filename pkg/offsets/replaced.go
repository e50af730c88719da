package offsets

import (
	"context"
	"errors"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// A queue starts again at offset 0 when its topic is made anew or its broker emptied, and a crash can
// take its newest messages. An offset from before then names another message, or none.

// resumptions says where a group really goes on in the queues that no longer hold what it had read.
func (s Site) resumptions(ctx context.Context, broker cluster.Broker, group string, at position) (map[cluster.Queue]cluster.Resumption, error) {
	var positions []cluster.QueueOffset
	for queue, offset := range at.offsets {
		positions = append(positions, cluster.QueueOffset{Queue: queue, Offset: offset, Held: at.ranges[queue]})
	}
	resumptions, err := s.Reader.Resumptions(ctx, broker, group, positions)
	if !cluster.Usable(err) {
		return nil, err
	}
	return resumptions, nil
}

// notePastEnd says where the counts of a group start whose queues no longer hold what it had read.
func (p *Plan) notePastEnd(clusterName, name string, at position, queues []cluster.Queue) {
	for _, replaced := range []bool{true, false} {
		var names []string
		for _, queue := range queues {
			if resumption, past := at.resumptions[queue]; past && resumption.Replaced == replaced {
				names = append(names, cluster.QueueName(queue))
			}
		}
		if len(names) > 0 {
			p.note("On %s, the offset of %s is past the end of %s, or from before a loss there: %s. What was stored since counts as not consumed.",
				clusterName, name, words.List(names), cluster.Resumption{Replaced: replaced}.Reason())
		}
	}
}

// checkSameQueues refuses targets that were recorded, at a time, for messages that are no longer in their queues.
func (p *Plan) checkSameQueues(ctx context.Context, what string, recorded time.Time) error {
	replaced, err := cluster.Each(p.Queues, func(move Move) (bool, error) { return p.replaced(ctx, move, recorded) })
	if err != nil {
		return err
	}
	var names []string
	for i, move := range p.Queues {
		if replaced[i] {
			names = append(names, move.Name())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return refuse("Make a new reset, to earliest or to a time.",
		"the offsets of %s no longer mean the same messages in %s: the topic was made anew since, or the broker lost messages",
		what, words.List(names))
}

// replaced reports whether the messages before a move's target are provably others than when it was recorded.
func (p *Plan) replaced(ctx context.Context, move Move, recorded time.Time) (bool, error) {
	queue, held := move.queue(), p.now.ranges[move.queue()]
	switch newest, known := p.now.newest[queue]; {
	case move.Max <= held.Min && held.Max >= move.Max: // It was empty, or all that it held has expired.
		return false, nil
	case held.Max == 0, held.Max < min(move.To, move.Max):
		return true, nil
	case move.Newest != nil && known && newest.Offset == move.Newest.Offset && newest.Time.Equal(move.Newest.Time):
		return false, nil
	}
	if move.Newest != nil {
		recorded = move.Newest.Time // By the broker's own clock.
		if held.Min > move.Newest.Offset {
			return false, nil
		}
		stored, err := p.storedAt(ctx, queue, max(min(move.To-1, move.Newest.Offset), held.Min))
		if !cluster.IsRefused(err) {
			// Compaction may have removed that message, and then a later one is found.
			return stored.Found && stored.Offset <= move.Newest.Offset && stored.Time.After(recorded), err
		}
	}
	oldest, err := p.site.Reader.OldestTime(ctx, p.site.broker(move.Broker), queue)
	if errors.Is(err, cluster.ErrDenied) {
		return false, nil
	}
	return oldest.After(recorded), err
}
