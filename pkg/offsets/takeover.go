package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// DefaultOverlap allows for clocks that differ, and for producers that wrote to both clusters.
const DefaultOverlap = 5 * time.Minute

// takeOver aims at where a group on another cluster has got to. Offsets mean nothing there, so each
// topic goes by time, and a bridged copy by the time of its original.
func (p *Plan) takeOver(ctx context.Context, request Request) error {
	p.Notes = append(p.Notes, request.Source.Notes...)
	handovers := map[string]*handover{}
	for _, topic := range p.Topics() {
		h := &handover{Plan: p, request: request, unseen: map[cluster.Queue]int64{}}
		if err := h.prepare(ctx, topic); err != nil {
			return err
		}
		handovers[topic] = h
	}
	if err := p.noteLeftBehind(ctx, *request.Source, request.Source.brokersWhere(anyBroker), request.Target.Group); err != nil {
		return err
	}
	if err := p.aimAtTimes(ctx, func(topic string) time.Time { return handovers[topic].start }); err != nil {
		return err
	}
	for _, topic := range p.Topics() {
		if err := handovers[topic].refine(ctx); err != nil {
			return err
		}
	}
	return nil
}

// requireWhole refuses to follow a group on a cluster of which any broker has no master.
func (s Site) requireWhole() error {
	err := s.requireMasters(anyBroker)
	if refusal, ok := errors.AsType[*change.Refusal](err); ok {
		refusal.Next = "Wait until it is back: the group may have messages there that it has not consumed."
	}
	return err
}

// handover is the taking over of one topic.
type handover struct {
	*Plan
	request     Request
	here, there *shore
	start       time.Time
	// unseen is the first message of a queue here that has not got to the other cluster, however old it is.
	unseen map[cluster.Queue]int64
}

func (h *handover) prepare(ctx context.Context, topic string) (err error) {
	source, name, overlap, zone := *h.request.Source, h.request.Target.Group, h.request.Overlap, cmp.Or(h.request.Zone, time.Local)
	if h.there, err = source.shore(ctx, topic); err != nil {
		return err
	}
	if len(h.there.queues) == 0 {
		return refuse("Check the topic.", "topic %s has no queues on %s", topic, source.Identity.Cluster)
	}
	if err := source.checkBeyond(ctx, h.there.route, name); err != nil {
		return err
	}
	if h.here, err = h.site.shore(ctx, topic); err != nil {
		return err
	}
	h.here.queues = slices.DeleteFunc(h.queues(), func(queue cluster.Queue) bool { return queue.Topic != topic })
	for _, queue := range h.here.queues {
		if h.beyond(queue) { // No bridge can have read it.
			h.unseen[queue] = h.now.backlog(queue).Next
		}
	}
	h.here.queues = slices.DeleteFunc(h.here.queues, h.beyond)
	// The bridges come first: what crosses after this look is then in the other group's backlog.
	setAside, err := h.lookAtBridges(ctx)
	if err != nil {
		return err
	}
	at, err := source.follow(ctx, name, h.there.queues)
	if err != nil {
		return err
	}
	h.notePastEnd(source.Identity.Cluster, name, at, h.there.queues)
	reached, err := h.there.reached(ctx, at)
	if err != nil {
		return err
	}
	if reached.IsZero() {
		h.start = time.UnixMilli(0)
		h.note("%s holds no message on %s, so it starts here at its oldest message.", topic, source.Identity.Cluster)
	} else {
		reached = earlier(setAside, reached)
		h.start = reached.Add(-overlap)
		h.note("On %s, %s has consumed %s up to %s. Less the overlap of %s, it starts here at %s.", source.Identity.Cluster, name, topic,
			reached.In(zone).Format(config.TimeLayout), overlap, h.start.In(zone).Format(config.TimeLayout))
	}
	return h.noteIfOnline(ctx, source, name, h.there.queues)
}

