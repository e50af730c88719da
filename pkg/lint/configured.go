package lint

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/config"
)

// configuredCluster is a cluster of the config, with what is needed to match declarations to it.
type configuredCluster struct {
	config.Cluster
	env       string
	addresses []string
	// others are the other configured clusters, asked or not.
	others []*configuredCluster
}

// configuredClusters are the clusters, by name.
func (l *Linter) configuredClusters(clusters map[string]config.Cluster) map[string]*configuredCluster {
	configuredClusters := map[string]*configuredCluster{}
	for name, c := range clusters {
		env := l.environments.Usual(cmp.Or(c.Env, DefaultEnv))
		configuredClusters[name] = &configuredCluster{Cluster: c, env: env, addresses: normalAddresses(strings.Join(c.NameServers, ";"))}
	}
	for _, s := range configuredClusters {
		s.others = slices.DeleteFunc(slices.Collect(maps.Values(configuredClusters)), func(other *configuredCluster) bool { return other == s })
	}
	return configuredClusters
}

// local spells a declaration's group or topic as the cluster's reader does. It is "" for a name
// outside the cluster's namespace.
func (s *configuredCluster) local(m member, name string) string {
	if prefix := m.Namespace.Text + "%"; m.Namespace.Text != "" && !strings.HasPrefix(name, prefix) {
		name = prefix + name
	}
	if bare, inside := strings.CutPrefix(name, s.Namespace+"%"); s.Namespace != "" && inside {
		return bare
	} else if s.Namespace != "" {
		return ""
	}
	return name
}

// group is a declaration's group on this cluster, or "".
func (s *configuredCluster) group(m member) string {
	if !m.named() || !m.Namespace.Known() {
		return ""
	}
	return s.local(m, m.Group.Text)
}

func (s *configuredCluster) topics(m member) (topics []string) {
	for _, topic := range slices.Sorted(maps.Keys(m.topics())) {
		if local := s.local(m, topic); local != "" {
			topics = append(topics, local)
		}
	}
	return topics
}

// addressed reports whether a declaration names one of the cluster's name servers.
func (s *configuredCluster) addressed(m member) bool {
	return slices.ContainsFunc(m.addresses, func(address string) bool { return slices.Contains(s.addresses, address) })
}

func (s *configuredCluster) addressedElsewhere(m member) bool {
	return !s.addressed(m) && slices.ContainsFunc(s.others, func(other *configuredCluster) bool { return other.addressed(m) })
}

// suits reports whether a declaration's environment may be the cluster's.
func (s *configuredCluster) suits(m member) bool {
	return s.env == DefaultEnv || m.env == DefaultEnv || m.env == s.env
}

// expects reports whether a declaration runs on the cluster: it names one of its name servers,
// or its own is unresolved and no other cluster suits it.
func (s *configuredCluster) expects(m member) bool {
	if m.located() {
		return s.addressed(m)
	}
	return s.suits(m) && !slices.ContainsFunc(s.others, func(other *configuredCluster) bool { return other.suits(m) })
}

// declared are the declarations that run on the cluster, by group.
func (s *configuredCluster) declared(members []member) map[string][]member {
	groups := map[string][]member{}
	for _, m := range members {
		if name := s.group(m); name != "" && s.expects(m) {
			groups[name] = append(groups[name], m)
		}
	}
	return groups
}

func (s *configuredCluster) allTopics(set []member) (topics []string) {
	for _, m := range set {
		topics = append(topics, s.topics(m)...)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Expected lists, by cluster and group, the topics that a model's declarations read on its
// configured clusters.
func (l *Linter) Expected(model *Model) map[string]map[string][]string {
	members, expected := l.place(model.Consumers)[0], map[string]map[string][]string{}
	for name, s := range l.configuredClusters(model.Configured) {
		expected[name] = map[string][]string{}
		for group, set := range s.declared(members) {
			expected[name][group] = s.allTopics(set)
		}
	}
	return expected
}
