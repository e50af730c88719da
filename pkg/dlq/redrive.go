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

var errBounced = errors.New("the broker put the letters straight back among the dead letters, " +
	"as 5.x does while the group holds a queue lock. " +
	"Stop its ordered consumers (the locks of a killed one last a minute), redrive, and start them again")

// Begin has nothing to mark: the copies in the retry queue show how far a redrive has come.
func (p *redrive) Begin() { p.begun = true }

// Snapshot returns the record. A resumed redrive is recorded with the selection that it began with.
func (p *redrive) Snapshot() change.Record {
	record := p.Record
	if p.begun && p.earlier != nil {
		record.Filter = p.earlier.Filter
		record.Summary = p.earlier.Summary
		record.Offsets = p.earlier.Offsets
		record.Redriven += p.earlier.Redriven
	}
	return &record
}

// Wait has nothing to wait for.
func (p *redrive) Wait(context.Context) (waited bool, err error) { return false, nil }

// Abandon sends nothing.
func (p *redrive) Abandon(cause error) { p.failure = cause }

// Write sends the letters to the group's retry topic. It reads them back as it goes, so that it can
// stop at the first that bounces.
func (p *redrive) Write(ctx context.Context, writer *cluster.Writer) {
	p.limiter = rate.NewLimiter(rate.Inf, 1)
	if perSecond := p.options.Rate; perSecond > 0 {
		// The burst makes up for timers that fire late.
		p.limiter = rate.NewLimiter(rate.Limit(perSecond), int(perSecond/50)+1)
	}
	for _, s := range p.selections {
		if ctx.Err() == nil && p.Bounced == 0 && s.changes() {
			p.failure = errors.Join(p.failure, p.redriveQueue(ctx, writer, s))
		}
	}
}

// ReadBack judges the redrive by the copies that Write has found.
func (p *redrive) ReadBack(ctx context.Context, _ *cluster.Writer) {
	p.Status = change.Unverified
	left := p.Selected - p.Redriven
	switch {
	case p.Bounced > 0:
		p.Status = change.Failed
		p.Reason = errBounced.Error()
	case ctx.Err() != nil && left > 0:
		p.Reason = "it was interrupted"
	case p.failure != nil:
		p.Reason = p.failure.Error()
	case left > 0:
		p.Reason = words.Count(left, "dead letter") + " expired or could not be read meanwhile"
	default:
		p.Status = change.Verified
	}
}

