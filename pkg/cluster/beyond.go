package cluster

import "context"

// No request lists the queues that a shrunk topic has left behind, so they are asked for by id. The
// search ends after this many ids in a row that have never held a message.
const (
	emptyRun = 16
	// longEmptyRun is for commands that read one topic, and can afford more requests.
	longEmptyRun = 64
)

// EndsBeyond returns the ends of a topic's queues from an id on, usually readQueueNums, that have
// ever held a message. Consumers cannot pull from those. It needs no more rights than consuming does.
func (r *Reader) EndsBeyond(ctx context.Context, broker Broker, topic string, from int) (map[Queue]int64, error) {
	return r.endsBeyond(ctx, broker, topic, from, from+emptyRun)
}

// endsBeyond asks for all ids below until, and for more as long as it finds messages.
func (r *Reader) endsBeyond(ctx context.Context, broker Broker, topic string, from, until int) (map[Queue]int64, error) {
	found := map[Queue]int64{}
	for from < until {
		queues := make([]Queue, until-from)
		for i := range queues {
			queues[i] = Queue{Topic: topic, BrokerName: broker.Name, QueueId: from + i}
		}
		ends, err := Each(queues, func(queue Queue) (int64, error) { return r.MaxOffset(ctx, broker, queue) })
		if err != nil {
			return found, err
		}
		from = until
		for i, queue := range queues {
			if ends[i] > 0 {
				found[queue], until = ends[i], max(until, queue.QueueId+1+emptyRun)
			}
		}
	}
	return found, nil
}
