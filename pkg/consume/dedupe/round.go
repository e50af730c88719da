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
	// claimed are the own keys of the items that have first set, in order.
	claimed []Digest
}

type item struct {
	message *message.Message
	keys
	// first is set on the first message of each key in the round.
	first     bool
	duplicate bool
	outcome   error
}

func (s *Sink) newRound(batch []*message.Message) *round {
	r := &round{Sink: s, held: Claim{Terms: s.terms, Holder: rand.Uint64()}, items: make([]item, len(batch))}
	met := make(map[Digest]struct{}, len(batch))
	r.claimed = make([]Digest, 0, len(batch))
	for i, m := range batch {
		keys, keyed := s.key(m)
		_, repeated := met[keys.own]
		r.items[i] = item{message: m, keys: keys, first: keyed && !repeated, duplicate: keyed && repeated}
		if r.items[i].first {
			met[keys.own] = struct{}{}
			r.claimed = append(r.claimed, keys.own)
		}
	}
	return r
}

// claim finds the duplicates, and ends the round before the first key that another caller holds.
func (r *round) claim(ctx context.Context) error {
	if len(r.claimed) == 0 {
		return nil
	}
	marked, err := r.store.Claim(ctx, r.held, r.claimed)
	if err != nil {
		return err
	}
	for i := range r.items {
		it := &r.items[i]
		if !it.first {
			continue
		}
		if len(marked) == 0 {
			r.items = r.items[:i]
			break
		}
		it.duplicate, marked = marked[0], marked[1:]
	}
	return r.checkOtherKeys(ctx)
}

// checkOtherKeys finds the duplicates among the messages whose own key is not marked.
func (r *round) checkOtherKeys(ctx context.Context) error {
	var asked []Digest
	for _, it := range r.items {
		for _, other := range it.others {
			asked = append(asked, other.digest)
		}
	}
	if asked == nil {
		return nil
	}
	times, err := r.store.MarkedAt(ctx, r.terms, asked)
	if err != nil {
		r.release(ctx, r.claimed)
		return err
	}
	var needless []Digest
	for i := range r.items {
		it := &r.items[i]
		for _, other := range it.others {
			if !it.duplicate && times[0] > 0 && times[0] >= other.sinceMillis {
				it.duplicate = true
				needless = append(needless, it.own)
			}
			times = times[1:]
		}
	}
	r.release(ctx, needless)
	return nil
}

func (r *round) release(ctx context.Context, keys []Digest) {
	if len(keys) > 0 {
		_ = r.store.Settle(context.WithoutCancel(ctx), r.held, nil, keys) // If this fails, the holds expire by themselves.
	}
}

// deliver records each message's outcome, or returns a rejection that names no message.
func (r *round) deliver(ctx context.Context) error {
	fresh := make([]*message.Message, 0, len(r.items))
	for i := range r.items {
		if it := &r.items[i]; !it.duplicate {
			fresh = append(fresh, it.message)
			it.outcome = consume.ErrNotTried
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	defer r.settle(ctx) // Also after a panic.
	result := r.next.Deliver(ctx, fresh)
	outcomes, _ := errors.AsType[consume.Outcomes](result)
	if _, down := errors.AsType[*consume.UnavailableError](result); result != nil && !down && len(fresh) > 1 && len(outcomes) != len(fresh) {
		return errors.New(result.Error()) // Wrapped, the sink's Outcomes could be taken for those of our own batch.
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
	accepted := make([]Digest, 0, len(r.items))
	released := []Digest(nil)
	for _, it := range r.items {
		switch {
		case it.duplicate || !it.first:
		case it.outcome == nil:
			accepted = append(append(accepted, it.own), it.also...)
		default:
			released = append(released, it.own)
		}
	}
	if len(accepted)+len(released) == 0 {
		return
	}
	// The sink has these messages, so failing them now would only make a repeat certain.
	if err := r.store.Settle(context.WithoutCancel(ctx), r.held, accepted, released); err != nil && len(accepted) > 0 {
		r.log.Warn("delivered messages could not be marked in the dedupe store, so their repeats will get through",
			"keys", len(accepted), "error", err)
	}
}

// report fills in the round's outcomes. A duplicate after a failure comes again, as the message
// that it repeats may be the one that failed.
func (r *round) report(outcomes consume.Outcomes) (failed bool) {
	var duplicates uint64
	for i, it := range r.items {
		switch {
		case !it.duplicate:
			outcomes[i] = it.outcome
			failed = failed || it.outcome != nil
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
