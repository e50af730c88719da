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
func (p *groupReset) takeOver(ctx context.Context, request Request) error {
	p.Notes = append(p.Notes, request.source.Notes...)
	takeovers := map[string]*topicTakeover{}
	for _, topic := range p.Topics() {
		t := &topicTakeover{
			groupReset: p, request: request, notBridgedThere: map[cluster.Queue]int64{}, notBridgedHere: map[cluster.Queue]int64{},
		}
		if err := t.findEnds(ctx, topic); err != nil {
			return err
		}
		if err := t.findStart(ctx); err != nil {
			return err
		}
		takeovers[topic] = t
	}
	if err := p.noteLeftBehind(ctx, *request.source, request.source.brokersWhere(anyBroker), request.Target.Group); err != nil {
		return err
	}
	if err := p.aimAtTimes(ctx, func(topic string) time.Time { return takeovers[topic].start }); err != nil {
		return err
	}
	for _, topic := range p.Topics() {
		if err := takeovers[topic].refine(ctx); err != nil {
			return err
		}
		if err := takeovers[topic].countOverlap(ctx); err != nil {
			return err
		}
	}
	p.noteOverlap(request.Target.Group, request.source.Identity.Cluster)
	return nil
}

// requireWhole refuses to follow a group on a cluster of which any broker has no master.
func (s knownCluster) requireWhole() error {
	err := s.requireMasters(anyBroker)
	if refusal, ok := errors.AsType[*change.Refusal](err); ok {
		refusal.Cause = nil // Selecting other brokers is no way on here.
		refusal.Next = "Wait until it is back: the group may have messages there that it has not consumed."
	}
	return err
}

// topicTakeover is the taking over of one topic.
type topicTakeover struct {
	*groupReset
	request Request
	// source is the topic on the followed group's cluster, and target the one on the plan's.
	source, target *bridgeEnd
	start          time.Time
	// followed is how far the followed group has come in the source's queues.
	followed map[cluster.Queue]progress
	// notBridgedThere has the first message of a target's queue that has not got to the source, however old it is.
	notBridgedThere map[cluster.Queue]int64
	// notBridgedHere has the first message of a source's queue that a bridge has yet to bring.
	notBridgedHere map[cluster.Queue]int64
}

// findEnds reads the topic's queues on both clusters.
func (t *topicTakeover) findEnds(ctx context.Context, topic string) (err error) {
	site := *t.request.source
	t.source, err = site.bridgeEnd(ctx, topic)
	if err != nil {
		return err
	}
	if len(t.source.queues) == 0 {
		return refuse("Check the topic.", "topic %s has no queues on %s", topic, site.Identity.Cluster)
	}
	if err := site.checkBeyond(ctx, t.source.route, t.request.Target.Group); err != nil {
		return err
	}
	t.target, err = t.site.bridgeEnd(ctx, topic)
	if err != nil {
		return err
	}
	t.target.queues = slices.DeleteFunc(t.queues(), func(queue cluster.Queue) bool { return queue.Topic != topic })
	for _, queue := range t.target.queues {
		if t.beyond(queue) { // No bridge can have read it.
			t.notBridgedThere[queue] = t.now.backlog(queue).Next
		}
	}
	t.target.queues = slices.DeleteFunc(t.target.queues, t.beyond)
	return nil
}

// findStart works out the time from which the topic is read here.
func (t *topicTakeover) findStart(ctx context.Context) error {
	source := t.source
	name := t.request.Target.Group
	// The bridges come first: what crosses after this look is then in the other group's backlog.
	setAside, err := t.lookAtBridges(ctx)
	if err != nil {
		return err
	}
	at, err := source.follow(ctx, name, source.queues)
	if err != nil {
		return err
	}
	t.notePastEnd(source.Identity.Cluster, name, at, source.queues)
	reached, err := source.reached(ctx, at)
	if err != nil {
		return err
	}
	if reached.IsZero() {
		t.start = time.UnixMilli(0)
		t.note("%s holds no message on %s, so it starts here at its oldest message.", source.topic, source.Identity.Cluster)
	} else {
		reached = earlier(setAside, reached)
		t.start = reached.Add(-t.request.Overlap)
		zone := cmp.Or(t.request.Zone, time.Local)
		t.note("On %s, %s has consumed %s up to %s. Less the overlap of %s, it starts here at %s.", source.Identity.Cluster, name, source.topic,
			reached.In(zone).Format(config.TimeLayout), t.request.Overlap, t.start.In(zone).Format(config.TimeLayout))
	}
	t.followed, err = t.followedProgress(ctx, source.knownCluster, name, at, source.queues)
	return err
}

