package offsets

import (
	"context"
	"fmt"
	"slices"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// notice is one request that makes a broker tell the members to move one topic. It is how a broker
// without useServerSideResetOffset resets live members, and it takes only a timestamp.
type notice struct {
	broker, topic string
	millis        int64
}

// noticeMoves lists the moves that need a notice, one list for each broker and topic.
func (p *groupReset) noticeMoves() (lists [][]*Move) {
	if !p.options.Online || p.stays {
		return nil
	}
	index := map[notice]int{}
	for i := range p.Queues {
		move := &p.Queues[i]
		if p.now.serverSide[move.Broker] || !p.held(move.queue()) {
			continue
		}
		key := notice{broker: move.Broker, topic: move.Topic}
		if _, listed := index[key]; !listed {
			index[key] = len(lists)
			lists = append(lists, nil)
		}
		lists[index[key]] = append(lists[index[key]], move)
	}
	return lists
}

// topicsMovedWhole finds the topics of some moves that take a notice, which also moves their other queues.
func (p *groupReset) topicsMovedWhole(ctx context.Context, moves []Move) (map[notice]bool, error) {
	whole := map[notice]bool{}
	if !p.options.Online {
		return whole, nil
	}
	var queues []cluster.Queue
	for _, move := range moves {
		queues = append(queues, move.queue())
	}
	noticed, err := eachBroker(ctx, p.site.brokersOf(queues), func(broker cluster.Broker) ([]cluster.Queue, error) {
		settings, err := p.site.Reader.Settings(ctx, broker)
		if err != nil || settings.ServerSideReset {
			return nil, err
		}
		presence, err := p.site.Reader.Presence(ctx, broker, p.Group)
		if len(presence.Connections) == 0 {
			return nil, err
		}
		return on(broker, queues), err
	})
	for _, queue := range slices.Concat(noticed...) {
		whole[notice{broker: queue.BrokerName, topic: queue.Topic}] = true
	}
	return whole, err
}

func (p *groupReset) changesAny(moves []*Move) bool {
	return slices.ContainsFunc(moves, func(move *Move) bool { return p.changes(*move) })
}

// planNotices leaves out the topics whose queues are all at their targets.
func (p *groupReset) planNotices() error {
	for _, moves := range p.noticeMoves() {
		if err := p.checkNotice(moves); err != nil {
			return err
		}
		if !p.changesAny(moves) {
			continue
		}
		first := moves[0]
		millis, fixed := p.fixedTimestamp(moves)
		if !fixed && first.Landing == nil {
			return refuse(stopMembers, throughClients+"and its search finds no time that puts every queue of %s at or before its target",
				first.Broker, first.Topic)
		}
		if !fixed {
			millis = first.Landing.Timestamp
		}
		p.notices = append(p.notices, notice{first.Broker, first.Topic, millis})
	}
	return nil
}

const throughClients = "%s resets live members through the clients, "

// checkNotice refuses the moves of one broker and topic if no notice can carry them out.
func (p *groupReset) checkNotice(moves []*Move) error {
	broker, topic := moves[0].Broker, moves[0].Topic
	for _, part := range p.routes[topic].Parts {
		if part.Broker.Name == broker && (len(moves) != part.ReadQueues || len(moves) != part.WriteQueues) {
			return refuse(stopMembers, throughClients+"and would move all %d write queues of %s where the plan has %d of its %d read queues",
				broker, part.WriteQueues, topic, len(moves), part.ReadQueues)
		}
	}
	for _, move := range moves {
		if p.now.offset(move.queue()) == nil {
			return refuse("Try again once the members have committed. "+stopMembers,
				throughClients+"which it cannot do while the group has no offset on %s", broker, move.Name())
		}
	}
	if !slices.Contains([]Kind{ToEarliest, ToLatest, ToTime, ToRecorded}, p.Target.Kind) {
		return refuse(stopMembers, throughClients+"and can send them only to earliest, latest or a time", broker)
	}
	return nil
}

// fixedTimestamp is the timestamp for moves that need no search. Only latest may use the broker's
// own end of the queues, which passes over what is stored after the plan.
func (p *groupReset) fixedTimestamp(moves []*Move) (millis int64, fixed bool) {
	atStart := true
	atEnd := p.Target.Kind == ToLatest
	for _, move := range moves {
		held := p.now.ranges[move.queue()]
		atStart = atStart && move.To <= held.Min
		atEnd = atEnd && move.To == held.Max
	}
	if atEnd {
		return cluster.ResetToEnd, true
	}
	return 0, atStart
}

// notify has the broker tell the members, topic by topic.
func (p *groupReset) notify(ctx context.Context, writer *cluster.Writer, broker cluster.Broker, moves []*Move) {
	mark(moves, change.Unverified, reasonWatching) // A topic without a notice is at its targets, and is watched there.
	for _, n := range p.notices {
		if n.broker != broker.Name {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(moves), func(move *Move) bool { return move.Topic != n.topic })
		told, err := writer.NotifyReset(ctx, broker, p.Group, n.topic, n.millis)
		if err != nil {
			mark(own, p.outcome(err), err.Error())
			continue
		}
		for _, move := range own {
			p.recordTold(move, told)
		}
	}
}

// reasonSentElsewhere starts the reason of the only Failed queues that have moved.
const reasonSentElsewhere = "the broker sent its member to"

// recordTold brings a move in line with the offset that the broker has sent its member.
func (p *groupReset) recordTold(move *Move, told map[cluster.Queue]int64) {
	offset, listed := told[move.queue()]
	offset = max(offset, move.Min) // A member that is sent to expired messages goes on at the oldest.
	switch {
	case !listed:
		move.Status, move.Reason = p.unwritten(), "the broker left it out"
	case move.earliest() <= offset && offset <= move.latest():
		move.Replay = max(move.Replay-(offset-move.earliest()), 0)
		move.Skip = max(move.Skip-(move.latest()-offset), 0)
		move.To = offset
	case offset > move.To && p.followsEnd():
		move.Skip += offset - move.To
		move.To, move.Max = offset, offset
	default:
		move.Status, move.Reason = change.Failed, fmt.Sprintf("%s %d instead", reasonSentElsewhere, offset)
	}
}
