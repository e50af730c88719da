package offsets

import (
	"context"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/group"
)

const (
	stopMembers = "Stop the members and reset the group offline, which is exact for every target."
	rebalancing = "If the members are rebalancing, try again in 30 seconds. Otherwise stop them, and reset the group offline."
)

// notice is one request that makes a broker tell the members to move one topic.
type notice struct {
	broker, topic string
	millis        int64
}

// Check refuses a group with live members, unless the plan is online and the brokers can carry it
// out exactly for those members.
func (p *Plan) Check(ctx context.Context) error {
	p.notices = nil
	if len(p.Members) == 0 {
		return nil
	}
	if !p.options.Online {
		return p.refuseMembers()
	}
	if err := p.checkMembers(); err != nil {
		return err
	}
	held := slices.DeleteFunc(p.queues(), func(queue cluster.Queue) bool { return !p.held(queue) })
	switch ownership := p.now.online.JudgeOwnership(held); {
	case len(ownership.Unowned) > 0:
		return refuse(rebalancing, "no member holds %s just now, so the reset could not be followed there", cluster.QueueName(ownership.Unowned[0]))
	case len(ownership.OwnedTwice) > 0:
		return refuse(rebalancing, "several members hold %s at once, and would commit over each other", cluster.QueueName(ownership.OwnedTwice[0]))
	}
	for _, queue := range held {
		if p.now.serverSide[queue.BrokerName] || slices.ContainsFunc(p.notices, func(n notice) bool { return n.broker == queue.BrokerName && n.topic == queue.Topic }) {
			continue
		}
		if err := p.planNotice(ctx, queue.BrokerName, queue.Topic); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) refuseMembers() error {
	const most = 20
	var lines []string
	for _, member := range p.Members[:min(len(p.Members), most)] {
		lines = append(lines, member.String())
	}
	return refuse("Stop them first, or add --online to move them while they run.",
		"group %s has %s, whose commits would overwrite the reset\n  %s", p.Group, words.Count(len(p.Members), "live member"), strings.Join(lines, "\n  "))
}

func (p *Plan) checkMembers() error {
	online := p.now.online
	if online.Pull {
		return refuse(stopMembers, "group %s has pull or lite-pull consumers, which keep their own offsets and commit them over a reset", p.Group)
	}
	clientSide := slices.ContainsFunc(p.brokers, func(broker cluster.Broker) bool { return !p.now.serverSide[broker.Name] })
	for _, member := range online.Members {
		switch {
		case p.pops(member):
			if clientSide {
				return refuse(stopMembers, "member %s reads through POP, and this broker resets through the clients, which does not reach it", member.ClientID)
			}
		case len(member.Twins) > 0:
			return refuse(stopMembers, "several connections use the client id %s, and would commit over each other", member.ClientID)
		case member.Err != nil:
			return refuse("Try again if it is only busy. "+stopMembers, "member %s does not answer, so nobody could tell whether it moved: %v", member.ClientID, member.Err)
		case clientSide && member.Language != "JAVA" && member.Language != "GO":
			return refuse(stopMembers, "member %s is a %s client, and only Java and Go clients read this broker's reset notice", member.ClientID, member.Language)
		}
	}
	return nil
}

func (p *Plan) pops(member group.Member) bool {
	return p.now.online.Pop || member.Info != nil && member.Info.Pop
}

// held reports whether members keep offsets of their own on a queue. POP members keep none.
func (p *Plan) held(queue cluster.Queue) bool {
	if p.beyond(queue) { // Members keep such a queue only until they notice that the topic has shrunk.
		_, _, held := p.now.holder(queue)
		return held
	}
	return slices.ContainsFunc(p.now.online.Members, func(member group.Member) bool {
		if member.Info == nil || p.pops(member) {
			return false
		}
		_, subscribed := member.Info.Subscriptions[queue.Topic]
		return subscribed || queue.Topic == cluster.RetryPrefix+p.Group
	})
}

// planNotice finds the timestamp for which a broker that resets through the clients would pick
// exactly the plan's targets. It takes nothing else, and always moves the whole topic.
func (p *Plan) planNotice(ctx context.Context, broker, topic string) error {
	const how = "%s resets live members through the clients, "
	moves := slices.DeleteFunc(slices.Clone(p.Queues), func(move Move) bool {
		return move.Broker != broker || move.Topic != topic || !p.held(move.queue())
	})
	for _, part := range p.routes[topic].Parts {
		if part.Broker.Name == broker && (len(moves) != part.ReadQueues || len(moves) != part.WriteQueues) {
			return refuse(stopMembers, how+"and would move all %d write queues of %s where the plan has %d of its %d read queues", broker, part.WriteQueues, topic, len(moves), part.ReadQueues)
		}
	}
	for _, move := range moves {
		if p.now.offset(move.queue()) == nil {
			return refuse("Try again once the members have committed. "+stopMembers, how+"which it cannot do while the group has no offset on %s", broker, move.Name())
		}
	}
	candidates, err := p.timestamps(ctx, moves)
	if err != nil {
		return err
	}
	if len(candidates) == 0 {
		return refuse(stopMembers, how+"and can send them only to earliest, latest or a time", broker)
	}
	var miss Move
	var picked int64
	for _, millis := range slices.Backward(candidates) {
		picks, err := cluster.Each(moves, func(move Move) (int64, error) {
			if millis == cluster.ResetToEnd {
				return p.now.ranges[move.queue()].Max, nil
			}
			return p.site.Reader.SearchOffset(ctx, p.site.broker(broker), move.queue(), millis)
		})
		if err != nil {
			return err
		}
		agrees := true
		for i, move := range moves {
			if picks[i] != move.To {
				agrees, miss, picked = false, move, picks[i]
			}
		}
		if agrees {
			p.notices = append(p.notices, notice{broker, topic, millis})
			return nil
		}
	}
	return refuse(stopMembers, how+"by its own search, which would put %s at %d and not at %d", broker, miss.Name(), picked, miss.To)
}

// timestamps are those that may give the targets, the most natural one first.
func (p *Plan) timestamps(ctx context.Context, moves []Move) ([]int64, error) {
	switch p.Target.Kind {
	case ToEarliest:
		return []int64{0}, nil
	case ToLatest:
		return []int64{cluster.ResetToEnd}, nil
	case ToRecorded:
		return []int64{cluster.ResetToEnd, 0}, nil
	case ToTime:
		// A 4.x broker picks the nearest message, so a time in a lull agrees best just before the lull ends.
		firsts, err := cluster.Each(moves, func(move Move) (cluster.Stored, error) {
			return p.site.Reader.StoredAt(ctx, p.site.broker(move.Broker), move.queue(), move.To)
		})
		lullEnds := int64(cluster.ResetToEnd)
		for _, first := range firsts {
			if millis := first.Time.UnixMilli() - 1; first.Found && (lullEnds < 0 || millis < lullEnds) {
				lullEnds = millis
			}
		}
		if p.Target.Time == nil {
			return []int64{lullEnds}, err
		}
		return []int64{p.Target.Time.UnixMilli(), lullEnds}, err
	}
	return nil, nil
}
