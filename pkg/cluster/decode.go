package cluster

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/mqdual/mqdual/internal/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

// maxBatchBytes ends a batch early, so that a small reply of compressed bodies cannot become a
// large batch.
const maxBatchBytes = 1 << 20

// CorruptError is a stored message that cannot be passed on.
type CorruptError struct {
	Queue  Queue
	Offset int64
	// AsSent is set, without a body, when the record is intact and its producer is at fault.
	// Otherwise the record was damaged on disk or on the way.
	AsSent *message.Message
	Err    error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s offset %d: %v", QueueName(e.Queue), e.Offset, e.Err)
}

func (e *CorruptError) Unwrap() error { return e.Err }

// arrivedReply is what is left to decode of a reply.
type arrivedReply struct {
	records []byte
	// least is the lowest offset that the next record can have, and next is above the last one's.
	least, next int64
	// expected is the room that was taken for it, and decoded what it has needed so far.
	expected, decoded Load
}

// overtakes reports whether a record's offset reaches that of what follows it.
func (r *arrivedReply) overtakes(offset int64, rest []byte) bool {
	following, found := wire.FirstOffset(rest)
	return offset >= r.next || found && offset >= following && following > r.least
}

// decode turns arrived records into a batch. The messages point into the reply.
func (s *Stream) decode() (Batch, error) {
	reply := &s.arrived
	room := make([]message.Message, s.expectedRecords())
	batch := Batch{stream: s, End: s.end}
	kept := 0
	for len(reply.records) > 0 && kept < len(room) && batch.load.Bytes < maxBatchBytes {
		m := &room[kept]
		rest, err := wire.ReadRecord(reply.records, m)
		damaged := err != nil && !errors.Is(err, wire.ErrUndecodable)
		// No checksum covers the offset. Only a packed batch may begin before the pull does.
		early := m.Offset < reply.least && !errors.Is(err, wire.ErrUndecodable)
		late := m.Offset > reply.least && reply.overtakes(m.Offset, rest)
		if !damaged && (early || late) {
			damaged, err = true, fmt.Errorf("%w: it claims offset %d", wire.ErrCorrupt, m.Offset)
		}
		if late {
			m.Offset = s.next // Going by its claim would skip the messages in between.
		}
		// Pulls may overlap, so a reply can begin with messages that were returned before.
		repeated := !early && m.Offset < s.next
		wanted := !repeated && (damaged || s.Filter.AcceptsTag(m))
		if wanted && err != nil {
			if kept > 0 {
				break // The good ones go first; the next call meets this one again.
			}
			return Batch{}, s.corrupt(m, err, damaged)
		}
		batch.load.Bytes += int64(max(len(reply.records)-len(rest), len(m.Body))) + int64(unsafe.Sizeof(*m))
		reply.records, reply.least = rest, m.Offset+1
		if wanted {
			s.label(m)
			kept++
		}
		s.next = max(s.next, m.Offset+1)
	}

	batch.Messages, batch.load.Messages = room[:kept], int64(kept)
	reply.decoded = reply.decoded.plus(batch.load)
	freed := Load{}
	if len(reply.records) == 0 {
		s.next, s.pace.expected, freed = reply.next, reply.decoded, reply.expected
		s.arrived = arrivedReply{}
	}
	s.Buffer.adjust(&s.usage, freed.negative(), batch.load)
	batch.Next = s.next
	return batch, nil
}

// expectedRecords is at least 1. Counting would touch every record out of turn, which is slow, so
// the offsets are taken at their word where no filter can have left gaps.
func (s *Stream) expectedRecords() int {
	if offsets := s.arrived.next - s.arrived.least; s.Filter.SelectsAll() && offsets > 0 && offsets <= maxPullCount {
		return int(offsets)
	}
	return wire.CountRecords(s.arrived.records)
}

// label fills in what the record does not say, or says in the broker's terms.
func (s *Stream) label(m *message.Message) {
	m.Cluster, m.Broker, m.Topic = s.reader.config.Name, s.Queue.BrokerName, s.Queue.Topic
	if strings.HasPrefix(m.Topic, RetryPrefix) || strings.HasPrefix(m.Topic, DeadLetterPrefix) {
		if original := m.Properties.Get(message.PropertyRetryTopic); original != "" {
			m.Topic = s.reader.names.bare(original)
		}
	}
}

func (s *Stream) corrupt(m *message.Message, err error, damaged bool) error {
	problem := &CorruptError{Queue: s.Queue, Offset: s.next, Err: err}
	if m.Offset >= s.next && m.Offset < s.arrived.next {
		problem.Offset = m.Offset
	}
	if !damaged {
		s.label(m)
		m.Body, problem.AsSent = nil, m
	}
	s.discardAhead() // Reading it afresh cures damage done on the way.
	return problem
}
