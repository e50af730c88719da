package cluster

import (
	"context"

	"github.com/mqdual/mqdual/pkg/config"
)

// These are the only writes that need no plan: a member's own offsets, and the copies that a bridge
// sends. A member's rejected messages are in sendback.go.

// Commit is Writer.Commit for the member's own group.
func (m *Member) Commit(ctx context.Context, broker Broker, queue Queue, offset int64) error {
	return m.writer.Commit(ctx, broker, m.Group, queue, offset)
}

// Replicate is Writer.Replicate for the member's own group.
func (m *Member) Replicate(ctx context.Context, broker Broker, offsets map[Queue]int64) error {
	return m.writer.Replicate(ctx, broker, m.Group, offsets)
}

// PassOnReset gives the broker back a reset that it announced to this member, for the queue's next owner.
func (m *Member) PassOnReset(ctx context.Context, broker Broker, queue Queue, offset int64) error {
	return m.writer.ResetQueue(ctx, broker, m.Group, queue, offset)
}

// RewindMembers makes a broker send the group's live members to the beginning of a topic's queues.
func (m *Member) RewindMembers(ctx context.Context, broker Broker, topic string) error {
	_, err := m.writer.NotifyReset(ctx, broker, m.Group, topic, 0)
	return err
}

// Producer is a Reader that can also send messages.
type Producer struct {
	*Reader
	writer *Writer
}

// NewProducer opens no socket until the first call.
func NewProducer(cluster config.Cluster) (*Producer, error) {
	writer, err := NewWriter(cluster)
	if err != nil {
		return nil, err
	}
	return &Producer{Reader: writer.Reader, writer: writer}, nil
}

// Send is Writer.Send.
func (p *Producer) Send(ctx context.Context, broker Broker, queue Queue, messages []Outgoing) (confirmed int, err error) {
	return p.writer.Send(ctx, broker, queue, messages)
}
