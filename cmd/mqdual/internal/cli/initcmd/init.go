// Package initcmd is `mqdual init`, which writes a first config.
package initcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/repo"
)

// draftCluster is a cluster on its way into a new config.
type draftCluster struct {
	lint.Deployment
	name string
	// brokers are set for a cluster that was asked, and denied if it wants keys that it did not get.
	brokers []cluster.Broker
	denied  bool
	// missing are the brokers that this machine has seen there before, which are pinned too.
	missing []*cluster.MissingBroker
	// unheard are the name servers that may know further brokers.
	unheard []*cluster.SilentNameServer
	// notes name the name servers that did not answer.
	notes []string
	// keys starts the names of the variables that hold its credentials.
	keys string
}

// Command is `mqdual init`.
func Command(env *base.Env) *cobra.Command {
	var toStdout bool
	command := &cobra.Command{
		Use:   "init [PATH...]",
		Short: "Write a first mqdual.yaml from running clusters or from a repository",
		Long: `Write a commented mqdual.yaml, or the file that --config names. It never overwrites a file.

Clusters given with -n are asked, and their brokers are pinned. Paths are read offline, as lint
reads them: their clusters and environments are taken over, and their consumers are written as
comments. Secrets are written as ${VARIABLE} references. With neither, init uses NAMESRV_ADDR, or
else reads the current folder.`,
		Example: `  mqdual init -n orders=ns1.example:9876 -n logistics=ns3.example:9876
  mqdual init billing/ shipping/
  mqdual init --stdout -n 'orders=ns1.example:9876;ns2.example:9876' .`,
		RunE: func(command *cobra.Command, paths []string) error {
			return initConfig(command.Context(), env, paths, toStdout)
		},
	}
	command.Flags().BoolVar(&toStdout, "stdout", false, "print the config, and write no file")
	return command
}

func initConfig(ctx context.Context, env *base.Env, paths []string, toStdout bool) error {
	file := cmp.Or(env.ConfigFile, env.Getenv("MQDUAL_CONFIG"), "mqdual.yaml")
	exists := config.Errorf("%s exists, and init never overwrites a file; name another with --config, or use --stdout", file)
	if _, err := os.Lstat(file); err == nil && !toStdout {
		return exists
	}
	specs, source := env.NameServers, "-n"
	if addresses := env.Getenv("NAMESRV_ADDR"); len(specs)+len(paths) == 0 && addresses != "" {
		specs, source = []string{addresses}, "NAMESRV_ADDR"
	} else if len(specs)+len(paths) == 0 {
		paths = []string{"."}
	}
	given := &config.Config{}
	if err := given.UseNameServers(specs, source, env.LookupEnv); err != nil {
		return err
	}
	env.Locate(given)
	found, unread, err := findDeployments(ctx, env, paths)
	if err != nil {
		return err
	}
	drafts, err := askClusters(ctx, env, given)
	if err != nil {
		return err
	}
	if drafts = addDeployments(drafts, found); len(drafts) == 0 {
		return errors.New("no consumer was found, so nothing was written; name a service's folder, or give -n NAME=HOST:9876")
	}
	for _, draft := range drafts {
		for _, note := range draft.notes {
			fmt.Fprintf(env.Err, "warning: %s: %s, so a broker that only it knows is not pinned\n", ui.Safe(draft.name), ui.Safe(note))
		}
		for _, silent := range draft.unheard {
			unread = errors.Join(unread, fmt.Errorf("cluster %s: %w", draft.name, silent))
		}
		for _, missing := range draft.missing {
			unread = errors.Join(unread, fmt.Errorf("cluster %s: %w", draft.name, missing))
		}
	}
	text := initText(drafts)
	if toStdout {
		_, err := fmt.Fprint(env.Out, text)
		return cmp.Or(err, unread)
	}
	if err := createFile(file, text); errors.Is(err, fs.ErrExist) {
		return exists
	} else if err != nil {
		return config.Errorf("cannot write the config: %v", err)
	}
	describeDrafts(env, file, drafts, paths)
	return unread
}

func createFile(name, text string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = cmp.Or(err, file.Close()); err != nil {
		os.Remove(name) // Half a file would stop the next try.
	}
	return err
}

// findDeployments reads paths offline. unread is an error that leaves the rest usable.
func findDeployments(ctx context.Context, env *base.Env, paths []string) (found []lint.Deployment, unread, err error) {
	linter, err := lint.New(&config.Config{})
	if err != nil {
		return nil, nil, err
	}
	// No variable is expanded, so that no value of this shell ends up in the file.
	read, err := repo.Read(ctx, paths, repo.Options{Excludes: linter.Excludes, Env: func(string) (string, bool) { return "", false }})
	if err != nil {
		return nil, nil, err
	}
	for _, problem := range read.Problems {
		unread = errors.Join(unread, fmt.Errorf("%s could not be read, so its clusters are left out: %s", problem.Location, problem.Message))
	}
	return linter.Deployments(read.Consumers), unread, nil
}

