package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/internal/wire"
)

const (
	// failoverDelay is how long a name server may be silent before the next is asked as well.
	failoverDelay = 100 * time.Millisecond
	// secondOpinionWait is how long "no such topic" waits for another name server to know better,
	// as it will when the first has only just started.
	secondOpinionWait = 300 * time.Millisecond
)

// Broker is a master and its slaves.
type Broker struct {
	Name string
	// Cluster is RocketMQ's own cluster name, which is usually DefaultCluster.
	Cluster string
	// Master is an address, or "" while the master is down.
	Master string
	Slaves []string
}

func (b Broker) label() string {
	if b.Master == "" {
		return "broker " + b.Name
	}
	return "broker " + b.Name + " (" + b.Master + ")"
}

type brokerData struct {
	Cluster     string           `json:"cluster"`
	BrokerName  string           `json:"brokerName"`
	BrokerAddrs map[int64]string `json:"brokerAddrs"`
}

func (d brokerData) broker() Broker {
	broker := Broker{Name: d.BrokerName, Cluster: d.Cluster, Master: d.BrokerAddrs[0]}
	for _, id := range slices.Sorted(maps.Keys(d.BrokerAddrs)) {
		if id != 0 {
			broker.Slaves = append(broker.Slaves, d.BrokerAddrs[id])
		}
	}
	return broker
}

// TopicConfig is a topic's queues on one broker.
type TopicConfig struct {
	ReadQueues  int `json:"readQueueNums"`
	WriteQueues int `json:"writeQueueNums"`
	Perm        int `json:"perm"`
}

// Readable reports whether consumers may pull from it.
func (t TopicConfig) Readable() bool { return t.Perm&4 != 0 }

// Writable reports whether producers should send to it.
func (t TopicConfig) Writable() bool { return t.Perm&2 != 0 }

// Route says where a topic lives.
type Route struct {
	Topic string
	// Parts are sorted by broker name.
	Parts []RoutePart
}

// RoutePart is one broker's part of a topic.
type RoutePart struct {
	Broker Broker
	TopicConfig
}

// Queues are the queues that a group divides among its members, sorted. Like Java's list, it
// includes those of a broker whose master is down.
func (r Route) Queues() []Queue {
	var queues []Queue
	for _, part := range r.Parts {
		queues = append(queues, part.Queues(r.Topic)...)
	}
	return queues
}

// Queues are this broker's share of Route.Queues.
func (p RoutePart) Queues(topic string) []Queue {
	var queues []Queue
	for id := 0; id < p.ReadQueues && p.Readable(); id++ {
		queues = append(queues, Queue{Topic: topic, BrokerName: p.Broker.Name, QueueId: id})
	}
	return queues
}

// Broker finds a broker by name. One that is not in the route has no master.
func (r Route) Broker(name string) Broker {
	for _, part := range r.Parts {
		if part.Broker.Name == name {
			return part.Broker
		}
	}
	return Broker{Name: name}
}

// Route fails with ErrNoTopic for a topic that no name server knows.
func (r *Reader) Route(ctx context.Context, topic string) (Route, error) {
	body, err := askCluster[struct {
		BrokerDatas []brokerData `json:"brokerDatas"`
		QueueDatas  []struct {
			BrokerName string `json:"brokerName"`
			TopicConfig
		} `json:"queueDatas"`
	}](ctx, r, request{
		code: wire.Route, fields: wire.Fields{wire.Text("topic", r.names.wrap(topic))}, action: "find topic", subject: topic,
	})
	route := Route{Topic: topic}
	for _, queues := range body.QueueDatas {
		part := RoutePart{Broker: Broker{Name: queues.BrokerName}, TopicConfig: queues.TopicConfig}
		if i := slices.IndexFunc(body.BrokerDatas, func(d brokerData) bool { return d.BrokerName == queues.BrokerName }); i >= 0 {
			part.Broker = body.BrokerDatas[i].broker()
		}
		route.Parts = append(route.Parts, part)
	}
	slices.SortFunc(route.Parts, func(a, b RoutePart) int { return cmp.Compare(a.Broker.Name, b.Broker.Name) })
	return route, err
}

type brokerTable struct {
	Table map[string]brokerData `json:"brokerAddrTable"`
}

func brokerTableRequest() request { return request{code: wire.ClusterInfo, action: "list the brokers"} }

func (t brokerTable) brokers() (brokers []Broker) {
	for _, name := range slices.Sorted(maps.Keys(t.Table)) {
		brokers = append(brokers, t.Table[name].broker())
	}
	return brokers
}

// Brokers lists the registered brokers by name, as the first name server to answer knows them.
func (r *Reader) Brokers(ctx context.Context) ([]Broker, error) {
	table, err := askCluster[brokerTable](ctx, r, brokerTableRequest())
	return table.brokers(), err
}

// BrokersAt is Brokers as one of the cluster's name servers knows them.
func (r *Reader) BrokersAt(ctx context.Context, nameServer string) ([]Broker, error) {
	table, err := askNameServers[brokerTable](ctx, r, []string{nameServer}, brokerTableRequest())
	return table.brokers(), err
}

// TopicNames lists the topics that the name servers know, sorted.
func (r *Reader) TopicNames(ctx context.Context) ([]string, error) {
	body, err := askCluster[struct {
		Topics []string `json:"topicList"`
	}](ctx, r, request{code: wire.TopicList, action: "list the topics"})
	var topics []string
	for _, name := range body.Topics {
		if topic, inside := r.names.unwrap(name); inside {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics, err
}

func nameServerLabel(addresses []string) string { return "name server " + strings.Join(addresses, ";") }

// askNameServers returns the first good answer. It stays with the server that gave it, so that
// servers that briefly disagree do not make routes flap.
func askNameServers[T any](ctx context.Context, r *Reader, addresses []string, q request) (body T, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		index int
		reply *wire.Frame
		err   error
	}
	// A name server ignores the remark. A web server at that address answers at a line's end, and
	// would otherwise stay silent until the timeout.
	frame := q.frame()
	frame.Remark = "\r\n\r\n"
	answers := make(chan answer, len(addresses))
	first, asked := int(r.preferred.Load()), 0
	askNext := func() {
		if asked == len(addresses) {
			return
		}
		index := (first + asked) % len(addresses)
		asked++
		go func() {
			reply, err := r.pool.Call(ctx, addresses[index], frame)
			answers <- answer{index, reply, err}
		}()
	}

	var failure *Error
	var giveUp <-chan time.Time
	askNext()
	for answered := 0; answered < len(addresses); {
		select {
		case <-giveUp:
			return body, failure
		case <-time.After(failoverDelay):
		case a := <-answers:
			answered++
			if a.err == nil && a.reply.Code == wire.OK {
				if a.err = wire.Unmarshal(a.reply.Body, &body); a.err == nil {
					if len(addresses) > 1 {
						r.preferred.Store(int32(a.index))
					}
					return body, nil
				}
				a.reply = nil
			}
			if giveUp == nil {
				failure = r.failure(nameServerLabel(addresses), q, a.reply, a.err)
				if errors.Is(failure, ErrNoTopic) {
					giveUp = time.After(secondOpinionWait)
				}
			}
		}
		askNext()
	}
	return body, failure
}