// queueRedrive is a redrive's work on one dead-letter queue.
type queueRedrive struct {
	plan   *redrive
	writer *cluster.Writer
	queueSelection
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

// redriveQueue sends a queue's selected letters, and moves the group's offset up to the first letter that is left.
func (p *redrive) redriveQueue(ctx context.Context, writer *cluster.Writer, s queueSelection) error {
	// What has begun is finished and read back, whatever happens to ctx.
	steady := context.WithoutCancel(ctx)
	r := &queueRedrive{
		plan: p, writer: writer, queueSelection: s,
		retries: map[cluster.Queue]*cluster.Span{}, sent: map[name]int64{}, waiting: s.Until,
	}
	r.letters = cluster.Span{Broker: s.Broker, Queue: s.Queue, From: s.Until}
	for _, target := range s.targets {
		end, err := writer.MaxOffset(ctx, s.Broker, target)
		if err != nil {
			return err
		}
		r.retries[target] = &cluster.Span{Broker: s.Broker, Queue: target, From: end}
	}
	// With an offset, those who only look know that there are copies to look for.
	if err := r.commit(ctx, s.firstWaiting); err != nil {
		return err
	}

	count := counter{dead: p.dead}
	reached := s.From
	result, err := p.dead.walk(ctx, s.brokerQueue, func(l letter) error {
		reached = l.Offset
		if target, planned := s.targets[l.source()]; planned && count.taken < s.selected && count.takes(l) {
			return r.send(ctx, l, target)
		}
		if !l.redriven {
			r.waiting = min(r.waiting, l.Offset)
		}
		return nil
	})
	if err != nil {
		r.waiting = min(r.waiting, reached)
	}
	if corrupt := s.unreadable(result); len(corrupt) > 0 {
		r.waiting = min(r.waiting, corrupt[0].Offset)
	}
	err = cmp.Or(err, r.readBack(steady))
	if len(r.refused) > 0 {
		err = errors.Join(err, fmt.Errorf("the broker refused %s, the first being %w", words.Count(len(r.refused), "dead letter"), r.refused[0]))
	}
	return cmp.Or(err, r.commit(steady, max(r.waiting, s.firstWaiting)))
}

func (r *queueRedrive) commit(ctx context.Context, offset int64) error {
	err := r.writer.Commit(ctx, r.Broker, r.plan.Group, r.Queue, offset)
	if errors.Is(err, cluster.ErrResetPending) {
		return nil // Somebody has reset the dead-letter topic. The copies still show what is redriven.
	}
	return err
}

func (r *queueRedrive) send(ctx context.Context, l letter, target cluster.Queue) error {
	if err := r.plan.limiter.Wait(ctx); err != nil {
		return err
	}
	if err := r.writer.FindOriginal(ctx, r.Broker, l.Message); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	_, err := r.writer.Send(ctx, r.Broker, target, []cluster.Outgoing{r.plan.dead.copyFor(l, target)})
	if errors.Is(err, cluster.ErrUnfit) {
		// It must not hold up the others, in this run and in every later one.
		r.waiting = min(r.waiting, l.Offset)
		r.refused = append(r.refused, fmt.Errorf("%s: %w", l.ID(), err))
		return nil
	}
	if err != nil {
		return err
	}
	r.sent[l.name] = l.Offset
	// The first letter goes alone, as lastRead is still zero.
	if len(r.sent) < readBackEvery && time.Since(r.lastRead) < progressEvery {
		return nil
	}
	return r.readBack(ctx)
}

// readBack waits until each copy has turned up: a broker confirms one that bounces like any other.
func (r *queueRedrive) readBack(ctx context.Context) (err error) {
	deadline := time.Now().Add(r.writer.Config().Timeout)
	for pause := time.Millisecond; len(r.sent) > 0 && err == nil; pause = min(2*pause, 200*time.Millisecond) {
		for _, span := range r.retries {
			if err == nil {
				err = r.findSent(ctx, span, letterOf, func(int64) { r.plan.Redriven++ })
			}
		}
		if err == nil && len(r.sent) > 0 {
			err = r.findSent(ctx, &r.letters, bounced, func(offset int64) {
				r.plan.Bounced++
				r.waiting = min(r.waiting, offset)
			})
		}
		if err == nil && len(r.sent) > 0 {
			if time.Now().After(deadline) {
				err = fmt.Errorf("%s confirmed %s that did not turn up in the retry topic", r.Broker.Name, words.Count(len(r.sent), "letter"))
			}
			time.Sleep(pause)
		}
	}
	for _, offset := range r.sent {
		r.waiting = min(r.waiting, offset)
	}
	clear(r.sent)
	r.lastRead = time.Now()
	if progress := r.plan.options.Progress; progress != nil {
		progress(r.plan.Redriven, r.plan.Selected)
	}
	if r.plan.Bounced > 0 {
		return errBounced
	}
	return err
}

// findSent reads a span up to its queue's end, and calls found with the offset of each letter whose copy is there.
func (r *queueRedrive) findSent(
	ctx context.Context, span *cluster.Span, named func(*message.Message) (name, bool), found func(int64),
) (err error) {
	span.Until, err = r.writer.MaxOffset(ctx, span.Broker, span.Queue)
	if err != nil {
		return err
	}
	result, err := r.plan.dead.scan(ctx, *span, func(m *message.Message) error {
		name, isCopy := named(m)
		if offset, sent := r.sent[name]; isCopy && sent {
			delete(r.sent, name)
			found(offset)
		}
		return nil
	})
	span.From = result.Next
	return err
}
