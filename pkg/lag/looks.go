package lag

import (
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/config"
)

// Looks holds the newest look at each cluster, sorted by name.
type Looks []*Cluster

// Put adds a look, in place of an earlier one at its cluster.
func (l *Looks) Put(look *Cluster) {
	i, found := l.find(look.Name)
	if found {
		(*l)[i] = look
	} else {
		*l = slices.Insert(*l, i, look)
	}
}

// WithUnanswered returns the looks, and an Unanswered one for each of the clusters that has none.
func (l Looks) WithUnanswered(clusters []config.Cluster) Looks {
	all := slices.Clone(l)
	for _, settings := range clusters {
		if _, found := all.find(settings.Name); !found {
			all.Put(Unanswered(settings.Name))
		}
	}
	return all
}

func (l Looks) find(name string) (index int, found bool) {
	return slices.BinarySearchFunc(l, name, func(look *Cluster, name string) int { return strings.Compare(look.Name, name) })
}
