package offsets

import (
	"context"
	"slices"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// replicate keeps a queue verified only if the replicas that can take over have its offset too.
// reached has the offsets that live members have committed since the write.
func (p *groupReset) replicate(ctx context.Context, writer *cluster.Writer, reached map[cluster.Queue]int64) {
	if p.stays {
		return
	}
	cluster.Map(p.brokers, func(broker cluster.Broker) struct{} {
		var moves []*Move
		offsets := map[cluster.Queue]int64{}
		for i := range p.Queues {
			if move := &p.Queues[i]; move.Broker == broker.Name && move.Status == change.Verified {
				moves = append(moves, move)
				offsets[move.queue()] = max(move.To, reached[move.queue()])
			}
		}
		// The route is newer than the identity after a prompt.
		if len(moves) > 0 {
			broker = p.routes[moves[0].Topic].Broker(broker.Name)
		}
		err := writer.Replicate(ctx, broker, p.Group, offsets)
		if err != nil {
			mark(moves, change.Unverified, "the master has it, but "+err.Error())
		}
		return struct{}{}
	})
}

// lostInRestart finds the verified queues of a reset that a broker has taken back by starting from
// older offsets. It saves them every five seconds, and no request makes it do so sooner.
func (p *groupReset) lostInRestart(ctx context.Context, begun *Record) (map[cluster.Queue]bool, error) {
	var queues []cluster.Queue
	moves := map[cluster.Queue]Move{}
	for _, move := range begun.Queues {
		if move.Status == change.Verified && p.selected(move.Broker) && (move.From == nil || *move.From != move.To) {
			queues = append(queues, move.queue())
			moves[move.queue()] = move
		}
	}
	found, err := eachBroker(ctx, p.site.brokersOf(queues), func(broker cluster.Broker) ([]cluster.Queue, error) {
		own := on(broker, queues)
		offsets, err := p.site.Reader.StoredOffsets(ctx, broker, p.Group, own)
		back := slices.DeleteFunc(own, func(queue cluster.Queue) bool {
			offset, stored := offsets[queue]
			move := moves[queue]
			return stored && offset >= move.To && (move.From == nil || offset != *move.From)
		})
		if err != nil || len(back) == 0 {
			return nil, err
		}
		// Without a restart, the group has consumed up to its old offset again, or somebody has moved it.
		restarted, err := p.site.Reader.StartedSince(ctx, broker, begun.Time)
		if !restarted {
			return nil, err
		}
		return back, nil
	})
	lost := map[cluster.Queue]bool{}
	var names []string
	for _, queue := range slices.Concat(found...) {
		lost[queue] = true
		names = append(names, cluster.QueueName(queue))
	}
	if len(names) > 0 {
		p.note("These queues were verified, but their broker has restarted since and has their old offsets: %s.", words.List(names))
	}
	return lost, err
}
