// Package lint is `mqdual lint`, which finds the consumer group mistakes that lose messages.
package lint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/repo"
)

type lintOptions struct {
	paths []string
	// version is mqdual's, which SARIF names.
	version                       string
	format                        string
	base, baseline, writeBaseline string
	strict, allowEmpty, list      bool
	live                          liveOptions
}

// Command is `mqdual lint`.
func Command(env *base.Env) *cobra.Command {
	var options lintOptions
	command := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Find the consumer group mistakes that lose messages",
		Long: `Find every RocketMQ consumer that a repository declares, in every environment, and the
mistakes that lose messages. It reads Java, Kotlin, Go, Spring configuration, Kubernetes
manifests and mqdual.yaml, and opens no connection. Several paths are judged together.

With --live it also asks the configured clusters, and every connected member, and compares them
with the paths that you name. It changes nothing, and never contacts an address found in a path.

Exit codes: 0 no error; 1 an error was found; 2 bad usage; 3 a file, cluster or member could not
be read, or no consumer was found.`,
		Example: `  mqdual lint
  mqdual lint --list billing/ shipping/
  mqdual lint --base origin/main -o github
  mqdual lint --write-baseline mqdual-baseline.json
  mqdual lint --baseline mqdual-baseline.json --strict
  mqdual lint --live -n orders=ns1.example:9876
  mqdual lint --live --cluster orders -g 'billing*' billing/`,
		RunE: func(command *cobra.Command, paths []string) error {
			options.paths = paths
			options.version = command.Root().Version
			if err := options.live.check(command); err != nil {
				return err
			}
			return run(command.Context(), env, options)
		},
	}
	base.AddOutputFlag(command, &options.format, "table", "text", "json", "sarif", "github")
	flags := command.Flags()
	flags.StringVar(&options.base, "base", "", "also find the groups that were renamed since this `GIT_REF`")
	flags.StringVar(&options.baseline, "baseline", "", "accept the findings that this `FILE` lists")
	flags.StringVar(&options.writeBaseline, "write-baseline", "", "accept today's findings by writing them to this `FILE`")
	flags.BoolVar(&options.strict, "strict", false, "fail on warnings and on unresolved values too")
	flags.BoolVar(&options.allowEmpty, "allow-empty", false, "pass when no consumer is found or resolved")
	flags.BoolVar(&options.list, "list", false, "also list the consumers that were found")
	options.live.addFlags(command)
	command.MarkFlagsMutuallyExclusive("baseline", "write-baseline")
	return command
}

func run(ctx context.Context, env *base.Env, options lintOptions) error {
	// The clusters are chosen before a path's own mqdual.yaml can become the config.
	configured, clusters, err := liveClusters(env, &options)
	if err != nil {
		return err
	}
	cfg, err := lintConfig(env, &options)
	if err != nil {
		return err
	}
	linter, err := lint.New(cfg)
	if err != nil {
		return err
	}
	read, err := readRepositories(ctx, env, options, repo.Options{Settings: cfg.Lint, Excludes: linter.Excludes, Env: env.LookupEnv})
	if err != nil {
		return err
	}
	if options.live.on {
		read.Configured = configured
		if err := readLive(ctx, env, linter, &read.Model, clusters, options.live); err != nil {
			return err
		}
	}
	report, err := linter.Check(&read.Model)
	if err != nil {
		return err
	}
	if err := applyBaseline(report, cfg, options); err != nil {
		return err
	}
	if err := writeLintReport(env, report, options); err != nil {
		return err
	}
	for _, skipped := range read.Skipped {
		fmt.Fprintf(env.Err, "%s: skipped: %s\n", ui.Safe(skipped.String()), ui.Safe(skipped.Message))
	}
	for _, c := range report.Clusters {
		if len(c.Brokers) > 0 {
			fmt.Fprintf(env.Err, "cluster %s: read %s\n", ui.Safe(c.Name), ui.Safe(strings.Join(c.Brokers, ", ")))
		}
		for _, note := range c.Notes {
			fmt.Fprintf(env.Err, "cluster %s: %s\n", ui.Safe(c.Name), ui.Safe(note))
		}
	}
	fmt.Fprintln(env.Err, lintSummary(report, read.Files))
	if options.live.alone && report.Declarations+len(report.Unchecked) == 0 {
		fmt.Fprintln(env.Err, "No source was compared with the members; to do so, name its folder, as in: mqdual lint --live .")
	}
	return lintVerdict(report, options)
}

