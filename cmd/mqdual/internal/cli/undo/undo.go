package undo

import (
	"context"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/pkg/change"
)

// Options say which record to go on from, and how.
type Options struct {
	write.Options
	change.Selection
	Verb write.Verb
	// Kinds are those that the record may be of.
	Kinds []write.Kind
}

func run(ctx context.Context, env *base.Env, options Options) error {
	session, err := write.Open(env, options.Options, true)
	if err != nil {
		return err
	}
	defer session.Close()
	var kinds []change.Kind
	views := map[string]write.View{}
	for _, known := range options.Kinds {
		kind, view, err := known.Open(session)
		if err != nil {
			return err
		}
		kinds = append(kinds, kind)
		views[kind.Name] = view
	}
	var plan *change.Plan
	switch options.Verb {
	case write.Apply:
		plan, err = session.Apply(ctx, options.Selection, kinds...)
	case write.Resume:
		plan, err = session.Resume(ctx, options.Selection, kinds...)
	case write.Undo:
		plan, err = session.Undo(ctx, options.Selection, kinds...)
	}
	if err != nil {
		return err
	}
	return session.Run(ctx, plan, views[plan.Kind()])
}
