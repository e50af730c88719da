package offsets

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// Execution is what carrying out a plan needs.
type Execution struct {
	Writer  *cluster.Writer
	Journal change.Journal
	// Timeout bounds the watch over live members. Zero is long enough for the official clients.
	Timeout time.Duration
	// Watching, if set, is called at the start of that watch and whenever a queue is verified.
	Watching func(verified int, timeout time.Duration)
}

// Changes reports whether Execute has anything to write.
func (p *Plan) Changes() bool {
	return len(p.Create) > 0 || slices.ContainsFunc(p.Queues, p.changes)
}

// Recorded reports whether Execute makes or updates an entry in the journal.
func (p *Plan) Recorded() bool { return p.resumed || p.Changes() }

// changes goes by the members too, whose commits trail what they have consumed.
func (p *Plan) changes(move Move) bool {
	_, state, held := p.now.holder(move.queue())
	return !p.now.at(move.queue(), move.To) || held && state.Offset != move.To
}

// Execute records the old offsets, writes the new ones and verifies them. The caller holds the
// group's lock, and Check has passed. Without a result, nothing was written. With one, its Status
// tells the outcome, and an error says only that the journal lacks that outcome.
func (p *Plan) Execute(ctx context.Context, e Execution) (*Record, error) {
	if !p.Recorded() {
		// No entry is made, so that after a repeated command `undo last` still means the real one.
		for i := range p.Queues {
			p.Queues[i].Status = Verified
		}
		p.replicate(ctx, e.Writer, nil) // The command may be repeated because a replica was not reached.
		p.note("Every queue was at its target already, so nothing was moved or recorded.")
		return p.result(), nil
	}
	p.Status, p.Time = Started, time.Now()
	if _, err := os.Stat(e.Journal.Path(p.ID)); err == nil && !p.resumed {
		p.ID = change.NewID(p.Time) // The plan was applied before, and that entry stays.
	}
	for i := range p.Queues {
		p.Queues[i].Status, p.Queues[i].Reason = Unverified, "the reset was interrupted"
	}
	if err := e.Journal.Begin(p.ID, p.whole()); err != nil {
		return nil, err
	}

	// Each broker's queues are its own call's alone.
	cluster.Map(p.brokers, func(broker cluster.Broker) struct{} {
		p.resetBroker(ctx, e.Writer, broker)
		return struct{}{}
	})
	reached := p.watchMembers(ctx, e)
	p.replicate(ctx, e.Writer, reached)

	result := p.result()
	if err := e.Journal.Put(result.ID, result); err != nil {
		return result, fmt.Errorf("the journal has the old offsets, but not the outcome: %w", err)
	}
	return result, nil
}

// result is the whole record, with the status that its queues give it.
func (p *Plan) result() *Record {
	result := p.whole()
	result.Status = Verified
	if len(result.Unconfirmed()) > 0 {
		result.Status = Unverified
	}
	return result
}

// reasonWatching marks a queue that was written and is left to watchMembers.
const reasonWatching = "the watch was interrupted before its member had moved"

func (p *Plan) resetBroker(ctx context.Context, writer *cluster.Writer, broker cluster.Broker) {
	var direct, held []*Move
	for i := range p.Queues {
		switch move := &p.Queues[i]; {
		case move.Broker != broker.Name:
		case p.held(move.queue()):
			held = append(held, move)
		default:
			direct = append(direct, move)
		}
	}
	if settings, create := p.Create[broker.Name]; create {
		if err := writer.CreateGroup(ctx, broker, p.Group, settings); err != nil {
			mark(slices.Concat(direct, held), Failed, err.Error())
			return
		}
	}
	if p.now.serverSide[broker.Name] {
		_ = p.write(ctx, writer, broker, held) // Each queue has its own outcome.
	} else {
		p.notify(ctx, writer, broker, held)
	}
	if len(direct) > 0 {
		p.readBack(ctx, broker, direct, p.write(ctx, writer, broker, direct))
	}
}

func mark(moves []*Move, status Status, reason string) {
	for _, move := range moves {
		move.Status, move.Reason = status, reason
	}
}

// outcome is Failed for a broker's no, and Unverified where the write may have arrived.
func outcome(err error) Status {
	if cluster.IsErrorReply(err) {
		return Failed
	}
	return Unverified
}

// write sets queues one by one, and stops at the first error. A broker's own reset is used even
// offline, since it also reaches consumers behind a proxy, and replaces a reset that is pending.
func (p *Plan) write(ctx context.Context, writer *cluster.Writer, broker cluster.Broker, moves []*Move) error {
	set := writer.Commit
	if p.now.serverSide[broker.Name] {
		set = writer.ResetQueue
	}
	mark(moves, Failed, "it was not written, as another write to this broker had failed")
	_, err := cluster.Each(moves, func(move *Move) (_ struct{}, err error) {
		if p.changes(*move) {
			err = set(ctx, broker, p.Group, move.queue(), move.To)
		}
		if move.Status, move.Reason = Unverified, reasonWatching; err != nil {
			move.Status, move.Reason = outcome(err), err.Error()
		}
		return struct{}{}, err
	})
	return err
}

// readBack judges the queues that no listed member holds.
func (p *Plan) readBack(ctx context.Context, broker cluster.Broker, moves []*Move, writeErr error) {
	queues := make([]cluster.Queue, len(moves))
	for i, move := range moves {
		queues[i] = move.queue()
	}
	reader, serverSide := p.site.Reader, p.now.serverSide[broker.Name]
	var stored position
	var presence cluster.Presence
	err := p.outwaitProxies(ctx, broker, queues[0], writeErr == nil && !serverSide)
	if err == nil {
		stored.offsets, err = reader.StoredOffsets(ctx, broker, p.Group, queues)
	}
	if err == nil {
		presence, err = reader.Presence(ctx, broker, p.Group)
	}
	// A member that read its offset just before the write will commit over it.
	joined := len(p.Members) == 0 && len(presence.Connections) > 0
	popping := serverSide && slices.ContainsFunc(p.now.online.Members, p.pops)
	for _, move := range moves {
		written := move.Reason == reasonWatching
		switch {
		case err != nil:
			if written {
				move.Reason = "it was written, but not read back: " + err.Error()
			}
		case joined && written:
			move.Reason = "member " + presence.Connections[0].ClientID + " joined during the reset, and may have read the old offset"
		// POP members go by the broker's offset alone, and may have moved on from it already.
		case stored.at(move.queue(), move.To), written && popping && stored.offsets[move.queue()] > move.To:
			move.Status, move.Reason = Verified, ""
		case written:
			move.Reason = fmt.Sprintf("it was written, but reads back as %s: a consumer that the broker does not list, as behind a proxy, is committing", Offset(stored.offset(move.queue())))
		default:
			move.Status = Failed
		}
	}
}

// outwaitProxies gives consumers that the broker does not list the time to commit over a plain write.
func (p *Plan) outwaitProxies(ctx context.Context, broker cluster.Broker, queue cluster.Queue, plainWrite bool) error {
	if !plainWrite {
		return nil
	}
	possible, err := p.site.Reader.ServesProxies(ctx, broker, queue)
	if !possible {
		return err
	}
	return cluster.Sleep(ctx, commitCycle)
}
