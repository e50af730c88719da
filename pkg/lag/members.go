package lag

import (
	"context"
	"fmt"
	"slices"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/group"
)

// FindOwners asks the members of some of a look's groups which queues they hold. A member that
// does not answer is added to the look's Errors.
func (m *Monitor) FindOwners(ctx context.Context, c *Cluster, wanted func(*Group) bool) {
	groups := slices.DeleteFunc(slices.Clone(c.Groups), func(g *Group) bool { return g.asked || g.Members == nil || !wanted(g) })
	online := make([]*group.Online, len(groups))
	for i, g := range groups {
		g.asked = true
		online[i] = &g.online
	}
	group.AskAll(ctx, m.reader, online)
	for _, g := range groups {
		silent := g.online.Silent()
		owners := g.online.Owners()
		if len(silent) > 0 {
			c.Errors = append(c.Errors, fmt.Sprintf("%s of %s did not answer: %v", words.Count(len(silent), "member"), g.Name, silent[0].Err))
		}
		allKnown := len(silent) == 0 && (g.online.Divides() || *g.Members == 0 && !g.Has(HiddenMembers))
		for q := range g.Queues() {
			q.Owners = owners[q.key()]
			if q.Owners == nil && allKnown {
				q.Owners = []string{}
			}
		}
		g.excuseLateCommits()
	}
	slices.SortFunc(c.Groups, worstFirst)
}

// excuseLateCommits takes back a short stall where the owner has in fact moved on. The official
// clients make their first commit only ten seconds after they start.
func (g *Group) excuseLateCommits() {
	if g.State != Stalled {
		return
	}
	for _, q := range g.Stalled() {
		ahead := func(m group.Member) bool { return m.Info != nil && m.Info.Queues[q.key()].Offset > q.next }
		if q.still < DefaultStallAfter && slices.ContainsFunc(g.online.Members, ahead) {
			q.State = Behind
		}
	}
	g.State = Behind
	g.applyTrend()
}

// Stalled lists the queues whose offset stands still before a backlog, the oldest first.
func (g *Group) Stalled() []*Queue {
	stalled := where(g.Queues(), func(q *Queue) bool { return q.State == Stalled })
	slices.SortStableFunc(stalled, func(a, b *Queue) int { return int(known(b.OldestAge) - known(a.OldestAge)) })
	return stalled
}

// DescribeStall says where a stalled queue stands, for how long, and who holds it.
func (q *Queue) DescribeStall() string {
	text := fmt.Sprintf("%s has stood at offset %d for %s with %s waiting",
		q.Name(), q.next, Duration(q.still.Seconds()), words.Count(known(q.Lag), "message"))
	if q.OldestAge != nil {
		text += ", the oldest " + Duration(*q.OldestAge) + " old"
	}
	switch {
	case len(q.Owners) > 0:
		text += "; owner " + some(q.Owners)
	case q.Owners != nil:
		text += "; no owner"
	}
	return text
}
