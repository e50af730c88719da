package change_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// creation is a kind of write that the engine knows nothing of: it creates a group.
type creation struct {
	change.Header
	Created string `json:"created"`
	skip    int64
}

func (c *creation) Outline() change.Outline {
	return change.Outline{Subject: change.Group(c.Created), Parts: 1, PartNoun: "group", Skip: c.skip}
}

func (c *creation) Parts() []change.Part { return nil }

type creationStep struct {
	creation
	cluster *change.Cluster
	// refusal is Check's answer once Refresh has been called, and before is called at the start of Write.
	refusal   error
	refreshed bool
	// growth is added to the skip by each Refresh.
	growth int64
	before func()
}

func (s *creationStep) Snapshot() change.Record { return new(s.creation) }
func (s *creationStep) Changes() bool           { return true }
func (s *creationStep) Begin()                  {}

func (s *creationStep) Abandon(error) {}

func (s *creationStep) Wait(context.Context) (bool, error) { return false, nil }

func (s *creationStep) Refresh(context.Context) error {
	s.refreshed = true
	s.skip += s.growth
	return nil
}

func (s *creationStep) Check(context.Context) error {
	if s.refreshed {
		return s.refusal
	}
	return nil
}

func (s *creationStep) Write(ctx context.Context, writer *cluster.Writer) {
	if s.before != nil {
		s.before()
	}
	_ = writer.CreateGroup(ctx, cluster.Broker(s.Brokers[0]), s.Created, cluster.DefaultGroupConfig()) // ReadBack tells.
}

func (s *creationStep) ReadBack(ctx context.Context, _ *cluster.Writer) {
	s.Status = change.Unverified
	if s.exists(ctx) {
		s.Status = change.Verified
	}
}

func (s *creationStep) exists(ctx context.Context) bool {
	groups, _ := s.cluster.Reader.Groups(ctx, cluster.Broker(s.Brokers[0]))
	_, exists := groups[s.Created]
	return exists
}

var creations = change.Kind{Name: "creation", Field: "created", Decode: func(data []byte) (change.Record, error) {
	var record creation
	return &record, json.Unmarshal(data, &record)
}}

// typist answers each question with the next of its names.
type typist struct{ names []string }

func (*typist) Show(*change.Entry) error { return nil }
func (*typist) Starting(*change.Entry)   {}

func (o *typist) Ask(context.Context, *change.Entry, string) string {
	name := o.names[0]
	o.names = o.names[1:]
	return name
}

// twoClusters are the options of a session that writes to the simulated clusters "a" and "b".
func twoClusters(t *testing.T) change.Options {
	cfg := &config.Config{Clusters: map[string]config.Cluster{}}
	state := t.TempDir()
	for _, name := range []string{"a", "b"} {
		_, c := simtest.Start(t, sim.Options{})
		cfg.Clusters[name] = config.Cluster{Name: name, NameServers: c.Config.NameServers, Timeout: testbed.Timeout, State: state}
	}
	return change.Options{Config: cfg, Clusters: []string{"*"}, Write: true, State: change.State(state)}
}

// planCreations plans the group G on each cluster.
func planCreations(t *testing.T, options change.Options) (*change.Plan, []*creationStep, error) {
	session, err := change.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(session.Close)
	clusters, err := session.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	draft := change.Draft{Kind: creations, List: true}
	var steps []*creationStep
	for _, c := range clusters {
		step := &creationStep{creation: creation{Header: change.NewHeader(c.Identity), Created: "G"}, cluster: c}
		steps = append(steps, step)
		plan := func(context.Context) (change.Step, error) { return step, nil }
		draft.Proposals = append(draft.Proposals, change.Proposal{Cluster: c, Subject: change.Group("G"), Plan: plan})
	}
	plan, err := session.Plan(t.Context(), draft)
	return plan, steps, err
}

func statuses(t *testing.T, state change.State) (all []change.Status) {
	history, err := state.History(creations)
	if err != nil {
		t.Error(err)
	}
	for _, entry := range history {
		all = append(all, entry.Status)
		for _, step := range entry.Steps {
			all = append(all, step.Head().Status)
		}
	}
	return all
}

func TestTheJournalHasAPlanBeforeItsFirstWriteAndEachStepOnceItHasEnded(t *testing.T) {
	t.Parallel()
	options := twoClusters(t)
	plan, steps, err := planCreations(t, options)
	if err != nil {
		t.Fatal(err)
	}
	steps[0].before = func() {
		if got := statuses(t, options.State); !slices.Equal(got, []change.Status{"started", "started", "started"}) {
			t.Errorf("at the first write the journal has %v", got)
		}
	}
	// Cluster b hangs, and holds up neither cluster a nor its record.
	steps[1].before = func() {
		testbed.Eventually(t, "a's outcome in the journal", func() bool {
			return slices.Equal(statuses(t, options.State), []change.Status{"started", "verified", "started"})
		})
	}
	result, err := plan.Run(t.Context(), &typist{[]string{"a", "b"}})
	if err != nil || result.Status != change.Verified || !result.Recorded {
		t.Fatalf("got %+v and %v", result, err)
	}
	if got := statuses(t, options.State); !slices.Equal(got, []change.Status{"verified", "verified", "verified"}) {
		t.Errorf("the journal has %v", got)
	}
}

func TestNothingIsWrittenUnlessEveryGuardPasses(t *testing.T) {
	t.Parallel()
	type attempt struct {
		options change.Options
		typed   []string
		steps   []*creationStep
	}
	for want, spoil := range map[string]func(*attempt){
		`you confirmed "a", but the cluster is "b"`: func(a *attempt) { a.typed[1] = "a" },
		"cluster b was not confirmed":               func(a *attempt) { a.typed[1] = "" },
		"changed during the question":               func(a *attempt) { a.steps[1].refusal = change.Refuse("", "changed during the question") },
		"has moved since the preview":               func(a *attempt) { a.steps[1].growth = 1 },
		"could not be recorded first": func(a *attempt) {
			if err := os.WriteFile(filepath.Join(string(a.options.State), "creations"), nil, 0o600); err != nil {
				t.Fatal(err)
			}
		},
	} {
		a := &attempt{options: twoClusters(t), typed: []string{"a", "b"}}
		plan, steps, err := planCreations(t, a.options)
		if err != nil {
			t.Fatal(err)
		}
		a.steps = steps
		spoil(a)
		result, err := plan.Run(t.Context(), &typist{a.typed})
		if _, refused := errors.AsType[*change.Refusal](err); result != nil || !refused || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v and %v, want a refusal with %q", result, err, want)
		}
		if steps[0].exists(t.Context()) || steps[1].exists(t.Context()) {
			t.Errorf("a group was created in spite of %q", want)
		}
	}
}

func TestAPreviewNeitherLocksNorWrites(t *testing.T) {
	t.Parallel()
	options := twoClusters(t)
	preview := options
	preview.Write = false
	plan, steps, err := planCreations(t, preview)
	if err != nil {
		t.Fatal(err)
	}
	if result, err := plan.Run(t.Context(), &typist{[]string{"a", "b"}}); result != nil || err == nil || steps[0].exists(t.Context()) {
		t.Errorf("running a preview gives %v and %v", result, err)
	}
	if _, _, err := planCreations(t, options); err != nil {
		t.Errorf("a write beside a preview gives %v", err)
	}
	if _, _, err := planCreations(t, options); err == nil || !strings.Contains(err.Error(), "another mqdual") {
		t.Errorf("a write beside a write gives %v", err)
	}
}
