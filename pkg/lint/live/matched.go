package live

import (
	"slices"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
)

// CheckMatched returns a *config.Error for a glob that matches no group that Read found. It blames
// no glob while a cluster could not be read whole, since the group may be there.
func CheckMatched(model *lint.Model, globs []string) error {
	for _, glob := range globs {
		matches := func(g *lint.Group) bool { return config.MatchGlob(glob, g.Name) }
		mayMatch := func(c *lint.Cluster) bool { return !c.Whole || slices.ContainsFunc(c.Groups, matches) }
		if !slices.ContainsFunc(model.Clusters, mayMatch) {
			return config.Errorf("no group matches %q; mqdual lag lists the groups", glob)
		}
	}
	return nil
}
