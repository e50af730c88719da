package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

func renamed(s *ruleInput) (faults []fault) {
	identity := func(m member) string { return key(m.env, m.cluster, m.groupKey()) }
	// alone keeps the members whose group the other revision lacks, in any environment.
	alone := func(members, others []member) []member {
		present := map[string]bool{}
		for _, m := range others {
			present[identity(m)] = true
			present[key("", m.cluster, m.groupKey())] = true
		}
		return keep(members, func(m member) bool {
			env := m.env
			if env == DefaultEnv {
				env = ""
			}
			return m.named() && m.Namespace.Known() && !m.Broadcasts() &&
				!present[key(env, m.cluster, m.groupKey())] && !present[key(DefaultEnv, m.cluster, m.groupKey())]
		})
	}
	gone := alone(s.before, s.members)
	for _, m := range alone(s.members, s.before) {
		old, found := predecessor(m, s.before, gone)
		if !found {
			continue
		}
		target := "-n " + shellescape.Quote("target="+m.server()) + " --cluster target"
		if names := s.clusterNames(m); len(names) > 0 {
			target = "--cluster " + shellescape.Quote(names[0])
		} else if !m.located() {
			target = "--cluster CLUSTER"
		}
		from := old.groupKey()
		to := m.groupKey()
		prefix := strings.TrimSuffix(m.groupKey(), m.Group.Text)
		names := s.clusterNames(m)
		if len(names) > 0 && s.config.Clusters[names[0]].Namespace == m.Namespace.Text && old.Namespace.Text == m.Namespace.Text {
			from = old.Group.Text
			to = m.Group.Text
			prefix = ""
		}
		var commands []string
		for _, topic := range sharedTopics(old, m) {
			commands = append(commands, fmt.Sprintf("mqdual reset %s -g %s -t %s --to %s --create --execute",
				target, shellescape.Quote(to), shellescape.Quote(prefix+topic), shellescape.Quote("group:"+from)))
		}
		faults = append(faults, fault{
			members: []member{m}, subject: from, cite: citeGroup,
			message: fmt.Sprintf("group %q was %q: the new group has no offsets, so it replays or skips the backlog", m.groupKey(), old.groupKey()),
			fix:     "stop the old consumers, then before the new ones start: " + strings.Join(commands, " && "),
		})
	}
	return faults
}

// predecessor finds the declaration that m replaced: the one in its file, or else one of its
// application whose group is gone.
func predecessor(m member, before, gone []member) (old member, found bool) {
	candidate := func(old member) bool {
		return old.named() && old.Namespace.Known() && old.groupKey() != m.groupKey() && old.cluster == m.cluster &&
			(old.env == m.env || old.env == DefaultEnv || m.env == DefaultEnv) && len(sharedTopics(old, m)) > 0
	}
	sameDeclaration := func(old member) bool { return old.ID == m.ID }
	for _, search := range []struct {
		among   []member
		matches func(member) bool
	}{
		{gone, sameDeclaration},
		{gone, func(old member) bool { return old.At.File == m.At.File }},
		{before, func(old member) bool {
			// One member left a group that goes on. Its file must not have had others on the topic.
			return sameDeclaration(old) && !slices.ContainsFunc(before, func(other member) bool {
				return other.At.File == m.At.File && other.ID != m.ID && len(sharedTopics(other, m)) > 0
			})
		}},
		{gone, func(old member) bool { return old.App == m.App }},
	} {
		if i := slices.IndexFunc(search.among, func(old member) bool { return search.matches(old) && candidate(old) }); i >= 0 {
			return search.among[i], true
		}
	}
	return old, false
}

func sharedTopics(a, b member) []string {
	return slices.Sorted(maps.Keys(only(a.topics(), slices.Collect(maps.Keys(b.topics())))))
}
