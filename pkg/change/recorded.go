package change

import (
	"context"
	"errors"
	"slices"

	"github.com/mqdual/mqdual/internal/words"
)

// Last is the Reference of the newest entry for the session's clusters.
const Last = "last"

// Selection names an entry, and the steps of it that a plan is made from.
type Selection struct {
	// Reference is an id in the journal, a file, or Last.
	Reference string
	// Subjects are names or globs. If there are any, other subjects' steps and entries are left out.
	Subjects []string
	// Partial allows leaving out the steps on clusters that the session has not selected.
	Partial bool
}

// Apply plans exactly what a saved preview says.
func (s *Session) Apply(ctx context.Context, selection Selection, kinds ...Kind) (*Plan, error) {
	r, err := s.openEntry(ctx, selection, kinds)
	if err != nil {
		return nil, err
	}
	if r.entry.Status != Planned {
		return nil, Refuse("Use `mqdual resume` to finish it, or `mqdual undo` to revert it.",
			"%s is the record of a %s that was carried out, not a plan", r.entry.ID, r.entry.Kind)
	}
	p, err := r.plan(ctx, r.kind.Apply)
	if err != nil {
		return nil, err
	}
	p.entry.ID = r.entry.ID
	p.entry.Notes = slices.Concat(r.entry.Notes, p.entry.Notes)
	return p, r.requireSteps(p)
}

// Resume plans what an entry has not verified. A plan with nothing left is run without a question.
func (s *Session) Resume(ctx context.Context, selection Selection, kinds ...Kind) (*Plan, error) {
	r, err := s.openEntry(ctx, selection, kinds)
	if err != nil {
		return nil, err
	}
	if err := r.followJournal(); err != nil {
		return nil, err
	}
	if r.entry.Status == Planned {
		return nil, Refuse("Carry it out with `mqdual reset apply`, or by the command that made it.",
			"%s is a plan, not a %s that was begun", r.entry.ID, r.entry.Kind)
	}
	p, err := r.plan(ctx, r.kind.Resume)
	if err != nil {
		return nil, err
	}
	p.resumed = true
	p.entry.ID, p.entry.Time, p.entry.Notes = r.entry.ID, r.entry.Time, r.entry.Notes
	for i, record := range r.entry.Steps {
		if !r.planned[i] {
			p.kept = append(p.kept, record)
		}
	}
	return p, nil
}

// Undo plans the way back to the state before an entry.
func (s *Session) Undo(ctx context.Context, selection Selection, kinds ...Kind) (*Plan, error) {
	r, err := s.openEntry(ctx, selection, kinds)
	if err != nil {
		return nil, err
	}
	p, err := r.plan(ctx, r.kind.Undo)
	if err != nil {
		return nil, err
	}
	p.undoesOpenEntry = r.entry.Status == Started || r.entry.Status == Unverified
	return p, r.requireSteps(p)
}

// recordedEntry is an entry that a plan is being made from. Its slices have an element for each step.
type recordedEntry struct {
	session   *Session
	selection Selection
	kind      Kind
	entry     *Entry
	// clusters is nil for a step that is left out.
	clusters []*Cluster
	planned  []bool
	// nothingToDo has the refusals that leave a step out without stopping the others.
	nothingToDo []*Refusal
}

func (s *Session) openEntry(ctx context.Context, selection Selection, kinds []Kind) (*recordedEntry, error) {
	entry, err := s.options.State.find(selection, s.names(), kinds)
	if err != nil {
		return nil, err
	}
	for _, pattern := range selection.Subjects {
		if !slices.ContainsFunc(entry.Subjects(), func(name string) bool { return matches(pattern, name) }) {
			return nil, RefuseFor(ErrNotInEntry, "%s is for %s %s, not %s",
				entry.ID, entry.Steps[0].Outline().Subject.Noun, words.List(entry.Subjects()), pattern)
		}
	}
	if _, err := s.Connect(ctx); err != nil {
		return nil, err
	}
	kind := kinds[slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Name == entry.Kind })]
	r := &recordedEntry{session: s, selection: selection, kind: kind, entry: entry}
	return r, r.findClusters()
}

func (r *recordedEntry) name() string {
	if r.entry.Status == Planned {
		return "plan " + r.entry.ID
	}
	return r.entry.Kind + " " + r.entry.ID
}