// lookAtBridges counts what has not crossed yet, in both directions. It returns the earliest time of
// a message that a bridge from here has set aside, if there is one.
func (h *handover) lookAtBridges(ctx context.Context) (setAside time.Time, err error) {
	here, there := h.here, h.there
	for _, way := range [][2]*shore{{here, there}, {there, here}} {
		var configured []string
		if h.request.Bridges != nil {
			configured = h.request.Bridges(way[0].Identity.Cluster, way[1].Identity.Cluster, here.topic)
		}
		if err := way[1].findFeeders(ctx, way[0], configured); err != nil {
			return setAside, err
		}
	}
	if here.copies || there.copies {
		h.note("Bridged messages of %s count by when they were first stored.", here.topic)
	}

	for _, bridge := range there.feeders {
		count, err := h.keepUnseen(ctx, bridge)
		if err != nil {
			return setAside, err
		}
		earliest, failed, err := here.setAside(ctx, bridge)
		if err != nil {
			return setAside, err
		}
		if failed > 0 {
			setAside = earlier(setAside, earliest)
		}
		note := fmt.Sprintf("Not yet bridged from here to %s by %s: %s of %s.", there.Identity.Cluster, bridge, words.Count(count+failed, "message"), here.topic)
		if count+failed > 0 {
			note += " The reset skips none of them."
		}
		h.note("%s", note)
	}
	for _, bridge := range here.feeders {
		_, count, err := there.unbridged(ctx, bridge, here)
		if err != nil {
			return setAside, err
		}
		h.note("Not yet bridged from %s to here by %s: %s of %s. %s gets whatever arrives from now on, so keep that bridge running.",
			there.Identity.Cluster, bridge, words.Count(count, "message"), here.topic, h.Group)
	}

	// With a bridge one way, what is produced at its far end stays there.
	switch {
	case len(here.feeders) > 0 && len(there.feeders) == 0 && here.originals:
		count, err := h.keepUnseen(ctx, h.Group)
		if count > 0 {
			h.note("%s has messages that were produced here, and no bridge to %s is known. None of them is skipped.", here.topic, there.Identity.Cluster)
		}
		return setAside, err
	case len(there.feeders) > 0 && len(here.feeders) == 0:
		_, count, err := there.unbridged(ctx, h.request.Target.Group, here)
		if count > 0 {
			h.note("Up to %s of %s that %s has not consumed were produced on %s, and no bridge to here is known. Without one, %s will never get them.",
				words.Count(count, "message"), here.topic, h.request.Target.Group, there.Identity.Cluster, h.Group)
		}
		return setAside, err
	}
	return setAside, nil
}

// keepUnseen keeps from being skipped what a group here has not read and the other cluster has not had.
func (h *handover) keepUnseen(ctx context.Context, name string) (int64, error) {
	spans, count, err := h.here.unbridged(ctx, name, h.there)
	for _, span := range spans {
		if first, known := h.unseen[span.Queue]; !known || span.From < first {
			h.unseen[span.Queue] = span.From
		}
	}
	return count, err
}

// refine moves targets that were found by store time: on, past copies that came late and whose
// originals were consumed, and back to what the other cluster has not had.
func (h *handover) refine(ctx context.Context) error {
	var moves []*Move
	var spans []cluster.Span
	for i := range h.Queues {
		move := &h.Queues[i]
		if move.Topic != h.here.topic {
			continue
		}
		span := cluster.Span{Broker: h.site.broker(move.Broker), Queue: move.queue(), From: move.To, Until: h.now.ranges[move.queue()].Max}
		if h.beyond(span.Queue) {
			span.Until = span.From // It cannot be pulled.
		}
		moves, spans = append(moves, move), append(spans, span)
	}
	if h.here.copies {
		var err error
		if spans, err = h.site.readUntil(ctx, spans, func(m *message.Message) bool { return !m.FirstStoredAt().Before(h.start) }); err != nil {
			return err
		}
	}
	for i, move := range moves {
		move.To = spans[i].From
		if first, unseen := h.unseen[move.queue()]; unseen {
			move.To = min(move.To, first)
		}
	}
	return nil
}

// reached is the earliest time of anything that a group has not consumed, where a queue that is
// caught up counts with its last message. It is zero if the queues hold nothing.
func (s *shore) reached(ctx context.Context, at position) (earliest time.Time, err error) {
	spans := s.spansAhead(at, s.queues)
	for i, span := range spans {
		spans[i].From = max(min(span.From, span.Until-1), at.ranges[span.Queue].Min)
	}
	_, err = s.readUntil(ctx, spans, func(m *message.Message) bool {
		earliest = earlier(earliest, m.FirstStoredAt())
		return !s.copies // The times of copies do not rise along a queue, so then all are read.
	})
	return earliest, err
}
