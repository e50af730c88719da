// Package dedupe keeps repeated messages from a sink. A key is marked only after the sink has
// accepted its message, so a crash can repeat a message but never drop one.
package dedupe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// Sink passes each key's first message to another sink, and answers consume.ErrDuplicate for
// its repeats.
type Sink struct {
	next  consume.Sink
	store Store
	key   keyFunc
	terms Terms
	log   *slog.Logger

	duplicates atomic.Uint64
}

// New wraps a sink, and opens nothing. Of the settings, it reads Key, TTL, Wait and whether Scope
// is set. The store holds the keys of one scope. The logger may be nil.
func New(next consume.Sink, store Store, settings config.Dedupe, logger *slog.Logger) (*Sink, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	settings = settings.WithDefaults()
	return &Sink{
		next: next, store: store, key: newKeyFunc(settings),
		terms: Terms{TTL: settings.TTL, Lease: settings.Wait}, log: cmp.Or(logger, slog.New(slog.DiscardHandler)),
	}, nil
}

// Defaults are those of the wrapped sink.
func (s *Sink) Defaults() consume.SinkDefaults { return consume.DefaultsOf(s.next) }

// Duplicates counts the messages that were kept from the sink.
func (s *Sink) Duplicates() uint64 { return s.duplicates.Load() }

// Forget lets the keys that were marked at or after a time through again, for every consumer of
// the scope, and counts them. The zero time forgets all.
func (s *Sink) Forget(ctx context.Context, since time.Time) (int, error) {
	return s.store.Forget(ctx, s.terms, since)
}

// Close closes the store, and the wrapped sink if that is an io.Closer.
func (s *Sink) Close() (err error) {
	if closer, ok := s.next.(io.Closer); ok {
		err = closer.Close()
	}
	return errors.Join(err, s.store.Close())
}

// Deliver works through the batch in order. At a message whose key is in a sink elsewhere, it
// waits for the result. It holds no key while it waits, so two callers cannot block each other.
func (s *Sink) Deliver(ctx context.Context, batch []*message.Message) error {
	outcomes := make(consume.Outcomes, len(batch))
	pause := time.Millisecond
	for done := 0; done < len(batch); {
		r := s.newRound(batch[done:])
		if err := r.claim(ctx); err != nil {
			return stopAt(outcomes, done, &consume.UnavailableError{Err: fmt.Errorf("the dedupe store: %w", err), Blameless: true})
		}
		if len(r.items) == 0 {
			select {
			case <-ctx.Done():
				return stopAt(outcomes, done, &consume.UnavailableError{Err: ctx.Err(), Blameless: true})
			case <-time.After(pause):
			}
			pause = min(2*pause, 100*time.Millisecond)
			continue
		}
		if err := r.deliver(ctx); err != nil {
			return err
		}
		failed := r.report(outcomes[done:])
		done += len(r.items)
		if failed {
			return stopAt(outcomes, done, consume.ErrNotTried)
		}
	}
	return resultOf(outcomes)
}

func stopAt(outcomes consume.Outcomes, index int, err error) error {
	if left := len(outcomes) - index; left > 0 {
		copy(outcomes[index:], consume.StoppedAt(0, left, err))
	}
	return outcomes
}

func resultOf(outcomes consume.Outcomes) error {
	if slices.ContainsFunc(outcomes, func(err error) bool { return err != nil }) {
		return outcomes
	}
	return nil
}
