package lint

import (
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/config"
)

// Deployment is a cluster and namespace that declarations name, with those declarations.
type Deployment struct {
	// Addresses are all that lead to it, each once, as written but without credentials. There are
	// none where they are unresolved.
	Addresses []string
	Namespace string
	// Env is the usual name of its environment, production first, or "". Envs are all of them.
	Env  string
	Envs []string
	// Unfit says why mqdual cannot use the addresses as they are, or is "".
	Unfit     string
	Consumers []*Consumer
}

// Leads reports whether one of the addresses is the deployment's.
func (d Deployment) Leads(addresses []string) bool {
	own := normalAddresses(strings.Join(d.Addresses, ";"))
	others := normalAddresses(strings.Join(addresses, ";"))
	return slices.ContainsFunc(others, func(address string) bool { return slices.Contains(own, address) })
}

// Deployments sorts declarations by where they run.
func (l *Linter) Deployments(consumers []Consumer) (deployments []Deployment) {
	for _, set := range split(l.place(consumers)[0], func(m member) string { return key(m.cluster, m.Namespace.Text) }) {
		envs := distinct(set, func(m member) string { return m.env })
		d := Deployment{Envs: slices.DeleteFunc(envs, func(env string) bool { return env == DefaultEnv })}
		if len(d.Envs) > 0 {
			d.Env = d.Envs[max(slices.IndexFunc(d.Envs, l.environments.IsProduction), 0)]
		}
		for _, m := range set {
			d.Consumers = append(d.Consumers, m.Consumer)
			for _, address := range config.SplitAddresses(withoutUserInfo(m.NameServer.Text)) {
				address = address[strings.LastIndexByte(address, '@')+1:]
				if m.located() && !d.Leads([]string{address}) {
					d.Addresses = append(d.Addresses, address)
				}
			}
		}
		if set[0].Namespace.Known() {
			d.Namespace = set[0].Namespace.Text
		}
		err := config.Cluster{NameServers: d.Addresses, Namespace: d.Namespace}.Validate()
		switch first := set[0]; {
		case !first.located():
			d.Unfit = "its name server is unresolved"
		case !first.Namespace.Known():
			d.Unfit = "its namespace is unresolved"
		case !slices.ContainsFunc(set, func(m member) bool { return !m.Proxy }):
			d.Unfit = "its address is a proxy's or a hosted endpoint, and mqdual needs the name servers"
		case slices.ContainsFunc(d.Addresses, isTemplate):
			d.Unfit = "its address is a sample's"
		case err != nil:
			d.Unfit = "it is not valid (" + err.Error() + ")"
		}
		deployments = append(deployments, d)
	}
	return deployments
}
