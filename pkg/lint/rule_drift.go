package lint

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/group"
)

// declares reports whether a live member's subscription may be that of a declaration.
func (s *configuredCluster) declares(declared, live member) bool {
	if !declared.topicsKnown() {
		return true
	}
	filters := live.filters()
	for topic, filter := range declared.filters() {
		if !filter.Equal(filters[s.local(declared, topic)]) {
			return false
		}
	}
	return slices.Equal(s.topics(declared), slices.Sorted(maps.Keys(filters)))
}

// declarationsOf sorts the declarations that bear on a live group into the cluster's own, and
// those of other environments, where the same consumer may have another group.
func (s *ruleInput) declarationsOf(c liveCluster, name string) (own, others []member) {
	named := keep(s.members, func(m member) bool { return c.group(m) == name })
	own = keep(named, func(m member) bool { return c.suits(m) && !c.addressedElsewhere(m) })
	if addressed := keep(own, c.addressed); len(addressed) > 0 {
		envs := distinct(addressed, func(m member) string { return m.env })
		own = keep(own, func(m member) bool { return c.addressed(m) || m.env == DefaultEnv || slices.Contains(envs, m.env) })
	}
	ids := distinct(named, func(m member) string { return m.ID })
	return own, keep(s.members, func(m member) bool {
		return slices.Contains(ids, m.ID) && !slices.ContainsFunc(own, func(o member) bool { return o.Consumer == m.Consumer })
	})
}

func declaredLiveDrift(s *ruleInput, c liveCluster, g *Group) (faults []fault) {
	connected := keep(c.connected[g.Name], member.topicsKnown)
	if len(connected) == 0 {
		return nil
	}
	own, others := s.declarationsOf(c, g.Name)
	for _, variant := range split(connected, func(m member) string { return group.Describe(m.filters()) }) {
		live := variant[0]
		fits := func(declared member) bool { return c.declares(declared, live) }
		foreign := keep(others, func(m member) bool { return m.topicsKnown() && fits(m) })
		elsewhere := keep(foreign, func(m member) bool { return m.env != DefaultEnv && m.env != c.env })
		// With no declaration for this cluster, only a known environment makes a match suspect.
		if slices.ContainsFunc(own, fits) || len(own) == 0 && (len(elsewhere) == 0 || c.env == DefaultEnv || len(elsewhere) < len(foreign)) {
			continue
		}
		reads := group.Describe(live.filters())
		f := fault{
			members: slices.Concat(own, elsewhere, variant), subject: reads,
			message: fmt.Sprintf("%s of group %q subscribed to %s, which matches no declaration of the group",
				words.Count(len(variant), "member"), g.Name, reads),
			fix: "stop it if it does not belong here; otherwise deploy what the repository declares, or declare what runs",
			cite: func(m member) (string, []Value) {
				if m.Client != nil {
					return "reads " + reads, nil
				}
				return fmt.Sprintf("in %s reads %s", m.Env, group.Describe(m.filters())), subscriptionValues(m, slices.Collect(maps.Keys(m.topics())))
			},
		}
		if len(elsewhere) > 0 {
			f.message = fmt.Sprintf("%s of group %q subscribed to %s, as is declared for %s and not for this cluster: "+
				"it takes this cluster's messages",
				words.Count(len(variant), "member"), g.Name, reads, list(distinct(elsewhere, func(m member) string { return m.Env })))
			f.fix = "stop it, and point it at its own environment's name server and group"
		}
		if len(own) == 0 {
			f.doubt = "the group has no declaration for " + c.Config.Env
		}
		faults = append(faults, f)
	}
	return faults
}
