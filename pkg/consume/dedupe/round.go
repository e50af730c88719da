package dedupe

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// round is the part of a batch that can go on without waiting.
type round struct {
	*Sink
	held  Claim
	items []item
	// keys are those of all items, in order.
	keys []Digest
}

type item struct {
	message *message.Message
	// keys are set on the first message of each key in the round: any retryKeys, then that key.
	// After the claim, they are those that the round holds.
	keys      []Digest
	duplicate bool
	outcome   error
}

func (s *Sink) newRound(batch []*message.Message) *round {
	r := &round{Sink: s, held: Claim{Terms: s.terms, Holder: rand.Uint64()}, items: make([]item, 0, len(batch))}
	met, keys := make(map[Digest]struct{}, len(batch)), make([]Digest, 0, len(batch))
	for _, m := range batch {
		digest, keyed := s.key(m)
		_, repeated := met[digest]
		var further []Digest
		if s.byID {
			further = retryKeys(digest, m)
		}
		if repeated && further != nil {
			break // Only the store can tell, once the first has been settled.
		}
		it := item{message: m, duplicate: keyed && repeated}
		if keyed && !repeated {
			met[digest], keys = struct{}{}, append(append(keys, further...), digest)
			it.keys = keys[len(keys)-len(further)-1:]
		}
		r.items = append(r.items, it)
	}
	r.keys = keys
	return r
}

// claim finds the duplicates, and ends the round before the first key that another caller holds.
func (r *round) claim(ctx context.Context) error {
	if len(r.keys) == 0 {
		return nil
	}
	marked, err := r.store.Claim(ctx, r.held, r.keys)
	if err != nil {
		return err
	}
	var repeats, needless []Digest
	for i := range r.items {
		it := &r.items[i]
		wanted := len(it.keys)
		if wanted == 0 {
			continue
		}
		own := marked[:min(wanted, len(marked))]
		marked, it.keys = marked[len(own):], unmarked(it.keys, own)
		if len(own) < wanted {
			needless, r.items = append(needless, it.keys...), r.items[:i]
			break
		}
		if it.duplicate = isRepeat(own); it.duplicate {
			// A retry can stand for one accepted message only, so the next from its broker gets through.
			repeats = append(repeats, it.keys...)
		}
	}
	if len(repeats)+len(needless) > 0 {
		_ = r.store.Settle(context.WithoutCancel(ctx), r.held, repeats, needless) // Else their holds run out.
	}
	return nil
}

// isRepeat judges by the marks of an item's keys: its one key, or a retry's three.
func isRepeat(marked []bool) bool {
	if len(marked) == 1 {
		return marked[0]
	}
	byRetry, itself, shared := marked[0], marked[1], marked[2]
	return itself || shared && !byRetry
}

// unmarked filters keys in place, and drops those beyond the marks.
func unmarked(keys []Digest, marked []bool) []Digest {
	kept := keys[:0]
	for i, isMarked := range marked {
		if !isMarked {
			kept = append(kept, keys[i])
		}
	}
	return kept
}

// deliver records each message's outcome, or returns a rejection that names no message.
func (r *round) deliver(ctx context.Context) error {
	fresh := make([]*message.Message, 0, len(r.items))
	for i := range r.items {
		if it := &r.items[i]; !it.duplicate {
			fresh, it.outcome = append(fresh, it.message), consume.ErrNotTried
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	defer r.settle(ctx) // Also after a panic.
	result := r.next.Deliver(ctx, fresh)
	outcomes, _ := errors.AsType[consume.Outcomes](result)
	if _, down := errors.AsType[*consume.UnavailableError](result); result != nil && !down && len(fresh) > 1 && len(outcomes) != len(fresh) {
		return errors.New(result.Error()) // Not wrapped: Outcomes of another size must not fit ours by chance.
	}
	index := 0
	for i := range r.items {
		if it := &r.items[i]; !it.duplicate {
			it.outcome = consume.OutcomeOf(result, index, len(fresh))
			index++
		}
	}
	return nil
}

func (r *round) settle(ctx context.Context) {
	accepted, released := make([]Digest, 0, len(r.items)), []Digest(nil)
	for _, it := range r.items {
		switch {
		case it.duplicate:
		case it.outcome == nil:
			accepted = append(accepted, it.keys...)
		default:
			released = append(released, it.keys...)
		}
	}
	if len(accepted)+len(released) == 0 {
		return
	}
	// The sink has these messages, so failing them now would only make a repeat certain.
	if err := r.store.Settle(context.WithoutCancel(ctx), r.held, accepted, released); err != nil && len(accepted) > 0 {
		r.log.Warn("delivered messages could not be marked in the dedupe store, so their repeats will get through", "keys", len(accepted), "error", err)
	}
}

// report fills in the round's outcomes. A duplicate after a failure comes again, as the message
// that it repeats may be the one that failed.
func (r *round) report(outcomes consume.Outcomes) (failed bool) {
	var duplicates uint64
	for i, it := range r.items {
		switch {
		case !it.duplicate:
			outcomes[i], failed = it.outcome, failed || it.outcome != nil
		case failed:
			outcomes[i] = consume.ErrNotTried
		default:
			outcomes[i] = consume.ErrDuplicate
			duplicates++
		}
	}
	r.duplicates.Add(duplicates)
	return failed
}
