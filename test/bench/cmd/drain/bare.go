package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"sync"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
)

// stretch is a part of a queue, which has one pull in flight.
type stretch struct {
	queue     int
	next, end int64
}

// bare is the brokers' ceiling: it only counts records. It joins no group, checks and decodes
// nothing, commits nothing, keeps no order, and reads every reply into the same memory.
func (j *job) bare() {
	var clusters sync.WaitGroup
	for _, settings := range j.clusters {
		clusters.Go(func() { j.pullAll(j.divide(settings)) })
	}
	clusters.Wait()
}

func (j *job) divide(settings config.Cluster) (address string, stretches []stretch) {
	reader, err := cluster.NewReader(settings)
	check(err)
	route, err := reader.Route(context.Background(), j.topic)
	check(err)
	broker := route.Parts[0].Broker
	ranges, err := reader.Ranges(context.Background(), broker, j.topic)
	check(err)
	for queue, held := range ranges {
		for i := range j.inFlight {
			stretches = append(stretches, stretch{queue.QueueId, held.Max * i / j.inFlight, held.Max * (i + 1) / j.inFlight})
		}
	}
	return broker.Master, stretches
}

func (j *job) pullAll(address string, stretches []stretch) {
	socket, err := net.Dial("tcp", address)
	check(err)
	in := bufio.NewReaderSize(socket, 1<<20)
	var out []byte
	inFlight := 0
	ask := func(index int32) {
		if s := stretches[index]; s.next < s.end {
			out = (&wire.Frame{Code: wire.Pull, Opaque: index, Fields: wire.Fields{
				wire.Text("consumerGroup", j.group), wire.Text("topic", j.topic), wire.Number("queueId", s.queue),
				wire.Number("queueOffset", s.next), wire.Text("maxMsgNums", "32"), wire.Text("sysFlag", "4"), wire.Text("commitOffset", "0"),
				wire.Text("suspendTimeoutMillis", "0"), wire.Text("subscription", j.filter), wire.Text("subVersion", "0"),
			}}).Append(out)
			inFlight++
		}
	}
	for index := range stretches {
		ask(int32(index))
	}
	for ; inFlight > 0; inFlight-- {
		if len(out) > 0 && in.Buffered() < 64<<10 {
			_, err = socket.Write(out)
			check(err)
			out = out[:0]
		}
		reply := readReply(in)
		s := &stretches[reply.Opaque]
		s.next, err = reply.Fields.Int("nextBeginOffset")
		if err != nil {
			check(fmt.Errorf("pull: code %d: %s", reply.Code, reply.Remark))
		}
		j.count(countBelow(reply.Body, s.end))
		ask(reply.Opaque)
	}
}

// readReply returns a frame whose Body lasts only until the next read. It hides the body from
// ReadFrame, which would copy it, by shortening the frame's length in the buffer.
func readReply(in *bufio.Reader) *wire.Frame {
	prefix, err := in.Peek(8)
	check(err)
	size := binary.BigEndian.Uint32(prefix)
	headerEnd := 4 + binary.BigEndian.Uint32(prefix[4:])&0xFFFFFF
	binary.BigEndian.PutUint32(prefix, headerEnd)
	reply, err := wire.ReadFrame(in)
	check(err)
	reply.Body, err = in.Peek(int(size - headerEnd))
	check(err)
	_, _ = in.Discard(len(reply.Body)) // It was peeked.
	return reply
}

// countBelow counts the records whose queue offset is below end.
func countBelow(records []byte, end int64) (count int64) {
	for be := binary.BigEndian; len(records) > 0 && int64(be.Uint64(records[20:])) < end; count++ {
		records = records[be.Uint32(records):]
	}
	return count
}
