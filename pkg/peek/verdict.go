package peek

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// State is where a group stands with one message.
type State string

// The states. The first three mean that the group's committed offset is past the message.
const (
	// Passed says no more than that: a rejected message is passed too, while it waits for its retry.
	Passed State = "passed"
	// FilteredOut is a message that the group's live members do not subscribe to.
	FilteredOut State = "filtered-out"
	// DeadLettered is a message that has a copy among the group's dead letters.
	DeadLettered State = "dead-lettered"
	Pending      State = "pending"
	// NoOffset is a queue in which the group has never committed.
	NoOffset State = "no-offset"
	// Broadcast is a group whose offsets only its members know.
	Broadcast State = "broadcast"
	Unknown   State = "unknown"
)

// Verdict says whether a group has passed a message.
type Verdict struct {
	Group string `json:"name"`
	State State  `json:"state"`
	// Passed is nil where nobody but the members knows, or the broker could not be asked.
	Passed *bool `json:"passed"`
	// Committed is the group's offset in the message's queue, if it has one.
	Committed *int64 `json:"committed"`
}

// judge gives verdicts, and asks each broker only once for them.
type judge struct {
	reader       *cluster.Reader
	group, topic string
	// findDeadLetters costs a request per passed message.
	findDeadLetters bool
	views           map[string]*view
}

// view is what one broker knows of the group.
type view struct {
	offsets     map[cluster.Queue]int64
	presence    cluster.Presence
	deadLetters []cluster.Span
	err         error
}

func newJudge(reader *cluster.Reader, group, topic string, findDeadLetters bool) *judge {
	return &judge{reader: reader, group: group, topic: topic, findDeadLetters: findDeadLetters, views: map[string]*view{}}
}

// forget makes the next verdicts ask afresh.
func (j *judge) forget() { clear(j.views) }

// verdict returns a verdict also with an error, which then says what it may lack.
func (j *judge) verdict(ctx context.Context, m *message.Message) (*Verdict, error) {
	v := j.views[m.Broker]
	if v == nil {
		v = &view{}
		v.err = j.look(ctx, m.Broker, v)
		j.views[m.Broker] = v
	}
	verdict := &Verdict{Group: j.group}
	committed, hasOffset := v.offsets[cluster.Queue{Topic: j.topic, BrokerName: m.Broker, QueueId: m.Queue}]
	switch {
	case v.err != nil:
		verdict.State = Unknown
		return verdict, v.err
	case v.presence.Broadcast:
		verdict.State = Broadcast
		return verdict, nil
	case !hasOffset:
		verdict.State = NoOffset
		verdict.Passed = new(false)
		return verdict, nil
	}
	verdict.Committed = &committed
	verdict.Passed = new(committed > m.Offset)
	if !*verdict.Passed {
		verdict.State = Pending
		return verdict, nil
	}
	dead, err := j.reader.Lookup(ctx, cluster.Search{Spans: v.deadLetters, Term: m.ID(), Enough: 1, Match: func(copied *message.Message) bool {
		return copied.Topic == m.Topic && copied.ID() == m.ID() && bytes.Equal(copied.Body, m.Body)
	}})
	subscription, subscribed := v.presence.Subscriptions[j.topic]
	switch {
	case len(dead.Messages) > 0:
		verdict.State = DeadLettered
	case subscribed && !subscription.AcceptsTag(m):
		verdict.State = FilteredOut
	default:
		verdict.State = Passed
	}
	return verdict, err
}

func (j *judge) look(ctx context.Context, brokerName string, v *view) error {
	route, err := j.routeOn(ctx, j.topic, brokerName)
	if err != nil {
		return err
	}
	broker := route.Broker(brokerName)
	v.offsets, err = j.reader.StoredOffsets(ctx, broker, j.group, route.Queues())
	if err != nil {
		return err
	}
	// The rest only refines the answer, so an account need not have the rights for it.
	v.presence, err = j.reader.Presence(ctx, broker, j.group)
	if err != nil && !cluster.IsWithheld(err) {
		return err
	}
	if !j.findDeadLetters {
		return nil
	}
	route, err = j.routeOn(ctx, cluster.DeadLetterPrefix+j.group, brokerName)
	if err != nil {
		return err
	}
	// Brokers before 4.9.2 let nobody read them.
	route.Parts = slices.DeleteFunc(route.Parts, func(part cluster.RoutePart) bool { return !part.Readable() })
	v.deadLetters, err = j.reader.Spans(ctx, route)
	if errors.Is(err, cluster.ErrDenied) {
		return nil
	}
	return err
}

// routeOn is one broker's part of a topic, if it has one. What happens to the others does not matter.
func (j *judge) routeOn(ctx context.Context, topic, brokerName string) (cluster.Route, error) {
	route, err := j.reader.Route(ctx, topic)
	if !cluster.Usable(err) && !cluster.LacksTopic(err) {
		return route, err
	}
	route.Parts = slices.DeleteFunc(route.Parts, func(part cluster.RoutePart) bool { return part.Broker.Name != brokerName })
	return route, nil
}
