package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/pkg/config"
)

// findRun returns the run that the user has named, or else the only one that can be meant. It
// never picks one of several.
func (r *ctlRun) findRun(ctx context.Context, name control.Name) (control.Found, error) {
	switch path := control.NamedPath(r.socket, r.Getenv); {
	case path == control.Off:
		return control.Found{}, config.Errorf("the control socket is set to off; give --control the socket of a run")
	case path != "":
		run := control.Found{Client: control.Client{Path: path, Timeout: time.Duration(r.timeout)}}
		if run.Status, run.Err = run.Client.Status(ctx); errors.Is(run.Err, control.ErrNoRun) {
			return run, fmt.Errorf("%w; check that it is running, and that its log names this socket", run.Err)
		}
		return run, run.Err
	case len(r.NameServers) > 0:
		return control.Found{}, config.Errorf("-n does not pick a run; give --config or --control, or neither")
	}

	folders := control.Folders(r.Getenv)
	all := control.Find(ctx, folders, time.Duration(r.timeout))
	if len(all) == 0 {
		return control.Found{}, fmt.Errorf("no run of this user has a socket in %s; use the run's user, or give --control the socket that its log names", strings.Join(folders, " or "))
	}
	// A run that has not answered may be the one.
	narrow := func(runs []control.Found, fits func(control.Status) bool) []control.Found {
		return slices.DeleteFunc(slices.Clone(runs), func(run control.Found) bool { return run.Err == nil && !fits(run.Status) })
	}
	runs := all
	if file := r.meantConfig(); file != "" {
		if runs = narrow(all, func(status control.Status) bool { return sameFile(file, status.Config) }); len(runs) == 0 {
			return control.Found{}, fmt.Errorf("no run uses %s; to talk to another, add its flag:%s", file, listRuns(all))
		}
	}
	if having := narrow(runs, func(status control.Status) bool { return hasConsumer(status, name) }); len(having) > 0 {
		runs = having
	}
	if len(runs) > 1 {
		return control.Found{}, config.Errorf("%d runs could be meant; add the flag of one:%s", len(runs), listRuns(runs))
	}
	return runs[0], runs[0].Err
}

// meantConfig is the config file whose run is meant, or "". One that was merely found, and is
// only a list of clusters, says nothing about that.
func (r *ctlRun) meantConfig() string {
	path := r.ConfigPath()
	if path != "" && cmp.Or(r.ConfigFile, r.Getenv("MQDUAL_CONFIG")) == "" {
		if cfg, err := config.Load(path, r.LookupEnv); err == nil && len(cfg.Consumers) == 0 && len(cfg.Clusters) > 0 {
			return ""
		}
	}
	return path
}

func sameFile(path, absolute string) bool {
	if full, err := filepath.Abs(path); err == nil && full == absolute {
		return true // The file may be gone.
	}
	first, firstErr := os.Stat(path)
	second, secondErr := os.Stat(absolute)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func hasConsumer(status control.Status, name control.Name) bool {
	return slices.ContainsFunc(status.Consumers, func(c control.Consumer) bool {
		return (name.Consumer == "" || name.Consumer == c.Consumer || name.Consumer == c.Cluster) && (name.Cluster == "" || name.Cluster == c.Cluster)
	})
}

func listRuns(runs []control.Found) string {
	var list strings.Builder
	for _, run := range runs {
		about := fmt.Sprint(run.Err)
		if run.Err == nil {
			names := make([]control.Name, len(run.Status.Consumers))
			for i, c := range run.Status.Consumers {
				names[i] = c.Name
			}
			about = describeProcess(run.Status.Process) + ": " + listNames(names)
		}
		fmt.Fprintf(&list, "\n  --control %s\n      %s", ui.Safe(run.Path), ui.Safe(about))
	}
	return list.String()
}
