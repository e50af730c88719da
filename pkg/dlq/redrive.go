package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

const (
	// DefaultRate spares a service that has only just been mended.
	DefaultRate = 100
	// readBackEvery is how many letters are sent between two read-backs, and so how many can bounce.
	readBackEvery = 32
	// progressEvery is how often a slow redrive reads back and reports.
	progressEvery = time.Second
)

var errBounced = errors.New("the broker put the letters straight back among the dead letters, as 5.x does while the group holds a queue lock. " +
	"Stop its ordered consumers (the locks of a killed one last a minute), redrive, and start them again")

// Execution is what a redrive needs to write.
type Execution struct {
	Writer  *cluster.Writer
	Journal change.Journal
	// Rate is in letters a second. Zero is no limit.
	Rate float64
	// Progress, if set, is told how many letters have been redriven so far.
	Progress func(redriven int64)
}

// Execute records the redrive, sends the letters to the group's retry topic and reads them back.
// The caller holds the group's lock. The Record says how it went; it is nil if nothing was written.
func (p *Plan) Execute(ctx context.Context, execution Execution) (*Record, error) {
	r := &redrive{Record: p.Record, Execution: execution, box: p.box, limiter: rate.NewLimiter(rate.Inf, 1)}
	if r.Rate > 0 {
		// The burst makes up for timers that fire late.
		r.limiter = rate.NewLimiter(rate.Limit(r.Rate), int(r.Rate/50)+1)
	}
	r.Status, r.Time = Started, time.Now()
	if err := r.Journal.Begin(r.ID, r.Record); err != nil {
		return nil, err
	}
	var failures []error
	for _, s := range p.shares {
		if ctx.Err() == nil && r.Bounced == 0 && (s.selected > 0 || s.open > s.committed) {
			failures = append(failures, r.clear(ctx, s))
		}
	}

	switch err := errors.Join(failures...); {
	case r.Bounced > 0:
		r.Status, r.Reason = Failed, errBounced.Error()
	case ctx.Err() != nil && r.Redriven < r.Selected:
		r.Status, r.Reason = Unverified, "it was interrupted"
	case err != nil:
		r.Status, r.Reason = Unverified, err.Error()
	case r.Redriven < r.Selected:
		r.Status, r.Reason = Unverified, words.Count(r.Selected-r.Redriven, "dead letter")+" expired or could not be read meanwhile"
	default:
		r.Status = Verified
	}
	return &r.Record, r.Journal.Put(r.ID, r.Record)
}

type redrive struct {
	Record
	Execution
	box     *Box
	limiter *rate.Limiter
}

// run is a redrive's work on one shelf.
type run struct {
	*redrive
	share
	// retries and letters are where copies can turn up, from where these have not been read.
	retries map[cluster.Queue]*cluster.Span
	letters cluster.Span
	// sent holds the offsets of the letters whose copies have not been read back, by their names.
	sent     map[name]int64
	lastRead time.Time
	// waiting is the lowest offset at which a letter is known to wait.
	waiting int64
	refused []error
}

// clear redrives a shelf's share, and moves the group's offset up to the first letter that is left.
func (r *redrive) clear(ctx context.Context, s share) error {
	// What has begun is finished and read back, whatever happens to ctx.
	steady := context.WithoutCancel(ctx)
	n := &run{redrive: r, share: s, retries: map[cluster.Queue]*cluster.Span{}, sent: map[name]int64{}, waiting: s.Until}
	n.letters = cluster.Span{Broker: s.Broker, Queue: s.Queue, From: s.Until}
	for _, target := range s.targets {
		end, err := r.Writer.MaxOffset(ctx, s.Broker, target)
		if err != nil {
			return err
		}
		n.retries[target] = &cluster.Span{Broker: s.Broker, Queue: target, From: end}
	}
	// With an offset, those who only look know that there are copies to look for.
	if err := n.commit(ctx, s.open); err != nil {
		return err
	}

	choice, reached := selection{box: r.box}, s.From
	result, err := r.box.walk(ctx, s.shelf, func(l letter) error {
		reached = l.Offset
		if target, planned := s.targets[l.source()]; planned && choice.taken < s.selected && choice.takes(l) {
			return n.send(ctx, l, target)
		}
		if !l.redriven {
			n.waiting = min(n.waiting, l.Offset)
		}
		return nil
	})
	if err != nil {
		n.waiting = min(n.waiting, reached)
	}
	if corrupt := s.unreadable(result); len(corrupt) > 0 {
		n.waiting = min(n.waiting, corrupt[0].Offset)
	}
	err = cmp.Or(err, n.readBack(steady))
	if len(n.refused) > 0 {
		err = errors.Join(err, fmt.Errorf("the broker refused %s, the first being %w", words.Count(len(n.refused), "dead letter"), n.refused[0]))
	}
	return cmp.Or(err, n.commit(steady, max(n.waiting, s.open)))
}

