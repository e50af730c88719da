package dlq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// Status is how far a redrive has come.
type Status string

// The statuses.
const (
	Planned Status = "planned"
	// Started is a redrive that is running, or was killed.
	Started Status = "started"
	// Verified says that every selected letter was read back from the retry queue.
	Verified Status = "verified"
	// Unverified is a redrive that stopped early, and Failed one whose letters bounced.
	Unverified Status = "unverified"
	Failed     Status = "failed"
)

// Record is a redrive. The preview, the journal entry and the result are all Records.
type Record struct {
	Schema int       `json:"schema"`
	ID     string    `json:"id"`
	Status Status    `json:"status"`
	Time   time.Time `json:"time"`
	change.Identity
	Group  string `json:"group"`
	Filter Filter `json:"filter"`
	// Members counts the group's clients that are online. It is nil where a note says why.
	Members *int `json:"members"`
	Summary
	// Redriven counts the letters that were read back from the retry queue, and Bounced those that
	// the broker put back among the dead letters.
	Redriven int64 `json:"redriven"`
	Bounced  int64 `json:"bounced"`
	// Reason says why it is not verified.
	Reason string `json:"reason"`
}

// Plan is a redrive that has been worked out. Only Execute writes.
type Plan struct {
	Record
	box    *Box
	shares []share
}

// NewPlan selects the letters to redrive, on a cluster that change.Identify has accepted with these
// notes. It refuses a group that would never get them.
func NewPlan(ctx context.Context, reader *cluster.Reader, identity change.Identity, notes []string, group string, filter Filter) (*Plan, error) {
	box, err := open(ctx, reader, group, filter, true)
	if err != nil {
		return nil, err
	}
	for _, problem := range box.problems {
		if errors.Is(problem, cluster.ErrNoMaster) {
			return nil, &change.Refusal{Reason: problem.Error(), Next: "Run the command again when every broker has its master."}
		}
	}
	for _, list := range []*[]string{&filter.Topics, &filter.Tags, &filter.IDs} {
		*list = append([]string{}, *list...)
	}
	now := time.Now()
	p := &Plan{box: box, Record: Record{Schema: Schema, ID: change.NewID(now), Status: Planned, Time: now, Identity: identity, Group: group, Filter: filter}}
	if p.Summary, p.shares, err = box.survey(ctx, nil); err != nil {
		return nil, err
	}
	p.Notes = append(p.Notes, notes...)
	for _, s := range p.shares {
		if err := p.checkShare(ctx, s); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Writes reports whether Execute has anything to do: a run that was killed may have left only the
// group's offset to be moved.
func (p *Plan) Writes() bool {
	return slices.ContainsFunc(p.shares, func(s share) bool { return s.selected > 0 || s.open > s.committed })
}

func (p *Plan) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

func (p *Plan) checkShare(ctx context.Context, s share) error {
	if identified, _ := p.Broker(s.Broker.Name); identified.Master != s.Broker.Master {
		return &change.Refusal{
			Reason: fmt.Sprintf("the name servers of %s have just changed their answer for %s", p.Cluster, s.Broker.Name),
			Next:   "Run the command again once the brokers have settled.",
		}
	}
	return p.chooseTargets(ctx, s)
}
