package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// QueueOffset is a group's offset in a queue, and what the queue held after the offset was read.
type QueueOffset struct {
	Queue  Queue
	Offset int64
	Held   Range
}

// PastEnd reports whether the queue ends before the offset.
func (p QueueOffset) PastEnd() bool { return p.Offset > p.Held.Max }

// finding is what one queue shows by itself.
type finding struct {
	QueueOffset
	// resumption is nil where there is no sign of a loss.
	resumption *Resumption
	// certain is set where a bookmark has settled it.
	certain bool
}

// Resumptions says where a group really goes on in those queues of one broker that no longer hold
// what it had read. It sends nothing unless an offset is past its queue's end, or the group has left
// a bookmark on this machine.
//
// An *Incomplete lists the topics whose messages the broker refused to show. Nothing then proves that
// the group has read any of such a topic, so all of it counts as new if an offset is past the end.
func (r *Reader) Resumptions(ctx context.Context, broker Broker, group string, positions []QueueOffset) (map[Queue]Resumption, error) {
	byTopic := map[string][]QueueOffset{}
	for _, p := range positions {
		byTopic[p.Queue.Topic] = append(byTopic[p.Queue.Topic], p)
	}
	resumptions := map[Queue]Resumption{}
	var refusals []error
	for _, positions := range byTopic {
		found, err := r.topicResumptions(ctx, broker, group, positions)
		if err != nil && !IsRefused(err) {
			return nil, err
		}
		maps.Copy(resumptions, found)
		refusals = append(refusals, err)
		if err != nil && slices.ContainsFunc(positions, QueueOffset.PastEnd) {
			for _, p := range positions {
				resumptions[p.Queue] = Resumption{Next: p.Held.Min, Replaced: true}
			}
		}
	}
	return resumptions, JoinFailures(refusals...)
}

// topicResumptions judges a topic's queues together, since they lose their messages together. An
// offset past the end of one casts doubt on the others, which may have grown past theirs again.
func (r *Reader) topicResumptions(ctx context.Context, broker Broker, group string, positions []QueueOffset) (map[Queue]Resumption, error) {
	pastEnd := slices.ContainsFunc(positions, QueueOffset.PastEnd)
	if !pastEnd && !r.hasHistory(group, positions[0].Queue.Topic) {
		return nil, nil
	}
	findings, err := Each(positions, func(p QueueOffset) (finding, error) { return r.examine(ctx, broker, group, p) })
	if err != nil {
		return nil, err
	}
	signs := signsIn(findings)
	found, err := Each(findings, func(f finding) (*Resumption, error) {
		if !pastEnd || f.resumption != nil || f.certain || f.Offset <= f.Held.Min {
			return f.resumption, nil
		}
		return resumeSearch{reader: r, broker: broker, queue: f.Queue}.besideALoss(ctx, f.QueueOffset, signs)
	})
	if err != nil {
		return nil, err
	}
	resumptions := map[Queue]Resumption{}
	for i, p := range positions {
		if found[i] != nil && found[i].Next < p.Offset {
			resumptions[p.Queue] = *found[i]
		}
	}
	return resumptions, nil
}

// examine takes the earlier of what the queue's end and the bookmark say.
func (r *Reader) examine(ctx context.Context, broker Broker, group string, p QueueOffset) (finding, error) {
	f := finding{QueueOffset: p}
	if p.PastEnd() {
		resumption, err := r.Resume(ctx, broker, p.Queue, p.Offset, p.Held)
		f.resumption = &resumption
		if err != nil || resumption.Replaced {
			return f, err
		}
	}
	bookmark := r.Bookmark(group, p.Queue)
	if bookmark == (Bookmark{}) || !p.PastEnd() && !bookmark.describes(p.Offset) {
		return f, nil
	}
	end, err := r.LossDetector(p.Queue).findLoss(ctx, broker, detectorState{newest: bookmark.head()}, true)
	if IsWithheld(err) || errors.Is(err, wire.ErrCorrupt) {
		return f, nil
	}
	if end != nil && (f.resumption == nil || end.Next < f.resumption.Next) {
		f.resumption = end
	}
	f.certain = bookmark.Newest >= p.Offset-1 // Under a filter, it may be further back.
	return f, err
}

// lossSigns is what the queues that end before their offsets say of their topic.
type lossSigns struct {
	// perhapsReplaced is set if one counts as new, and replaced if a crash cannot explain it.
	perhapsReplaced, replaced bool
}

func signsIn(findings []finding) (signs lossSigns) {
	for _, f := range findings {
		if f.PastEnd() && f.resumption.Replaced {
			signs.perhapsReplaced = true
			// A short queue counts as new even where a crash explains it.
			perhapsCrashed := f.Offset <= shortQueue || f.Held.Max-f.Held.Min <= shortQueue && withinACrash(f.Offset, f.Held.Max)
			signs.replaced = signs.replaced || !perhapsCrashed
		}
	}
	return signs
}

// besideALoss judges a queue that reaches its offset, while another of the topic does not. It
// returns nil if the master already had all that is before the offset when it started or took over.
func (s resumeSearch) besideALoss(ctx context.Context, p QueueOffset, signs lossSigns) (*Resumption, error) {
	replaced := &Resumption{Next: p.Held.Min, Replaced: true}
	if signs.replaced || signs.perhapsReplaced && p.Offset-p.Held.Min <= shortQueue {
		return replaced, nil
	}
	if signs.perhapsReplaced {
		remade, err := s.topicWasRemade(ctx, p.Held)
		if err != nil || remade {
			return replaced, err
		}
	}
	takeover, err := s.takeover(ctx, p.Held)
	if errors.Is(err, errNoBootTime) {
		return replaced, nil
	}
	if err != nil || takeover >= p.Offset {
		return nil, err
	}
	resumption, err := s.resumeFrom(ctx, takeover, p.Offset, p.Held)
	return &resumption, err
}

// OffsetsAndEnds reads a group's offsets in some queues of one broker. It needs no more rights than
// consuming does, and so leaves Held.Min at 0 unless an offset is past its queue's end.
func (m *Member) OffsetsAndEnds(ctx context.Context, broker Broker, queues []Queue) ([]QueueOffset, error) {
	positions, err := Each(queues, func(queue Queue) (p QueueOffset, err error) {
		p.Queue = queue
		p.Offset, err = m.ResumeOffset(ctx, broker, m.Group, queue)
		if err == nil && p.Offset > 0 {
			p.Held.Max, err = m.MaxOffset(ctx, broker, queue)
		}
		return p, err
	})
	if err != nil || !slices.ContainsFunc(positions, QueueOffset.PastEnd) {
		return positions, err
	}
	return Each(positions, func(p QueueOffset) (QueueOffset, error) {
		stored, err := m.StoredAt(ctx, broker, p.Queue, p.Held.Max)
		p.Held.Min = min(stored.Held.Min, p.Held.Max)
		return p, err
	})
}
