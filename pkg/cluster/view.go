package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

const viewRight = "Get on the retry topic"

// A view returns as much as a stock broker's pull.
const (
	maxViewCount = 32
	maxViewBytes = 256 << 10
)

// view does a pull's work with the calls for looking at a queue, one for each message. It serves
// where OwnGroupOnly forbids a pull, and unlike AsGroup it changes nothing.
func (r *Reader) view(ctx context.Context, broker Broker, p pull) (reply pullReply, err error) {
	if reply.held, err = r.Range(ctx, broker, p.queue); err != nil {
		return reply, err
	}
	reply.next = min(max(p.start, reply.held.Min), reply.held.Max)
	if reply.moved = reply.next != p.start; reply.moved || p.start == reply.held.Max {
		return reply, nil
	}

	q := request{
		code: wire.QueueEntries, action: "read", subject: p.queue.Topic, right: viewRight,
		fields: r.queueFields(p.queue, wire.Number("index", p.start), wire.Number("count", min(p.count, maxViewCount, reply.held.Max-p.start))),
	}
	body, err := askBody[struct {
		Entries []struct {
			Position int64 `json:"physicOffset"`
			Size     int64 `json:"physicSize"`
		} `json:"queueData"`
	}](ctx, r, broker, q)
	if err != nil {
		return reply, err
	}
	if len(body.Entries) == 0 {
		return reply, r.failure(broker.label(), q, nil, fmt.Errorf("it lists nothing at offset %d", p.start))
	}
	var views []request
	var size int64
	for _, entry := range body.Entries {
		if size += entry.Size; size > maxViewBytes && views != nil {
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
	reply.records, reply.next = slices.Concat(records...), p.start+int64(len(records))
	return reply, nil
}
