package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
)

// forgetTimeout is the least that forget waits, as it goes through every key.
const forgetTimeout = 10 * time.Minute

// Options are the flags and arguments of `mqdual ctl` and its subcommands.
type Options struct {
	Socket  string
	Timeout time.Duration
	Output  string
	// Consumer is nil where none is named. Cluster then stands for all of that cluster's consumers.
	Consumer *string
	Cluster  string
	// Assignments are each KEY=VALUE.
	Assignments []string
	// Since is the time from which keys are forgotten.
	Since string
}

// name returns the consumers that the command is for.
func (o Options) name() (control.Name, error) {
	name := control.Name{Cluster: o.Cluster}
	if o.Consumer != nil {
		name.Consumer = *o.Consumer
	}
	if name.Consumer == "" && (o.Consumer != nil || name.Cluster == "") {
		return name, config.Errorf("name a consumer, or a cluster with --cluster; mqdual ctl status lists them")
	}
	return name, nil
}

func runSet(ctx context.Context, env *base.Env, options Options) error {
	if len(options.Assignments) == 0 {
		return config.Errorf("give KEY=VALUE, as in: mqdual ctl set payments concurrency=4")
	}
	name, err := options.name()
	if err != nil {
		return err
	}
	parsed, err := control.ParseAssignments(options.Assignments)
	if err != nil {
		return err
	}
	run, err := findRun(ctx, env, options, name)
	if err != nil {
		return err
	}
	changed, err := run.Set(ctx, control.Change{Name: name, Assignments: options.Assignments})
	var lines []string
	for _, c := range changed.Consumers {
		line := fmt.Sprintf("%s on %s: %s, concurrency %d, %s", c.Consumer, c.Cluster, c.State, c.Concurrency, describeLimits(c.Settings))
		if c.Suspended && c.Busy > 0 {
			line += "; " + words.Count(c.Busy, "call") + " still in the sink"
		}
		lines = append(lines, line)
	}
	suspends := func(a control.Assignment) bool { return !a.FromConfig && a.Key == control.KeySuspended && a.Value != 0 }
	if err == nil && slices.ContainsFunc(parsed, suspends) {
		lines = append(lines, "Other copies go on. To suspend all, write suspended: true in the config.")
	}
	return printOutcome(env, options, run, changed, lines, err)
}

func runReload(ctx context.Context, env *base.Env, options Options) error {
	run, err := findRun(ctx, env, options, control.Name{})
	if err != nil {
		return err
	}
	done, err := run.Reload(ctx)
	var lines []string
	add := func(what string, names []string) {
		if len(names) > 0 {
			lines = append(lines, what+": "+strings.Join(names, ", "))
		}
	}
	add("starting", done.Started)
	add("restarting", done.Restarted)
	add("adjusted in place", done.Adjusted)
	add("stopping", done.Stopped)
	if len(lines) == 0 {
		lines = []string{"The config file is in force; nothing had to change."}
	}
	return printOutcome(env, options, run, done, lines, err)
}

func runForget(ctx context.Context, env *base.Env, options Options) error {
	name, err := options.name()
	if err != nil {
		return err
	}
	_, zone, err := env.LoadConfigAndZone()
	if err != nil {
		return err
	}
	since, err := config.ParseStart(options.Since, time.Now(), zone)
	if err != nil {
		return config.Errorf("--since: %v", err)
	}
	if since.Latest() {
		return config.Errorf("give --since the time that the replay starts from, such as -2h, or earliest for every key")
	}
	run, err := findRun(ctx, env, options, name)
	if err != nil {
		return err
	}
	run.Timeout = max(run.Timeout, forgetTimeout)
	forgotten, err := run.Forget(ctx, control.Forget{Name: name, Since: since.Time})
	line := fmt.Sprintf("%s: forgot %s since %s", listNames(forgotten.Consumers), words.Count(forgotten.Keys, "key"), since)
	return printOutcome(env, options, run, forgotten, []string{line}, err)
}

// printOutcome reports a change, and which process made it.
func printOutcome[T any](env *base.Env, options Options, run control.Found, result T, lines []string, err error) error {
	switch {
	case errors.Is(err, control.ErrUnanswered):
		return errors.Join(fmt.Errorf("%w; the change may still be made, so look with mqdual ctl status", err), base.ExitUnconfirmed)
	case err != nil:
		return err
	case options.Output == "json":
		return ui.WriteJSON(env.Out, result)
	}
	fmt.Fprintln(env.Out, env.Palette(env.Out).Faint(ui.Safe(describeProcess(run.Status.Process))))
	for _, line := range lines {
		if _, err := fmt.Fprintln(env.Out, ui.Safe(line)); err != nil {
			return err
		}
	}
	return nil
}
