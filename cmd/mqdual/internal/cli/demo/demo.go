package demo

import (
	"context"
	"fmt"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/demoworld"
)

// Options are the flags of `mqdual demo`.
type Options struct {
	// Serve keeps the clusters up, in place of the tour.
	Serve bool
}

func run(ctx context.Context, env *base.Env, options Options) error {
	world, err := demoworld.Start()
	if err != nil {
		return err
	}
	defer world.Close()
	if options.Serve {
		fmt.Fprint(env.Out, world.Config())
		fmt.Fprintf(env.Err, "\nThese two clusters are simulated, and stay up until Ctrl-C. In another terminal, try:\n\n  cd %s\n", world.Dir)
		for _, step := range steps() {
			fmt.Fprintf(env.Err, "  mqdual --config mqdual.yaml %s\n", step.command)
		}
		<-ctx.Done()
		return nil
	}
	t := &tour{Env: env, world: world, colour: env.Palette(env.Out)}
	err = t.walk(ctx)
	if ctx.Err() != nil {
		return nil // Ctrl-C is a way to leave the tour.
	}
	return err
}