// lintConfig loads the settings, and completes the paths. A repository's own mqdual.yaml counts
// even when lint runs from outside it.
func lintConfig(env *base.Env, options *lintOptions) (*config.Config, error) {
	named := cmp.Or(env.ConfigFile, env.Getenv("MQDUAL_CONFIG"))
	if options.live.on {
		named = env.ConfigPath()
	} else if len(options.paths) == 0 {
		options.paths = []string{"."}
	}
	if named != "" {
		options.paths = append(options.paths, named)
	} else if len(options.paths) > 0 && env.ConfigPath() != "mqdual.yaml" {
		for _, own := range []string{filepath.Join(options.paths[0], "mqdual.yaml"), options.paths[0]} {
			if _, err := os.Stat(own); err == nil && filepath.Base(own) == "mqdual.yaml" {
				env.ConfigFile = own
			}
		}
	}
	return env.LoadConfig()
}

func readRepositories(ctx context.Context, env *base.Env, options lintOptions, how repo.Options) (*repo.Result, error) {
	read, err := repo.Read(ctx, options.paths, how)
	if err != nil || options.base == "" {
		return read, err
	}
	before, err := repo.ReadRevision(ctx, options.base, options.paths, how)
	if err != nil {
		return nil, err
	}
	read.Before = before.Consumers
	// A change that mends a broken file must be able to pass.
	for _, problem := range before.Problems {
		problem.Message = "at " + options.base + ", " + problem.Message
		read.Skipped = append(read.Skipped, problem)
	}
	return read, nil
}

func applyBaseline(report *lint.Report, cfg *config.Config, options lintOptions) error {
	if file := options.writeBaseline; file != "" {
		if old, err := os.ReadFile(file); err == nil && len(old) > 0 {
			if _, err := lint.ParseBaseline(file, old); err != nil {
				return config.Errorf("%s is not a baseline, and would be overwritten; choose another name", file)
			}
		}
		var text bytes.Buffer
		baseline := report.Baseline(filepath.Dir(file))
		if err := cmp.Or(ui.WriteJSON(&text, baseline), os.WriteFile(file, text.Bytes(), 0o644)); err != nil {
			return config.Errorf("cannot write the baseline: %v", err)
		}
		report.Accept(baseline, filepath.Dir(file))
		return nil
	}
	file := cmp.Or(options.baseline, cfg.Lint.Baseline)
	if file == "" {
		return nil
	}
	if options.baseline == "" && !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(cfg.File), file)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return config.Errorf("cannot read the baseline: %v; write one with --write-baseline", err)
	}
	baseline, err := lint.ParseBaseline(file, data)
	if err == nil {
		report.Accept(baseline, filepath.Dir(file))
	}
	return err
}

func lintVerdict(report *lint.Report, options lintOptions) error {
	mayBeEmpty := options.allowEmpty || options.live.alone
	switch {
	case len(report.Unchecked) > 0:
		return errors.New("not everything could be read, so the check is incomplete; see what is marked unchecked")
	case len(report.Problems) > 0:
		return fmt.Errorf("%s could not be read, so the check is incomplete", lintCount(len(report.Problems), "file"))
	case report.Declarations == 0 && !mayBeEmpty:
		return errors.New("no consumer was found; check the paths, or pass --allow-empty")
	case report.Resolved == 0 && !mayBeEmpty:
		return errors.New("no consumer could be resolved; give the missing values under lint.variables in mqdual.yaml, or pass --allow-empty")
	case report.Count(config.LevelError) > 0, options.strict && report.Count(config.LevelWarning)+len(report.Unresolved) > 0:
		return base.ExitFound
	}
	return nil
}