// findClusters finds each selected step's cluster by its brokers, since a name proves nothing.
func (r *recordedEntry) findClusters() error {
	clusters := r.session.clusters
	r.clusters = make([]*Cluster, len(r.entry.Steps))
	var unnamed []Record
	var first Record
	for i, step := range r.entry.Steps {
		if !matchesAny(r.selection.Subjects, step.Outline().Subject.Name) {
			continue
		}
		if first == nil {
			first = step
		}
		index := slices.IndexFunc(clusters, func(c *Cluster) bool { return c.Identity.Same(step.Head().Identity) })
		if index < 0 {
			unnamed = append(unnamed, step)
			continue
		}
		r.clusters[i] = clusters[index]
	}
	none := !slices.ContainsFunc(r.clusters, func(c *Cluster) bool { return c != nil })
	for _, c := range clusters {
		if !slices.Contains(r.clusters, c) && (c.Named || none) {
			return c.Identity.refuseOther(first.Head().Identity, r.name())
		}
	}
	if len(unnamed) > 0 && !r.selection.Partial {
		names := (&Entry{Steps: unnamed}).Clusters()
		return RefuseFor(&PartialError{Clusters: names},
			"%s also has a part on %s, and none of the named clusters has its brokers", r.name(), words.List(names))
	}
	return nil
}

// followJournal takes the journal's own state of the entry, which may have gone on since it was read
// or copied, and refuses steps that were undone.
func (r *recordedEntry) followJournal() error {
	s := r.session
	if err := s.lock(r.proposals(nil)); err != nil {
		return err
	}
	if r.entry.List {
		if err := s.locks.lockEntry(r.entry.Kind, r.entry.ID); err != nil {
			return err
		}
	}
	history, _ := s.options.State.History(r.kind) // Another entry's damaged file is no reason to stop.
	if i := slices.IndexFunc(history, func(entry *Entry) bool { return entry.ID == r.entry.ID }); i >= 0 {
		r.entry = history[i]
		if err := r.findClusters(); err != nil {
			return err
		}
	}
	for i, undo := range history.Undos().Of(r.entry) {
		if undo != "" && r.clusters[i] != nil {
			return Refuse("To do it after all, make a new "+r.entry.Kind+".", "%s was undone by %s, for %s",
				r.name(), undo, Describe(r.entry.Steps[i]))
		}
	}
	return nil
}

func (r *recordedEntry) proposals(planner Planner) []Proposal {
	r.planned = make([]bool, len(r.entry.Steps))
	r.nothingToDo = make([]*Refusal, len(r.entry.Steps))
	var proposals []Proposal
	for i, record := range r.entry.Steps {
		if r.clusters[i] == nil {
			continue
		}
		plan := func(ctx context.Context) (Step, error) {
			step, err := planner(ctx, r.clusters[i], record)
			if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.NothingToDo && r.entry.List {
				r.nothingToDo[i] = refusal
				return nil, nil
			}
			r.planned[i] = step != nil
			return step, err
		}
		proposals = append(proposals, Proposal{Cluster: r.clusters[i], Subject: record.Outline().Subject, Plan: plan})
	}
	return proposals
}

// plan plans the selected steps, and notes the others.
func (r *recordedEntry) plan(ctx context.Context, planner Planner) (*Plan, error) {
	p, err := r.session.Plan(ctx, Draft{Kind: r.kind, Proposals: r.proposals(planner), List: r.entry.List})
	if err != nil {
		return nil, err
	}
	var unselected []string
	for i, step := range r.entry.Steps {
		if r.clusters[i] == nil {
			unselected = append(unselected, Describe(step))
		}
		if refusal := r.nothingToDo[i]; refusal != nil {
			p.entry.Notes = append(p.entry.Notes, "Left out is "+Describe(step)+": "+refusal.Reason+".")
		}
	}
	if len(unselected) > 0 {
		p.entry.Notes = append(p.entry.Notes, "Not selected, and left as they are: "+words.List(unselected)+".")
	}
	return p, nil
}

// requireSteps refuses a plan of which every step is left out.
func (r *recordedEntry) requireSteps(p *Plan) error {
	if len(p.steps) > 0 {
		return nil
	}
	return r.nothingToDo[slices.IndexFunc(r.nothingToDo, func(refusal *Refusal) bool { return refusal != nil })]
}
