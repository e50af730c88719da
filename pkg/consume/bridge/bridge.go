// Package bridge is the sink that forwards messages to another cluster or topic.
//
// A copy keeps its id, keys, tag, body and own properties, and records when its original was
// stored and where it has been. No message goes back to a topic that has it, so bridges may run in
// both directions, or in a ring. A topic that has lost its messages does get them back.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// maxPlaces ends a loop that trails cannot see, such as one through brokers whose addresses keep changing.
const maxPlaces = 16

// Sink forwards one consumer's messages.
type Sink struct {
	// source serves only to recognise the consumer's topics.
	source *routes
	target *routes
	writer *cluster.Producer
	topic  string
	group  string
	// filters are the consumer's, by topic.
	filters map[string]string
	order   config.Order
	key     message.Key
	log     *slog.Logger

	// turn deals out the messages that have no key.
	turn   atomic.Uint64
	chosen chosenQueues
	// logged has each of fateLines logged once.
	logged [len(fateLines)]sync.Once
}

// Attach makes a consumer forward to a topic on a cluster, or with topic "" to the topic of the
// same name. Unless the consumer says otherwise, it gets order: queue and large batches; naming a
// Key means order: key. Nothing is opened until the first message. log may be nil.
func Attach(consumer *consume.Consumer, target config.Cluster, topic string, log *slog.Logger) error {
	if err := checkTarget(consumer, target, topic); err != nil {
		return err
	}
	reader, err := cluster.NewReader(consumer.Cluster)
	if err != nil {
		return err
	}
	writer, err := cluster.NewProducer(target)
	if err != nil {
		return err
	}
	consumer.Order = consumer.BridgeOrder()
	consumer.Batch = cmp.Or(consumer.Batch, 1024)
	concurrency := 4 // Each batch is split among the target's queues, and its parts go side by side.
	if consumer.Order == config.OrderQueue {
		concurrency = 32 // Each queue has one request under way.
	}
	consumer.Concurrency = cmp.Or(consumer.Concurrency, concurrency)
	consumer.Timeout = consume.NoTimeout
	consumer.Sink = &Sink{
		source: newRoutes(reader), target: newRoutes(writer.Reader), writer: writer, topic: topic,
		filters: consumer.Topics, chosen: chosenQueues{slots: map[cluster.Queue]*slot{}},
		group: consumer.Group, order: consumer.Order, key: consumer.Key, log: cmp.Or(log, slog.New(slog.DiscardHandler)),
	}
	return nil
}

func checkTarget(consumer *consume.Consumer, target config.Cluster, topic string) error {
	sameCluster := target.Namespace == consumer.Cluster.Namespace &&
		slices.ContainsFunc(target.NameServers, func(address string) bool { return slices.Contains(consumer.Cluster.NameServers, address) })
	if _, read := consumer.Topics[topic]; sameCluster && (read || topic == "") {
		return config.Errorf("it forwards to a topic that the consumer itself reads; name another cluster or topic")
	}
	if topic == "" {
		return nil
	}
	return cmp.Or(config.RocketMQSink{Topic: topic}.Validate(), config.CheckTopicName(target.Namespace, topic))
}

// Close ends the connections.
func (s *Sink) Close() error {
	s.source.reader.Close()
	s.writer.Close()
	return nil
}

// parcel is the part of a batch that goes to one queue.
type parcel struct {
	target   *layout
	queue    cluster.Queue
	messages []cluster.Outgoing
	// indexes are the messages' places in the batch.
	indexes []int
}

// Deliver accepts the messages that the target has confirmed storing, and holds back those that it has already.
func (s *Sink) Deliver(ctx context.Context, batch []*message.Message) error {
	// Only a retry queue mixes topics. The next topic's messages come again.
	size := 1
	for size < len(batch) && batch[size].Topic == batch[0].Topic {
		size++
	}
	outcomes := make(consume.Outcomes, len(batch))
	leaveUntried(outcomes[size:])
	parcels, err := s.pack(ctx, batch[:size], outcomes)
	if err != nil {
		return outage(err)
	}
	cluster.Map(parcels, func(p *parcel) (none struct{}) {
		s.send(ctx, p, outcomes)
		return none
	})
	if cmp.Or(outcomes...) == nil {
		return nil
	}
	return outcomes
}

func leaveUntried(outcomes consume.Outcomes) {
	for i := range outcomes {
		outcomes[i] = consume.ErrNotTried
	}
}

