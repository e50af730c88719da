package discover

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"unicode"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/lint"
)

// Merge adds each deployment to the asked cluster that its addresses lead to, or else makes a
// cluster of it. It changes the asked clusters, and returns them first.
func Merge(asked []*Cluster, deployments []lint.Deployment) []*Cluster {
	names := Names{}
	environments := lint.NewEnvironments(config.Lint{})
	for _, c := range asked {
		names[c.Name] = true
		if c.Name != c.Addresses[0] { // A name that the user chose may hold the environment's.
			c.Env = environments.Usual(environments.Within(c.Name))
		}
	}
	all := slices.Clone(asked)
	for _, d := range deployments {
		i := slices.IndexFunc(asked, func(c *Cluster) bool { return d.Namespace == "" && d.Leads(c.Addresses) })
		if i < 0 {
			all = append(all, &Cluster{Deployment: d, Name: names.Take("cluster", nameParts(d, deployments)...)})
			continue
		}
		c := asked[i]
		c.Env = cmp.Or(c.Env, d.Env)
		c.Envs = append(c.Envs, d.Envs...)
		c.Consumers = append(c.Consumers, d.Consumers...)
	}
	return all
}

// nameParts are a deployment's environment and namespace, and its host where those do not tell it from the others.
func nameParts(d lint.Deployment, all []lint.Deployment) []string {
	parts := []string{d.Env, d.Namespace}
	alike := func(other lint.Deployment) bool {
		return other.Env == d.Env && other.Namespace == d.Namespace && !slices.Equal(other.Addresses, d.Addresses)
	}
	needsHost := d.Env+d.Namespace == "" || slices.ContainsFunc(all, alike)
	if !needsHost || len(d.Addresses) == 0 || d.Unfit != "" {
		return parts
	}
	host, _, _ := net.SplitHostPort(d.Addresses[0]) // An address that is not host:port is Unfit.
	if net.ParseIP(host) == nil {
		host, _, _ = strings.Cut(host, ".")
	}
	return append(parts, host)
}

// Names holds the names that are taken.
type Names map[string]bool

// Take returns a free name made of the parts' ASCII letters, digits and underscores, or of fallback
// where they have none.
func (taken Names) Take(fallback string, parts ...string) string {
	separates := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_'
	}
	fields := strings.FieldsFunc(strings.Join(parts, "-"), separates)
	wanted := cmp.Or(strings.Join(fields, "-"), fallback)
	name := wanted
	for n := 2; taken[name]; n++ {
		name = fmt.Sprint(wanted, "-", n)
	}
	taken[name] = true
	return name
}
