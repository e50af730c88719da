package run

import (
	"context"
	"fmt"
	"slices"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/consume/sink"
)

// approvePrinting returns the check for the consumers that print, or nil unless they print to a terminal.
func approvePrinting(env *base.Env, stdout *sink.Lines, confirmed []string) service.Approval {
	if !ui.IsTerminal(env.Out) {
		return nil
	}
	return func(cluster, group string) func(context.Context) error {
		if slices.Contains(confirmed, group) {
			return nil
		}
		return func(ctx context.Context) error {
			return stdout.Paused(func() error { return confirmPrinting(ctx, env, cluster, group) })
		}
	}
}

// confirmPrinting stops a look at a topic from using up a service's messages.
func confirmPrinting(ctx context.Context, env *base.Env, cluster, group string) error {
	danger := fmt.Sprintf("group %s on cluster %s already has offsets, so a service may rely on it. "+
		"Messages printed here count as consumed.", group, cluster)
	refusal := &change.Refusal{Reason: danger, Next: "Use a group of your own, or add --confirm " + group + "."}
	if !env.CanPrompt() {
		return refusal
	}
	typed, err := env.Prompt(ctx, "The "+ui.Safe(danger)+"\nType the group's name to go on: ")
	if err == nil && typed != group {
		refusal.Reason = fmt.Sprintf("%q is not the group's name, %s.", typed, group)
		return refusal
	}
	return err
}