// lookAtBridges counts what has not crossed yet, in both directions. It returns the earliest time of
// a message that a bridge from here has set aside, if there is one.
func (t *topicTakeover) lookAtBridges(ctx context.Context) (setAside time.Time, err error) {
	here, there := t.target, t.source
	for _, way := range [][2]*bridgeEnd{{here, there}, {there, here}} {
		var configured []string
		if t.request.Bridges != nil {
			configured = t.request.Bridges(way[0].Identity.Cluster, way[1].Identity.Cluster, here.topic)
		}
		if err := way[1].findIncoming(ctx, way[0], configured); err != nil {
			return setAside, err
		}
	}
	if here.hasCopies || there.hasCopies {
		t.note("Bridged messages of %s count by when they were first stored.", here.topic)
	}

	for _, bridge := range there.incoming {
		count, err := t.keepNotBridged(ctx, bridge)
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
		note := fmt.Sprintf("Not yet bridged from here to %s by %s: %s of %s.",
			there.Identity.Cluster, bridge, words.Count(count+failed, "message"), here.topic)
		if count+failed > 0 {
			note += " The reset skips none of them."
		}
		t.note("%s", note)
	}
	for _, bridge := range here.incoming {
		spans, count, err := there.unbridged(ctx, bridge, here)
		if err != nil {
			return setAside, err
		}
		keepFirst(t.notBridgedHere, spans)
		t.note("Not yet bridged from %s to here by %s: %s of %s. %s gets whatever arrives from now on, so keep that bridge running.",
			there.Identity.Cluster, bridge, words.Count(count, "message"), here.topic, t.Group)
	}

	// With a bridge one way, what is produced at its far end stays there.
	switch {
	case len(here.incoming) > 0 && len(there.incoming) == 0 && here.hasOriginals:
		count, err := t.keepNotBridged(ctx, t.Group)
		if count > 0 {
			t.note("%s has messages that were produced here, and no bridge to %s is known. None of them is skipped.",
				here.topic, there.Identity.Cluster)
		}
		return setAside, err
	case len(there.incoming) > 0 && len(here.incoming) == 0:
		_, count, err := there.unbridged(ctx, t.request.Target.Group, here)
		if count > 0 {
			t.note("Up to %s of %s that %s has not consumed were produced on %s, and no bridge to here is known. "+
				"Without one, %s will never get them.",
				words.Count(count, "message"), here.topic, t.request.Target.Group, there.Identity.Cluster, t.Group)
		}
		return setAside, err
	}
	return setAside, nil
}

// keepNotBridged keeps from being skipped what a group here has not read and the other cluster has not had.
func (t *topicTakeover) keepNotBridged(ctx context.Context, name string) (int64, error) {
	spans, count, err := t.target.unbridged(ctx, name, t.source)
	keepFirst(t.notBridgedThere, spans)
	return count, err
}

// keepFirst lowers each queue's offset to the start of its span.
func keepFirst(offsets map[cluster.Queue]int64, spans []cluster.Span) {
	for _, span := range spans {
		if first, known := offsets[span.Queue]; !known || span.From < first {
			offsets[span.Queue] = span.From
		}
	}
}

// refine moves targets that were found by store time: on, past copies that came late and whose
// originals were consumed, and back to what the other cluster has not had.
func (t *topicTakeover) refine(ctx context.Context) error {
	var moves []*Move
	var spans []cluster.Span
	for i := range t.Queues {
		move := &t.Queues[i]
		if move.Topic != t.target.topic {
			continue
		}
		span := cluster.Span{Broker: t.site.broker(move.Broker), Queue: move.queue(), From: move.To, Until: t.now.ranges[move.queue()].Max}
		if t.beyond(span.Queue) {
			span.Until = span.From // It cannot be pulled.
		}
		moves = append(moves, move)
		spans = append(spans, span)
	}
	if t.target.hasCopies {
		var err error
		spans, err = t.site.readUntil(ctx, spans, func(m *message.Message) bool { return !m.FirstStoredAt().Before(t.start) })
		if err != nil {
			return err
		}
	}
	for i, move := range moves {
		move.To = spans[i].From
		if first, known := t.notBridgedThere[move.queue()]; known {
			move.To = min(move.To, first)
		}
	}
	return nil
}

// reached is the earliest time of anything that a group has not consumed, where a queue that is
// caught up counts with its last message. It is zero if the queues hold nothing.
func (s *bridgeEnd) reached(ctx context.Context, at position) (earliest time.Time, err error) {
	spans := s.spansAhead(at, s.queues)
	for i, span := range spans {
		spans[i].From = max(min(span.From, span.Until-1), at.ranges[span.Queue].Min)
	}
	_, err = s.readUntil(ctx, spans, func(m *message.Message) bool {
		earliest = earlier(earliest, m.FirstStoredAt())
		return !s.hasCopies // The times of copies do not rise along a queue, so then all are read.
	})
	return earliest, err
}
