// Package demo is `mqdual demo`, which tours the commands on simulated clusters.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// Command is `mqdual demo`.
func Command(env *base.Env) *cobra.Command {
	var serve bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Tour the commands on two simulated clusters",
		Long: `Start two simulated clusters with traffic, and run mqdual's commands on them. It needs no
RocketMQ, touches none of your clusters or files, and ends by itself.`,
		Example: `  mqdual demo
  mqdual demo --serve   # keep the clusters up, and print a config to try commands on`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return run(command.Context(), env, serve) },
	}
	command.Flags().BoolVar(&serve, "serve", false, "skip the tour: print a config, and keep the clusters up until Ctrl-C")
	return command
}

// demoStep is one stop of the tour.
type demoStep struct {
	title string
	// command is run as it is shown, and must end with the exit code.
	command string
	exit    int
	// play takes the place of simply running the command.
	play func(t *demoTour, ctx context.Context, cmd *exec.Cmd) error
}

func demoSteps() []demoStep {
	return []demoStep{
		{title: "Consume from both clusters while one of them freezes", command: "run", play: (*demoTour).consume},
		{title: "Check a service's source for listeners that lose each other's messages", command: "lint shop", exit: int(base.ExitFound)},
		{title: "See who is behind, on every cluster at once", command: "lag"},
		{title: "Preview a replay of the last hour", command: "reset --cluster orders -g billing --to -1h"},
	}
}

type demoTour struct {
	*base.Env
	world  *demoWorld
	colour ui.Palette
}

func run(ctx context.Context, env *base.Env, serve bool) error {
	world, err := startDemoWorld()
	if err != nil {
		return err
	}
	defer world.close()
	if serve {
		fmt.Fprint(env.Out, world.config())
		fmt.Fprintf(env.Err, "\nThese two clusters are simulated, and stay up until Ctrl-C. In another terminal, try:\n\n  cd %s\n", world.dir)
		for _, step := range demoSteps() {
			fmt.Fprintf(env.Err, "  mqdual --config mqdual.yaml %s\n", step.command)
		}
		<-ctx.Done()
		return nil
	}
	tour := &demoTour{env, world, env.Palette(env.Out)}
	if err := tour.walk(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (t *demoTour) walk(ctx context.Context) error {
	fmt.Fprintln(t.Out, "Two simulated clusters, orders and logistics, are running inside this process.\nThe commands are the real ones.")
	for i, step := range demoSteps() {
		fmt.Fprintf(t.Out, "\n%s\n%s\n", t.colour.Bold(fmt.Sprintf("%d. %s", i+1, step.title)), t.colour.Good("$ mqdual "+step.command))
		if err := t.take(ctx, step); err != nil {
			return fmt.Errorf("mqdual %s: %w", step.command, err)
		}
	}
	fmt.Fprintln(t.Out, "\nTo try commands on these clusters yourself: mqdual demo --serve")
	return nil
}

// take runs a step as a process of its own, in the demo's folder and with none of the user's
// settings, so that it cannot reach a real cluster or journal.
func (t *demoTour) take(ctx context.Context, step demoStep) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, strings.Fields(step.command)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.world.dir, t.Out, t.Out
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "MQDUAL_") })
	cmd.Env = append(cmd.Env, "MQDUAL_CONFIG=mqdual.yaml", "MQDUAL_STATE="+t.world.dir, "XDG_RUNTIME_DIR="+t.world.dir)
	if step.play != nil {
		return step.play(t, ctx, cmd)
	}
	err = cmd.Run()
	if exit, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || exit.ExitCode() != step.exit) {
		return err
	}
	if ui.IsTerminal(t.Out) {
		return cluster.Sleep(ctx, time.Second) // Time to look, before the next step scrolls it away.
	}
	return nil
}
