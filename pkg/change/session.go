package change

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// Options describe a Session.
type Options struct {
	Config *config.Config
	// Clusters are names or globs. There is no default, even where only one cluster is configured.
	Clusters []string
	// Write is set unless the plan is only previewed. A preview takes no lock, and needs no State.
	Write bool
	State State
	// Confirmed names the clusters whose confirmation is given in advance. With any, nobody is taken
	// to read the preview: nothing is asked, and stricter limits apply.
	Confirmed []string
	Limits    Limits
}

func (o Options) unattended() bool { return len(o.Confirmed) > 0 }

// Cluster is a cluster whose identity has been checked. Steps are planned with its Reader.
type Cluster struct {
	Reader   *cluster.Reader
	Identity Identity
	// Notes say what could not be checked.
	Notes []string
	// Named is false for a cluster that only a glob has selected.
	Named bool

	writer *cluster.Writer
}

// Session holds the connections and the locks of one command.
type Session struct {
	options  Options
	clusters []*Cluster
	// others are the further clusters that the session reads.
	others    []*Cluster
	connected bool
	locks     locks
}

// Open selects the clusters, and contacts none of them.
func Open(options Options) (*Session, error) {
	names, err := SelectClusters(options.Config, options.Clusters)
	if err != nil {
		return nil, err
	}
	s := &Session{options: options, locks: locks{state: options.State}}
	for _, name := range names {
		c, err := s.newCluster(name)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.clusters = append(s.clusters, c)
	}
	return s, nil
}

// SelectClusters returns the names that Options.Clusters stands for, sorted.
func SelectClusters(cfg *config.Config, patterns []string) ([]string, error) {
	known := cfg.ClusterNames()
	if len(known) == 0 {
		return nil, config.ErrNoClusters
	}
	if len(patterns) == 0 {
		return nil, RefuseFor(&UnnamedError{Known: known}, "no cluster is named, and this command never picks one")
	}
	var names []string
	for _, pattern := range patterns {
		if !config.IsGlob(pattern) || slices.Contains(known, pattern) {
			names = append(names, pattern)
			continue
		}
		if err := config.CheckGlob(pattern); err != nil {
			return nil, config.Errorf("%v", err)
		}
		matched := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !config.MatchGlob(pattern, name) })
		if len(matched) == 0 {
			return nil, Refuse("The clusters are: "+strings.Join(known, ", ")+".", "no cluster matches %s", pattern)
		}
		names = append(names, matched...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (s *Session) newCluster(name string) (*Cluster, error) {
	settings, err := s.options.Config.Cluster(name)
	if err != nil {
		return nil, err
	}
	writer, err := cluster.NewWriter(settings)
	if err != nil {
		return nil, err
	}
	return &Cluster{Reader: writer.Reader, Named: slices.Contains(s.options.Clusters, name), writer: writer}, nil
}

// Close ends the connections, and releases the locks.
func (s *Session) Close() {
	s.locks.release()
	for _, c := range slices.Concat(s.clusters, s.others) {
		c.Reader.Close()
	}
}

// Settings are those of the selected clusters, sorted by name.
func (s *Session) Settings() []config.Cluster {
	settings := make([]config.Cluster, len(s.clusters))
	for i, c := range s.clusters {
		settings[i] = c.Reader.Config()
	}
	return settings
}

func (s *Session) names() []string {
	var names []string
	for _, settings := range s.Settings() {
		names = append(names, settings.Name)
	}
	return names
}

// clusterOf finds a recorded step's cluster by its brokers, since a name proves nothing. It may be nil.
func (s *Session) clusterOf(step Record) *Cluster {
	for _, c := range s.clusters {
		if c.Identity.Same(step.Head().Identity) {
			return c
		}
	}
	return nil
}

// Connect checks the identity of the selected clusters, and returns them sorted by name.
func (s *Session) Connect(ctx context.Context) ([]*Cluster, error) {
	if s.connected {
		return s.clusters, nil
	}
	for _, name := range s.options.Confirmed {
		if s.options.Write && !slices.Contains(s.names(), name) {
			return nil, wrongName(name, s.names())
		}
	}
	err := errors.Join(cluster.Map(s.clusters, func(c *Cluster) error { return s.identify(ctx, c) })...)
	if err != nil {
		return nil, err
	}
	s.connected = true
	return s.clusters, nil
}

// Read checks the identity of a further cluster, which a plan depends on and does not change.
func (s *Session) Read(ctx context.Context, name string) (*Cluster, error) {
	c, err := s.newCluster(name)
	if err != nil {
		return nil, err
	}
	c.writer = nil
	s.others = append(s.others, c)
	return c, s.identify(ctx, c)
}

// identify checks who a cluster really is, also against the other configured ones.
func (s *Session) identify(ctx context.Context, c *Cluster) (err error) {
	var others []config.Cluster
	for _, name := range s.options.Config.ClusterNames() {
		if name != c.Reader.Config().Name {
			others = append(others, s.options.Config.Clusters[name])
		}
	}
	c.Identity, c.Notes, err = identify(ctx, c.Reader, others, OtherClusterWait)
	return err
}
