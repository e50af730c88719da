package peek

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

func sizeOf(m *message.Message) int { return int(unsafe.Sizeof(*m)) + len(m.Properties) + len(m.Body) }

// keepable copies a message out of its reply, to wait for its turn. A body over maxBody is left
// nil, and withBody reads it again.
func keepable(m *message.Message, maxBody int) *message.Message {
	if len(m.Body) <= maxBody {
		return m.Clone()
	}
	head := *m
	head.Body = nil
	kept := head.Clone()
	kept.Body = nil
	return kept
}

// withBody completes a keepable message. It returns nil, and reports a problem, if it cannot.
func (r *reading) withBody(ctx context.Context, m *message.Message) *message.Message {
	if m.Body != nil {
		return m
	}
	queue := cluster.Queue{Topic: r.Topic, BrokerName: m.Broker, QueueId: m.Queue}
	place := cluster.Span{Broker: r.brokers[m.Broker], Queue: queue, From: m.Offset, Until: m.Offset + 1}
	found, err := r.reader.Sift(ctx, []cluster.Span{place}, time.Time{}, time.Time{}, func(again *message.Message) bool {
		return again.StoredMillis == m.StoredMillis
	})
	if len(found) > 0 {
		return found[0]
	}
	r.lost = true
	r.problems(errors.Join(fmt.Errorf("%s: the message at offset %d could not be read whole", cluster.QueueName(queue), m.Offset), err))
	return nil
}
