package dlq

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/change"
)

// NewKind describes redrives to pkg/change.
func NewKind(options Options) change.Kind {
	resume := func(ctx context.Context, c *change.Cluster, record change.Record) (change.Step, error) {
		return planResume(ctx, c, record.(*Record), options)
	}
	return change.Kind{Name: KindName, Field: "redriven_before", Decode: decodeRecord, Apply: refuseApply, Resume: resume, Undo: refuseUndo}
}

func decodeRecord(data []byte) (change.Record, error) {
	var record Record
	return &record, json.Unmarshal(data, &record)
}

func refuseApply(context.Context, *change.Cluster, change.Record) (change.Step, error) {
	return nil, change.Refuse("Run `mqdual dlq redrive` with its filter.", "a redrive's preview does not name its letters")
}

func refuseUndo(_ context.Context, _ *change.Cluster, record change.Record) (change.Step, error) {
	return nil, change.Refuse("The dead letters themselves are still there. To keep the group from the copies that it has not read yet, "+
		"reset it on its retry topic, which skips its other retries too.",
		"redrive %s cannot be undone: it has sent messages, and a broker cannot take one back", record.Head().ID)
}

// planResume selects what is left of a redrive's letters, and none that has died since.
func planResume(ctx context.Context, c *change.Cluster, begun *Record, options Options) (change.Step, error) {
	if begun.Status == change.Verified {
		return nil, nil
	}
	earlier := *begun
	var err error
	if earlier.Redriven, err = countSent(ctx, c, begun); err != nil {
		return nil, err
	}
	left := begun.Selected - earlier.Redriven
	filter := begun.Filter
	filter.Until = new(time.Time{}) // No letter has died before then.
	if left > 0 && len(begun.Kinds) > 0 {
		last := slices.MaxFunc(begun.Kinds, func(a, b Kind) int { return a.Newest.Compare(b.Newest) })
		filter.Until = new(last.Newest.Add(time.Millisecond))
	}
	if filter.Limit > 0 {
		filter.Limit = left
	}
	p, err := newPlan(ctx, c, begun.Group, filter, options)
	if err != nil {
		return nil, err
	}
	p.earlier = &earlier
	if filter.Redriven {
		p.note("This redrive also took letters that had been redriven before, so those that it has sent already are sent again.")
	}
	return p, nil
}

// countSent is how many more of the letters that match a redrive's filter have a copy now than when it was planned.
func countSent(ctx context.Context, c *change.Cluster, begun *Record) (int64, error) {
	dead, err := open(ctx, c.Reader, begun.Group, begun.Filter, true)
	if err != nil {
		return 0, err
	}
	now, _, err := dead.selectLetters(ctx, nil)
	return min(max(now.RedrivenBefore-begun.RedrivenBefore, 0), begun.Selected), err
}
