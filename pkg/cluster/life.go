package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

const (
	// lifeTrust is how long a queue that was seen unchanged is taken to be so, on the same connection.
	lifeTrust = time.Second
	// leastRecordSize is what a message without topic, properties and body takes in a commit log.
	leastRecordSize = 91
)

// Life tells whether a queue still holds what was read from it. It ends when the topic is made anew,
// the broker is emptied, or the newest messages are lost: offsets then mean other messages. No reply
// says so, as the queue may have grown past the reader's offset again. So Life remembers the newest
// message that it knows of, and looks for that message whenever a reply leaves room for doubt.
//
// It is safe for concurrent use, and may serve one stream after another.
type Life struct {
	reader *Reader
	queue  Queue

	mu sync.Mutex
	lifeState
}

type lifeState struct {
	// newest is the newest message known. Its Offset is -1 while there is none.
	newest wire.Head
	// passed is how far the queue has been read. Under a filter, that can be beyond newest.
	passed int64
	// expired is the queue's first offset, as last seen while no message was known.
	expired int64
	// conn and seen say where and when the queue was last seen unchanged. A failure clears conn.
	conn *wire.Conn
	seen time.Time
	// end is set once the life is over.
	end *Resumption
}

// Life begins with the first reply that a stream gets.
func (r *Reader) Life(queue Queue) *Life {
	return &Life{reader: r, queue: queue, lifeState: lifeState{newest: wire.Head{Offset: -1}}}
}

// Recall makes a life that has yet to see a message go on from an earlier process's, if the group
// is still at the offset at which that left it.
func (l *Life) Recall(bookmark Bookmark, offset int64) {
	if bookmark.describes(offset) {
		l.update(func(state *lifeState) { state.learnFirst(bookmark.head()) })
	}
}

// Bookmark is what Recall takes, for an offset that was committed in this life.
func (l *Life) Bookmark(committed int64) Bookmark {
	newest := l.state().newest
	if newest.Offset < 0 {
		return Bookmark{}
	}
	return Bookmark{Committed: committed, Newest: newest.Offset, StoredMillis: newest.StoredMillis}
}

// Ended says where to go on, once the life is over. Reading on from there takes a new Life.
func (l *Life) Ended() (Resumption, bool) {
	if end := l.state().end; end != nil {
		return *end, true
	}
	return Resumption{}, false
}

// Check finds out whether the life has ended, unless a stream has just seen that it has not. Call
// it before committing an offset.
func (l *Life) Check(ctx context.Context, broker Broker) error {
	state := l.state()
	if state.end != nil || state.newest.Offset < 0 || broker.Master == "" {
		return nil
	}
	conn, err := l.reader.pool.Conn(ctx, broker.Master)
	if err != nil {
		return l.reader.pullFailure(broker, pull{queue: l.queue}, nil, err)
	}
	if state.trusted(conn) {
		return nil
	}
	return l.verify(ctx, broker, conn, 0)
}

func (l *Life) state() lifeState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lifeState
}

func (l *Life) update(change func(state *lifeState)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.lifeState)
}

// doubt is for a failed pull: behind a proxy, a broker restarts without the connection closing.
func (l *Life) doubt() { l.update(func(state *lifeState) { state.conn = nil }) }

// note takes the last message of a batch, and the offset after the batch.
func (l *Life) note(last wire.Head, next int64) {
	l.update(func(state *lifeState) {
		state.passed = next
		state.know(last)
	})
}

func (s *lifeState) know(head wire.Head) {
	if head.Offset > s.newest.Offset {
		s.newest = head
	}
}

// learnFirst takes a message unless one is known already. The next reply is checked against it.
func (s *lifeState) learnFirst(head wire.Head) {
	if s.newest.Offset < 0 {
		s.newest = head
		s.conn = nil
	}
}

func (s lifeState) trusted(conn *wire.Conn) bool {
	return conn == s.conn && time.Since(s.seen) < lifeTrust
}

// includes reports whether a message must be of this life, given that the broker has not restarted.
// One of a later life is newer than all of this one, and its whole queue lies between it and them
// in the commit log.
func (s lifeState) includes(head wire.Head) bool {
	distance := head.CommitLogOffset - s.newest.CommitLogOffset
	return head.StoredMillis <= s.newest.StoredMillis || distance > 0 && distance < head.Offset*leastRecordSize
}

// judge takes the reply to a pull, before any of it is used. Most need no request.
func (l *Life) judge(ctx context.Context, p *pendingPull, reply pullReply) error {
	state, conn := l.state(), p.call.Conn
	first, hasMessages := wire.ReadHead(reply.records)
	known := state.newest.Offset >= 0
	switch {
	case state.end != nil:
		return nil
	case reply.moved && p.start > reply.held.Max:
		return l.judgeOverflow(ctx, p, reply.held)
	case !known && l.noteStart(reply.held):
		return nil
	case hasMessages && (!known || conn == state.conn && state.includes(first)):
		l.update(func(state *lifeState) { state.conn, state.seen = conn, p.call.Ended })
		return nil
	case hasMessages && reply.next >= reply.held.Max:
		return l.verify(ctx, p.broker, conn, 0) // The reply itself brings the newest message.
	case !hasMessages && (known && state.trusted(conn) || !known && reply.held.Max == reply.held.Min):
		return nil
	}
	return l.verify(ctx, p.broker, conn, reply.held.Max)
}

