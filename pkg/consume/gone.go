package consume

import (
	"context"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// findGone returns the copies of this consumer whose queues this member must read as well as its own.
//
// A broker that handles a heartbeat after its connection has closed lists that member for two
// minutes. Every member, Java's too, leaves it its share. So that share goes to the next copy in the
// list, which is also the only one that needs to ask.
func (c *instance) findGone(ctx context.Context, list memberList) (gone []string) {
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	mark := c.copyMark()
	copies := slices.DeleteFunc(slices.Clone(list.ids), func(id string) bool { return !strings.Contains(id, mark) })
	self := slices.Index(copies, c.member.ClientID)
	for _, id := range slices.Backward(slices.Concat(copies[self+1:], copies[:self])) {
		// An id that is listed twice has connected again, and the broker may try its old connection.
		if listedTwice(copies, id) {
			break
		}
		_, err := c.member.RunningInfo(ctx, list.broker, c.Group, id, false)
		if !cluster.IsDisconnected(err) {
			break
		}
		gone = append(gone, id)
	}
	return gone
}

func listedTwice(sorted []string, id string) bool {
	next := slices.Index(sorted, id) + 1
	return next < len(sorted) && sorted[next] == id
}