// pack sorts messages of one topic by target queue, in order. Those that it leaves out get an outcome.
func (s *Sink) pack(ctx context.Context, batch []*message.Message, outcomes consume.Outcomes) (parcels []*parcel, err error) {
	source, target, err := s.ends(ctx, batch[0].Topic)
	if err != nil {
		return nil, err
	}
	if err := s.holdBack(ctx, target, batch, outcomes); err != nil {
		return nil, err
	}
	if !slices.Contains(outcomes, nil) {
		return nil, nil
	}
	choose, err := s.chooser(ctx, batch[0], source, target)
	if err != nil {
		return nil, err
	}
	room := len(batch)
	if s.order != config.OrderQueue {
		room = len(batch)/len(target.slots) + 8
	}
	byQueue := map[*slot]*parcel{}
	now := time.Now().UnixMilli()
	for i, m := range batch {
		if outcomes[i] != nil {
			continue
		}
		trail, places := source.place.TrailFrom(m)
		if places > maxPlaces {
			leaveUntried(outcomes[i:])
			outcomes[i] = fmt.Errorf("the message has crossed %d bridges, and seems to go in a circle", maxPlaces)
			break
		}
		outgoing := cluster.CopyOf(m,
			cluster.Property{Name: message.PropertyFirstStored, Value: strconv.FormatInt(firstStored(m), 10)},
			cluster.Property{Name: message.PropertyBridge, Value: s.group},
			cluster.Property{Name: message.PropertyTrail, Value: trail},
			cluster.Property{Name: message.PropertyCheck, Value: m.BridgeCheck()})
		outgoing.BornMillis = now // A request has room for one such time only.

		chosen := choose(m)
		p := byQueue[chosen]
		if p == nil {
			p = &parcel{target, chosen.queue, make([]cluster.Outgoing, 0, room), make([]int, 0, room)}
			byQueue[chosen], parcels = p, append(parcels, p)
		}
		p.messages, p.indexes = append(p.messages, outgoing), append(p.indexes, i)
	}
	return parcels, nil
}

// firstStored is the time to record. A retried or redriven copy is younger than its original.
func firstStored(m *message.Message) int64 {
	if m.Requeued {
		return min(m.FirstStoredAt().UnixMilli(), m.Original().StoredMillis)
	}
	return m.FirstStoredAt().UnixMilli()
}

// ends finds where the messages of a topic are, and where they go.
func (s *Sink) ends(ctx context.Context, topic string) (source, target *layout, err error) {
	if source, err = s.source.get(ctx, topic); err != nil {
		return nil, nil, err
	}
	name := cmp.Or(s.topic, topic)
	target, err = s.target.get(ctx, name)
	switch {
	case errors.Is(err, cluster.ErrNoTopic):
		err = s.blocked(name, "the topic does not exist. The bridge creates none; to create it: "+s.updateTopic(ctx, name, source))
	case err != nil:
		err = fmt.Errorf("cluster %s: %w", s.writer.Config().Name, err)
	case target.place.Same(source.place):
		err = s.blocked(name, "it is the very topic that the consumer reads; check both clusters' name servers")
	case len(target.open) == 0:
		err = s.blocked(name, "it has no writable queue with a live master. If its brokers are up, open it: "+
			s.updateTopic(ctx, name, source))
	}
	return source, target, err
}

// blocked is a target that is out of reach, for a reason that its route shows.
func (s *Sink) blocked(topic, reason string) error {
	name := s.writer.Config().Name
	return &cluster.Error{Cluster: name, Server: "cluster " + name, Call: "forward to " + topic, Err: errors.New(reason)}
}

// updateTopic is the command that gives the target as many queues per broker as the source has.
func (s *Sink) updateTopic(ctx context.Context, topic string, source *layout) string {
	brokerCluster, queues := "DefaultCluster", 1
	if view, err := s.writer.View(ctx); err == nil && len(view.Brokers) > 0 {
		brokerCluster = view.Brokers[0].Cluster
	}
	for _, part := range source.route.Parts {
		queues = max(queues, part.ReadQueues)
	}
	return fmt.Sprintf("mqadmin updateTopic -n %s -c %s -t %s -r %d -w %[4]d -p 6",
		s.writer.Config().NameServers[0], shellescape.Quote(brokerCluster), shellescape.Quote(s.writer.FullName(topic)), queues)
}

func (s *Sink) send(ctx context.Context, p *parcel, outcomes consume.Outcomes) {
	var confirmed int
	var err error
	if broker := p.target.route.Broker(p.queue.BrokerName); !p.target.takes(broker.Name) {
		forget := cluster.ForgetCommand(s.writer.Config(), broker.Name)
		err = s.blocked(p.queue.Topic, fmt.Sprintf("%s is down or closed, and its messages wait for it, to stay in order. "+
			"If it is gone for good: %s", broker.Name, forget))
	} else if confirmed, err = s.writer.Send(ctx, broker, p.queue, p.messages); err != nil {
		err = fmt.Errorf("cluster %s: %w", s.writer.Config().Name, err)
	} else {
		return
	}
	rest := consume.ErrNotTried
	if !errors.Is(err, cluster.ErrUnfit) {
		s.target.doubt(p.queue.Topic, errors.Is(err, cluster.ErrNoTopic))
		err = outage(err)
		rest = err
	}
	for _, index := range p.indexes[confirmed:] {
		outcomes[index], err = err, rest
	}
}

// outage pauses the consumer, and spends no retry. Of all failures, only an exception in the broker
// can be a message's doing.
func outage(err error) error {
	failure, ok := errors.AsType[*cluster.Error](err)
	return &consume.UnavailableError{Err: err, Blameless: !ok || !failure.Unexplained()}
}