// noteStart is for a queue in which no message is known, as when all have expired. A queue's first
// offset goes back only when it is replaced, so then it ends the life and returns true.
func (l *Life) noteStart(held Range) (ended bool) {
	l.update(func(state *lifeState) {
		ended = held.Min < state.expired
		state.expired = held.Min
	})
	if ended {
		l.finish(Resumption{Next: held.Min, Replaced: true})
	}
	return ended
}

// Learn makes a life that has yet to see a message know the queue's newest one. Call it with the
// queue's end while no stream is pulling, as when the buffer is full.
func (l *Life) Learn(ctx context.Context, broker Broker, queueEnd int64) error {
	if l.state().newest.Offset >= 0 || queueEnd == 0 {
		return nil
	}
	last, err := l.reader.StoredAt(ctx, broker, l.queue, queueEnd-1)
	if err != nil {
		return err
	}
	if !l.noteStart(last.Held) && last.Found {
		l.update(func(state *lifeState) { state.learnFirst(last.head) })
	}
	return nil
}

// judgeOverflow ends the life, as a pull was beyond the queue's end.
func (l *Life) judgeOverflow(ctx context.Context, p *pendingPull, held Range) error {
	newest := l.state().newest
	if newest.Offset < 0 {
		resumption, err := l.reader.Resume(ctx, p.broker, l.queue, p.start, held)
		if err == nil {
			l.finish(resumption)
		}
		return err
	}
	l.doubt()
	err := l.verify(ctx, p.broker, p.call.Conn, 0)
	if err == nil {
		l.finish(Resumption{Next: min(newest.Offset+1, held.Max)})
	}
	return err
}

// finish keeps the first end that is found.
func (l *Life) finish(resumption Resumption) {
	l.update(func(state *lifeState) {
		if state.end == nil {
			state.end = &resumption
		}
	})
}

// verify asks the broker. If the queue's end is given, its last message becomes the newest known,
// so that a backlog needs no further request.
func (l *Life) verify(ctx context.Context, broker Broker, conn *wire.Conn, queueEnd int64) error {
	state, asked := l.state(), time.Now()
	var last Stored
	if queueEnd-1 > state.newest.Offset {
		// It is read first: if the older message is still there afterwards, both are of one life.
		var err error
		last, err = l.reader.StoredAt(ctx, broker, l.queue, queueEnd-1)
		if err != nil && !errors.Is(err, wire.ErrCorrupt) {
			return err
		}
	}
	if state.newest.Offset >= 0 {
		end, err := l.findEnd(ctx, broker, state, conn != state.conn)
		if err != nil && !errors.Is(err, wire.ErrCorrupt) { // A damaged record is the stream's to report.
			return err
		}
		if end != nil {
			l.finish(*end)
			return nil
		}
	}
	l.update(func(state *lifeState) {
		state.conn, state.seen = conn, asked
		if last.Found {
			state.know(last.head)
		}
	})
	return nil
}

// findEnd returns nil if the queue is unchanged. Only after a reconnection can it have lost its tail.
func (l *Life) findEnd(ctx context.Context, broker Broker, state lifeState, reconnected bool) (*Resumption, error) {
	newest, search := state.newest, resumeSearch{reader: l.reader, broker: broker, queue: l.queue}
	if !reconnected {
		// A new queue has nothing that old. This spares the transfer of a message, which may be large.
		offset, err := l.reader.SearchOffset(ctx, broker, l.queue, newest.StoredMillis)
		if err == nil && offset > 0 && offset <= newest.Offset || IsSilence(err) {
			return nil, err
		}
	}
	now, err := search.at(ctx, newest.Offset)
	if err != nil {
		return nil, err
	}
	deleted := newest.Offset < now.Held.Max && (!now.Found || now.Offset > newest.Offset) // It has expired, or was compacted.
	unchanged := deleted || now.Found && now.head.StoredMillis == newest.StoredMillis
	if unchanged && (!reconnected || state.passed <= newest.Offset+1) {
		return nil, nil
	}

	takeover, err := search.takeover(ctx, now.Held)
	if errors.Is(err, errNoBootTime) {
		takeover, err = now.Held.Max, nil
	}
	if err != nil {
		return nil, err
	}
	if unchanged {
		// What the filter passed over may have been lost, and its offsets used again.
		if takeover > newest.Offset && takeover < state.passed {
			return &Resumption{Next: takeover}, nil
		}
		return nil, nil
	}
	// The takeover holds where two masters' clocks differ, and the time where a master started twice.
	later, err := l.reader.OffsetAt(ctx, broker, l.queue, time.UnixMilli(newest.StoredMillis+1))
	if err != nil {
		return nil, err
	}
	next := max(min(takeover, later, newest.Offset), now.Held.Min)
	return &Resumption{Next: next, Replaced: next == now.Held.Min}, nil
}
