package offsets

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// A queue starts again at offset 0 when its topic is made anew or its broker emptied, and a crash can
// take its newest messages. An offset from before then names another message, or none.

// resumptions says where a group really goes on in the queues that no longer hold what it had read.
func (s knownCluster) resumptions(
	ctx context.Context, broker cluster.Broker, group string, at position,
) (map[cluster.Queue]cluster.Resumption, error) {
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
func (p *groupReset) notePastEnd(clusterName, name string, at position, queues []cluster.Queue) {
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

// queuesWhere names the queues for which a test, which may ask their broker, holds.
func (p *groupReset) queuesWhere(test func(Move) (bool, error)) (names []string, err error) {
	results, err := cluster.Each(p.Queues, test)
	if err != nil {
		return nil, err
	}
	for i, move := range p.Queues {
		if results[i] {
			names = append(names, move.Name())
		}
	}
	return names, nil
}

// checkSameQueues refuses targets that were recorded, at a time, for messages that are no longer in their queues.
func (p *groupReset) checkSameQueues(ctx context.Context, what string, recorded time.Time) error {
	names, err := p.queuesWhere(func(move Move) (bool, error) { return p.replaced(ctx, move, recorded) })
	if err != nil || len(names) == 0 {
		return err
	}
	return refuse("Make a new reset, to earliest or to a time.",
		"the offsets of %s no longer mean the same messages in %s: the topic was made anew since, or the broker lost messages",
		what, words.List(names))
}

// checkFileAge refuses a consumerOffset.json whose offsets lie after messages that are newer than the file.
func (p *groupReset) checkFileAge(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return config.Errorf("%v", err)
	}
	written := info.ModTime()
	if !info.Mode().IsRegular() || written.Year() < 2000 { // Image builders set every file's time to 1970 or 1980.
		return nil
	}
	// A file system's clock ticks every few milliseconds, and an archive keeps whole or even seconds.
	precision := 20 * time.Millisecond
	if written.Nanosecond() == 0 {
		precision = 2 * time.Second
	}
	names, err := p.queuesWhere(func(move Move) (bool, error) {
		if move.To <= p.now.ranges[move.queue()].Min {
			return false, nil
		}
		return p.storedAfter(ctx, move.queue(), move.To-1, move.To-1, written.Add(precision))
	})
	if err != nil || len(names) == 0 {
		return err
	}
	return refuse("Reset to earliest or to a time instead. If only the file's modification time is wrong, correct that.",
		"%s was written at %s, and its offsets lie after messages that were stored later in %s: "+
			"the topic was made anew since, the broker lost messages, or the file is another broker's",
		path, written.UTC().Format(config.TimeLayout), words.List(names))
}

// replaced reports whether the messages before a move's target are provably others than when it was recorded.
func (p *groupReset) replaced(ctx context.Context, move Move, recorded time.Time) (bool, error) {
	queue, held := move.queue(), p.now.ranges[move.queue()]
	switch newest, known := p.now.newest[queue]; {
	case move.Max <= held.Min && held.Max >= move.Max: // It was empty, or all that it held has expired.
		return false, nil
	case held.Max == 0, held.Max < min(move.To, move.Max):
		return true, nil
	case move.Newest != nil && known && newest.Offset == move.Newest.Offset && newest.Time.Equal(move.Newest.Time):
		return false, nil
	}
	if move.Newest == nil {
		return p.oldestAfter(ctx, queue, recorded)
	}
	if held.Min > move.Newest.Offset {
		return false, nil
	}
	offset := max(min(move.To-1, move.Newest.Offset), held.Min)
	return p.storedAfter(ctx, queue, offset, move.Newest.Offset, move.Newest.Time) // That time is by the broker's own clock.
}

// storedAfter reports whether the message at an offset was stored after a time. If compaction has
// removed it, the next one up to last counts. If the account may not read it, the queue's oldest does.
func (p *groupReset) storedAfter(ctx context.Context, queue cluster.Queue, offset, last int64, at time.Time) (bool, error) {
	stored, err := p.storedAt(ctx, queue, offset)
	if cluster.IsRefused(err) {
		return p.oldestAfter(ctx, queue, at)
	}
	return stored.Found && stored.Offset <= last && stored.Time.After(at), err
}

func (p *groupReset) oldestAfter(ctx context.Context, queue cluster.Queue, at time.Time) (bool, error) {
	oldest, err := p.site.Reader.OldestTime(ctx, p.site.broker(queue.BrokerName), queue)
	if errors.Is(err, cluster.ErrDenied) {
		return false, nil
	}
	return oldest.After(at), err
}
