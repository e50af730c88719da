package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

const viewRight = "Get on the retry topic"

var errNoEntry = errors.New("it lists nothing")

// A view returns as much as a stock broker's pull.
const (
	maxViewCount = 32
	maxViewBytes = 256 << 10
)

// view does a pull's work with the calls for looking at a queue, one for each message. It serves
// where OwnGroupOnly forbids a pull, and unlike AsGroup it changes nothing.
func (r *Reader) view(ctx context.Context, broker Broker, p pull) (reply pullReply, err error) {
	reply.held, err = r.Range(ctx, broker, p.queue)
	if err != nil {
		return reply, err
	}
	reply.next = min(max(p.start, reply.held.Min), reply.held.Max)
	reply.moved = reply.next != p.start
	if reply.moved || p.start == reply.held.Max {
		return reply, nil
	}

	entries, err := r.queueEntries(ctx, broker, p.queue, p.start, min(p.count, maxViewCount, reply.held.Max-p.start))
	if err != nil {
		return reply, err
	}
	var views []request
	var size int64
	for _, entry := range entries {
		size += entry.Size
		if size > maxViewBytes && views != nil {
			break
		}
		views = append(views, r.viewRequest(p.queue.Topic, entry.Position))
	}
	records, err := Each(views, func(view request) ([]byte, error) {
		frame, err := r.ask(ctx, broker, view)
		if err != nil {
			return nil, err
		}
		// The store may have been replaced since it listed the offset.
		if record, _ := r.readOne(broker, frame.Body); record != nil && (record.Topic != p.queue.Topic || record.Queue != p.queue.QueueId) {
			return nil, r.failure(broker.label(), view, nil, errOffsetUnsure)
		}
		return frame.Body, nil
	})
	if err != nil {
		return reply, err
	}
	reply.records = slices.Concat(records...)
	reply.next = p.start + int64(len(records))
	return reply, nil
}

// queueEntry says where a message of a consume queue lies in the commit log.
type queueEntry struct {
	Position int64 `json:"physicOffset"`
	Size     int64 `json:"physicSize"`
}

// queueEntries returns between one and count entries of a consume queue, from an offset on.
func (r *Reader) queueEntries(ctx context.Context, broker Broker, queue Queue, start, count int64) ([]queueEntry, error) {
	q := request{
		code: wire.QueueEntries, action: "read", subject: queue.Topic, right: viewRight,
		fields: r.queueFields(queue, wire.Number("index", start), wire.Number("count", count)),
	}
	body, err := askBody[struct {
		Entries []queueEntry `json:"queueData"`
	}](ctx, r, broker, q)
	if err == nil && len(body.Entries) == 0 {
		return nil, r.failure(broker.label(), q, nil, fmt.Errorf("%w at offset %d", errNoEntry, start))
	}
	return body.Entries, err
}