func (n *run) commit(ctx context.Context, offset int64) error {
	err := n.Writer.Commit(ctx, n.shelf.Broker, n.Group, n.Queue, offset)
	if errors.Is(err, cluster.ErrResetPending) {
		return nil // Somebody has reset the dead-letter topic. The copies still show what is redriven.
	}
	return err
}

func (n *run) send(ctx context.Context, l letter, target cluster.Queue) error {
	if err := n.limiter.Wait(ctx); err != nil {
		return err
	}
	if err := n.Writer.FindOriginal(ctx, n.shelf.Broker, l.Message); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	_, err := n.Writer.Send(ctx, n.shelf.Broker, target, []cluster.Outgoing{n.box.copyFor(l, target)})
	if errors.Is(err, cluster.ErrUnfit) {
		// It must not hold up the others, in this run and in every later one.
		n.waiting, n.refused = min(n.waiting, l.Offset), append(n.refused, fmt.Errorf("%s: %w", l.ID(), err))
		return nil
	}
	if err != nil {
		return err
	}
	// The first letter goes alone, as lastRead is still zero.
	if n.sent[l.name] = l.Offset; len(n.sent) < readBackEvery && time.Since(n.lastRead) < progressEvery {
		return nil
	}
	return n.readBack(ctx)
}

// readBack waits until each copy has turned up: a broker confirms one that bounces like any other.
func (n *run) readBack(ctx context.Context) (err error) {
	deadline := time.Now().Add(n.Writer.Config().Timeout)
	for pause := time.Millisecond; len(n.sent) > 0 && err == nil; pause = min(2*pause, 200*time.Millisecond) {
		for _, span := range n.retries {
			if err == nil {
				err = n.look(ctx, span, letterOf, func(int64) { n.Redriven++ })
			}
		}
		if err == nil && len(n.sent) > 0 {
			err = n.look(ctx, &n.letters, bounced, func(offset int64) { n.Bounced, n.waiting = n.Bounced+1, min(n.waiting, offset) })
		}
		if err == nil && len(n.sent) > 0 {
			if time.Now().After(deadline) {
				err = fmt.Errorf("%s confirmed %s that did not turn up in the retry topic", n.shelf.Broker.Name, words.Count(len(n.sent), "letter"))
			}
			time.Sleep(pause)
		}
	}
	for _, offset := range n.sent {
		n.waiting = min(n.waiting, offset)
	}
	clear(n.sent)
	if n.lastRead = time.Now(); n.Progress != nil {
		n.Progress(n.Redriven)
	}
	if n.Bounced > 0 {
		return errBounced
	}
	return err
}

// look reads a span up to its queue's end, and calls found with the offset of each letter whose copy is there.
func (n *run) look(ctx context.Context, span *cluster.Span, named func(*message.Message) (name, bool), found func(int64)) (err error) {
	if span.Until, err = n.Writer.MaxOffset(ctx, span.Broker, span.Queue); err != nil {
		return err
	}
	result, err := n.box.scan(ctx, *span, func(m *message.Message) error {
		name, isCopy := named(m)
		if offset, sent := n.sent[name]; isCopy && sent {
			delete(n.sent, name)
			found(offset)
		}
		return nil
	})
	span.From = result.Next
	return err
}
