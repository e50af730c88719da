package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// maxRunning is how many steps of a cluster are under way at once. Most of them only wait to be read back.
	maxRunning = 256
	// maxWriting is how many of those write at once.
	maxWriting = 32
	// saveEvery is how often the journal takes the outcome of the steps that have ended, while others go on.
	saveEvery = time.Second
)

// Operator is the person or program that a plan is run for.
type Operator interface {
	// Show gets the preview before the first question. Neither is called where the confirmation is given in advance.
	Show(preview *Entry) error
	// Ask returns the name that is given to confirm writing to a cluster, or "" for none.
	Ask(ctx context.Context, preview *Entry, clusterName string) string
	// Starting gets the entry once it is in the journal, just before the first write.
	Starting(*Entry)
}

// Result is how a Run ended. The Entry's Status tells the outcome.
type Result struct {
	*Entry
	// Wrote is false where there was nothing to write, and Recorded where the journal has no such entry.
	Wrote, Recorded bool
}

// Run takes the plan through its guards and the confirmation, records it, writes it and reads it back.
// Without a result, nothing was written. With one, an error says only that the journal lacks the outcome.
func (p *Plan) Run(ctx context.Context, operator Operator) (*Result, error) {
	if !p.session.options.Write {
		return nil, errors.New("the session was opened for a preview")
	}
	if len(p.steps) == 0 {
		return &Result{Entry: p.entryOf(nil, false), Recorded: true}, nil
	}
	if err := p.approve(ctx, operator); err != nil {
		return nil, err
	}
	// A plan that finds nothing to do makes no entry, so that after a repeated command the newest
	// entry is still the real one.
	result := &Result{Wrote: p.Changes()}
	result.Recorded = result.Wrote || p.resumed || p.undoesOpenEntry
	records := make([]Record, len(p.steps))
	save := func() {}
	if result.Recorded {
		if err := p.begin(records); err != nil {
			return nil, err
		}
		operator.Starting(p.entryOf(records, true))
		save = func() { _ = p.session.options.State.record(p.entryOf(records, true)) } // The last attempt reports its error.
	}
	p.write(ctx, records, save)

	result.Entry = p.entryOf(records, false)
	if !result.Recorded {
		return result, nil
	}
	if err := p.session.options.State.record(result.Entry); err != nil {
		return result, fmt.Errorf("the journal has the state before %s %s, but not its outcome: %w", p.entry.Kind, p.entry.ID, err)
	}
	return result, nil
}

// approve applies the guards and takes the confirmation.
func (p *Plan) approve(ctx context.Context, operator Operator) error {
	asking := !p.session.options.unattended()
	if asking {
		if err := operator.Show(p.Preview()); err != nil {
			return err
		}
	}
	if err := p.check(ctx); err != nil {
		return err
	}
	if err := p.confirm(ctx, operator); err != nil {
		return err
	}
	// Anything may have changed during a question.
	stale := func(step plannedStep) bool { return asking || step.Snapshot().Outline().Live }
	if !slices.ContainsFunc(p.steps, stale) {
		return context.Cause(ctx)
	}
	err := p.eachStep(func(step *plannedStep) error {
		if !stale(*step) {
			return nil
		}
		return step.Refresh(ctx)
	})
	if err != nil {
		return err
	}
	return p.check(ctx)
}

func (p *Plan) check(ctx context.Context) error {
	if err := p.CheckSteps(ctx); err != nil {
		return err
	}
	return p.CheckLimits()
}

// begin puts the plan in the journal, and fills in the records that it has there.
func (p *Plan) begin(records []Record) error {
	state := p.session.options.State
	p.entry.Time = time.Now()
	if !p.resumed && state.has(p.entry.Kind, p.entry.ID) {
		p.entry.ID = newID(p.entry.Time) // The plan was applied before, and that entry stays.
	}
	if p.entry.List {
		if err := p.session.locks.lockEntry(p.entry.Kind, p.entry.ID); err != nil {
			return err
		}
	}
	for i, step := range p.steps {
		step.Begin()
		records[i] = p.snapshot(step)
		records[i].Head().Time = p.entry.Time
		records[i].Head().Status = Started
	}
	if err := state.record(p.entryOf(records, true)); err != nil {
		return unwritable(err)
	}
	return nil
}

// write carries out every step, whatever becomes of the others, and puts its outcome in records.
// It calls save now and then while some steps have ended and others have not.
func (p *Plan) write(ctx context.Context, records []Record, save func()) {
	type outcome struct {
		index  int
		record Record
	}
	ended := make(chan outcome, len(p.steps))
	for _, share := range p.byCluster() {
		go p.writeShare(ctx, share, func(i int) { ended <- outcome{i, p.snapshot(p.steps[i])} })
	}
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	unsaved := false
	for left := len(p.steps); left > 0; {
		select {
		case step := <-ended:
			step.record.Head().Time = p.entry.Time
			records[step.index] = step.record
			unsaved = true
			left--
		case <-ticker.C:
			if unsaved {
				save()
			}
			unsaved = false
		}
	}
}

// writeShare carries out one cluster's steps.
func (p *Plan) writeShare(ctx context.Context, share []int, done func(index int)) {
	running := make(chan struct{}, maxRunning)
	writing := make(chan struct{}, maxWriting)
	var steps sync.WaitGroup
	for _, i := range share {
		running <- struct{}{}
		writing <- struct{}{}
		steps.Go(func() {
			step := p.steps[i]
			step.Write(ctx, step.Cluster.writer)
			<-writing
			step.ReadBack(ctx, step.Cluster.writer)
			<-running
			done(i)
		})
	}
	steps.Wait()
}

// entryOf is the whole entry: the records of the plan's steps, and those that a resumed one keeps.
func (p *Plan) entryOf(records []Record, running bool) *Entry {
	entry := p.entry
	entry.Steps = slices.Concat(records, p.kept)
	slices.SortStableFunc(entry.Steps, compareSteps)
	switch {
	case !entry.List:
		entry.Status = entry.Steps[0].Head().Status
	case running:
		entry.Status = Started
	case len(entry.Unconfirmed()) > 0:
		entry.Status = Unverified
	default:
		entry.Status = Verified
	}
	return &entry
}

func compareSteps(a, b Record) int {
	return cmp.Or(cmp.Compare(a.Head().Cluster, b.Head().Cluster), cmp.Compare(a.Outline().Subject.Name, b.Outline().Subject.Name))
}