// askClusters identifies the clusters side by side, and refuses two names for one cluster.
func askClusters(ctx context.Context, env *base.Env, given *config.Config) ([]*draftCluster, error) {
	drafts, err := cluster.Each(given.ClusterNames(), func(name string) (*draftCluster, error) {
		settings := given.Clusters[name]
		reader, err := cluster.NewReader(settings)
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		var others []config.Cluster
		for _, other := range given.ClusterNames() {
			if other != name {
				others = append(others, given.Clusters[other])
			}
		}
		survey, _, err := change.Compare(ctx, reader, others, change.OtherClusterWait)
		if err != nil {
			return nil, err
		}
		if len(survey.Brokers) == 0 {
			return nil, fmt.Errorf("cluster %s: %w", name, cluster.ErrNoBrokers)
		}
		draft := &draftCluster{name: name, brokers: survey.View.Brokers, missing: survey.View.Missing, notes: survey.View.Notes()}
		draft.unheard = survey.View.Unheard
		draft.Addresses = settings.NameServers
		if settings.AccessKey != "" && env.Getenv(config.EnvPrefix(name)+"ACCESS_KEY") == "" {
			draft.keys = "MQDUAL_"
		}
		_, err = reader.Groups(ctx, draft.brokers[0])
		draft.denied = errors.Is(err, cluster.ErrDenied)
		return draft, nil
	})
	if errors.Is(err, wire.ErrClosed) {
		err = fmt.Errorf("%w\ninit cannot ask a cluster that enforces TLS; write its entry by hand, with tls: true", err)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was written: %w", err)
	}
	return drafts, nil
}

// addDeployments gives what was found to the clusters that were asked, or makes clusters of it.
func addDeployments(drafts []*draftCluster, found []lint.Deployment) []*draftCluster {
	asked, taken := slices.Clone(drafts), map[string]bool{}
	environments := lint.NewEnvironments(config.Lint{})
	for _, draft := range asked {
		if taken[draft.name] = true; draft.name != draft.Addresses[0] {
			draft.Env = environments.Usual(environments.Within(draft.name))
		}
	}
	for _, d := range found {
		if i := slices.IndexFunc(asked, func(c *draftCluster) bool { return d.Namespace == "" && d.Leads(c.Addresses) }); i >= 0 {
			asked[i].Env, asked[i].Envs = cmp.Or(asked[i].Env, d.Env), append(asked[i].Envs, d.Envs...)
			asked[i].Consumers = append(asked[i].Consumers, d.Consumers...)
			continue
		}
		parts := []string{d.Env, d.Namespace}
		alike := func(other lint.Deployment) bool {
			return other.Env == d.Env && other.Namespace == d.Namespace && !slices.Equal(other.Addresses, d.Addresses)
		}
		if len(d.Addresses) > 0 && d.Unfit == "" && (d.Env+d.Namespace == "" || slices.ContainsFunc(found, alike)) {
			host, _, _ := net.SplitHostPort(d.Addresses[0]) // Fit addresses are host:port.
			if net.ParseIP(host) == nil {
				host, _, _ = strings.Cut(host, ".")
			}
			parts = append(parts, host)
		}
		drafts = append(drafts, &draftCluster{Deployment: d, name: freeName(taken, "cluster", parts...)})
	}
	return drafts
}

// freeName makes a name that is easy to type, and takes it.
func freeName(taken map[string]bool, fallback string, parts ...string) string {
	wanted := cmp.Or(strings.Join(strings.FieldsFunc(strings.Join(parts, "-"), func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_'
	}), "-"), fallback)
	name := wanted
	for n := 2; taken[name]; n++ {
		name = fmt.Sprint(wanted, "-", n)
	}
	taken[name] = true
	return name
}

func describeDrafts(env *base.Env, file string, drafts []*draftCluster, paths []string) {
	fmt.Fprintf(env.Err, "Wrote %s.\n", ui.Safe(file))
	usable := false
	for _, d := range drafts {
		state := "found in the source, and not contacted: check the address"
		switch {
		case d.Unfit != "":
			state = "left as a comment, as " + d.Unfit
		case d.denied:
			state = fmt.Sprintf("%s pinned; it denies access, so export %sACCESS_KEY and %[2]sSECRET_KEY", words.Count(len(d.brokers)+len(d.missing), "broker"), d.keyPrefix())
		case d.brokers != nil:
			state = words.Count(len(d.brokers)+len(d.missing), "broker") + " pinned"
		}
		usable = usable || d.Unfit == ""
		fmt.Fprintf(env.Err, "  %s: %s\n", ui.Safe(d.name), ui.Safe(state))
	}
	command := "mqdual "
	if env.ConfigFile != "" && env.ConfigFile != "mqdual.yaml" {
		command += "--config " + env.ConfigFile + " "
	}
	next := "Next:"
	if !usable {
		next = "Fill in a cluster's name-server. Then:"
	}
	fmt.Fprintf(env.Err, "%s\n  %s\n  %s\n", next, ui.Safe(command+"lag"), ui.Safe(strings.TrimSpace(command+"lint --live "+strings.Join(paths, " "))))
}

func (d *draftCluster) keyPrefix() string { return cmp.Or(d.keys, config.EnvPrefix(d.name)) }
