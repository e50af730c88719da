package repo

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/code"
	"github.com/mqdual/mqdual/pkg/lint/props"
)

// evaluate finds an application's consumers in each of its environments.
func (t *tree) evaluate(a *application) {
	a.found = nil
	if len(a.code) == 0 && !slices.ContainsFunc(a.documents, func(d document) bool { return d.matters }) {
		return
	}
	t.compile(a)
	d := newDeployments(t, a)
	var kept []string
	for _, name := range d.candidates() {
		// A profile such as "mysql" is an environment only if it changes a consumer.
		if found, distinct := d.run(name); distinct || d.declared[name] && t.environments.Is(name) {
			a.found = append(a.found, found...)
			kept = append(kept, name)
		}
	}
	// Beside profiles, the base files are an environment only where they may be the missing one.
	isProduction := t.environments.IsProduction
	if len(kept) > 0 && (len(d.active) > 0 || slices.ContainsFunc(kept, isProduction) &&
		slices.ContainsFunc(kept, func(name string) bool { return !isProduction(name) && t.environments.Is(name) })) {
		return
	}
	base, _ := d.run(lint.DefaultEnv)
	seen := map[string]bool{}
	for _, found := range a.found {
		seen[signature(found)] = seen[signature(found)] || !found.Off
	}
	isNew := func(c code.Found) bool { return !c.Off && c.Resolved() && c.NameServer.Known() && !seen[signature(c)] }
	if len(kept) == 0 || slices.ContainsFunc(base, isNew) {
		a.found = append(a.found, base...)
	}
}

func signature(c code.Found) string {
	texts := []string{c.ID, c.NameServer.Text, c.Namespace.Text, c.Group.Text}
	for _, s := range c.Subscriptions {
		texts = append(texts, s.Topic.Text, s.Filter.Text)
	}
	return fmt.Sprintf("%q", texts)
}

// deployments are the ways in which one application is configured.
type deployments struct {
	*tree
	app       *application
	documents []document
	// active are the profiles that the base files choose, and declared all that Spring's files name.
	active   []string
	declared map[string]bool
	// always are the profiles that every environment has.
	always []string
}

func newDeployments(t *tree, a *application) *deployments {
	d := &deployments{tree: t, app: a, documents: slices.Clone(a.documents), declared: map[string]bool{}}
	base := d.env([]string{lint.DefaultEnv}, "")
	if active := base.First("spring.profiles.active"); active.Known() {
		d.active = props.ProfileNames(active.Text)
	}
	// Of "dev,mq", one is the environment and the rest are parts of every environment.
	if len(d.active) > 1 {
		own := d.active[max(0, slices.IndexFunc(d.active, t.environments.Is))]
		d.always = slices.DeleteFunc(slices.Clone(d.active), func(name string) bool { return name == own || t.environments.Is(name) })
	}
	d.always = d.profiles(lint.DefaultEnv)[1:]
	names := slices.Concat(d.active, base.Children("spring.profiles.group"))
	for _, document := range d.documents {
		names = append(append(names, document.profile), props.ProfileNames(document.expression)...)
	}
	for _, name := range names {
		d.declared[name] = true
	}
	// A ConfigMap that names no environment is most likely production's. It does not apply to every environment.
	if i := slices.IndexFunc(names, t.environments.IsProduction); i >= 0 {
		for j, document := range d.documents {
			if document.variant != "" && document.env+document.profile+document.expression == "" {
				d.documents[j].env = names[i]
			}
		}
	}
	return d
}

// candidates are the names that may be environments, sorted.
func (d *deployments) candidates() []string {
	names := slices.Concat(slices.Sorted(maps.Keys(d.declared)), d.app.program.Profiles())
	suggest := func(name string) {
		if !slices.ContainsFunc(names, func(known string) bool { return d.environments.Usual(known) == d.environments.Usual(name) }) {
			names = append(names, name)
		}
	}
	for _, document := range d.documents {
		suggest(document.env)
	}
	for _, m := range d.app.modules[0].ancestry() {
		for _, profile := range m.profiles {
			if !slices.ContainsFunc(names, func(name string) bool { return d.chooses(profile, name) }) {
				suggest(profile.id)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Settings.Environments)) {
		if len(d.Settings.Environments[name].Variables) > 0 {
			suggest(name)
		}
	}
	parts := slices.Clone(d.always)
	for _, name := range names {
		parts = append(parts, d.profiles(name)[1:]...)
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == "" || name == lint.DefaultEnv || slices.Contains(parts, name) && !d.environments.Is(name)
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// chooses reports whether a Maven profile is that of an environment.
func (d *deployments) chooses(profile mavenProfile, name string) bool {
	return name != "" && (d.environments.Usual(profile.id) == d.environments.Usual(name) ||
		slices.ContainsFunc(profile.properties.Entries, func(e props.Entry) bool { return e.Text == name }))
}

// profiles are an environment's own, then those that it includes.
func (d *deployments) profiles(name string) []string {
	profiles := append([]string{name}, d.always...)
	for known := 0; known < len(profiles) && known < 100; {
		known = len(profiles)
		env := d.env(profiles, "")
		var lists []lint.Value
		for _, profile := range profiles {
			lists = append(lists, env.First("spring.profiles.group."+profile))
		}
		for _, document := range d.documents {
			if document.include != "" && d.applies(document, profiles) {
				lists = append(lists, env.Expand(lint.Value{Text: document.include}))
			}
		}
		for _, list := range lists {
			for _, included := range props.ProfileNames(list.Text) {
				if list.Known() && !slices.Contains(profiles, included) && !d.environments.Is(included) {
					profiles = append(profiles, included)
				}
			}
		}
	}
	return profiles
}

func (d *deployments) applies(document document, profiles []string) bool {
	return (document.profile == "" || slices.Contains(profiles, document.profile)) && props.Matches(document.expression, profiles) &&
		(document.env == "" || document.profile != "" || d.environments.Usual(document.env) == d.environments.Usual(profiles[0]))
}

// env stacks the documents that apply. variant chooses among the overlays, or is "" for none of them.
func (d *deployments) env(profiles []string, variant string) *props.Env {
	documents := slices.DeleteFunc(slices.Clone(d.documents), func(document document) bool {
		return !d.applies(document, profiles) || document.variant != "" && !slices.Contains(strings.Split(variant, "\n"), document.variant)
	})
	// The environment's own profile beats those that it includes, and they beat the base.
	specificity := func(document document) int {
		if document.profile == profiles[0] || document.profile == "" && document.env != "" {
			return len(profiles)
		}
		return slices.Index(profiles, document.profile)
	}
	slices.SortStableFunc(documents, func(a, b document) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(specificity(a), specificity(b)), cmp.Compare(a.order, b.order))
	})
	var layers []props.Layer
	everywhere := append([]string{lint.DefaultEnv}, d.always...)
	for _, document := range documents {
		document.Specific = !d.applies(document, everywhere)
		layers = append(layers, document.Layer)
	}
	shared := d.environments.Variables(lint.DefaultEnv)
	for key, text := range d.environments.Variables(profiles[0]) {
		layers = append(layers, props.Layer{Variables: true, Specific: shared[key] != text, Entries: []props.Entry{{Key: key, Text: text}}})
	}
	env := props.NewEnv(profiles, layers, d.maven(profiles[0]))
	for _, document := range d.documents {
		if !d.applies(document, profiles) {
			env.Inactive = append(env.Inactive, document.Layer)
		}
	}
	return env
}

func (d *deployments) maven(name string) (layers []props.Layer) {
	for _, m := range d.app.modules[0].ancestry() {
		layers = append(layers, m.properties)
		chosen := slices.IndexFunc(m.profiles, func(profile mavenProfile) bool { return d.chooses(profile, name) })
		for i, profile := range m.profiles {
			if i == chosen || chosen < 0 && profile.byDefault {
				profile.properties.Specific = i == chosen
				layers = append(layers, profile.properties)
			}
		}
	}
	return layers
}

// variants are the sets of overlays with which an environment is deployed, each joined by line
// breaks. Overlays go together unless they give one key different values.
func (d *deployments) variants(profiles []string) []string {
	values, order := map[string]map[string]string{}, []string{}
	for _, document := range d.documents {
		if document.variant == "" || !d.applies(document, profiles) {
			continue
		}
		if values[document.variant] == nil {
			values[document.variant] = map[string]string{}
			order = append(order, document.variant)
		}
		for _, entry := range document.Entries {
			values[document.variant][props.Relaxed(entry.Key)] = entry.Text
		}
	}
	sets := []string{""}
	taken := []map[string]string{{}}
	for _, variant := range order {
		i := slices.IndexFunc(taken, func(other map[string]string) bool {
			for key, text := range values[variant] {
				if known, ok := other[key]; ok && known != text {
					return false
				}
			}
			return true
		})
		if i < 0 {
			i = len(sets)
			sets = append(sets, "")
			taken = append(taken, map[string]string{})
		}
		sets[i] += variant + "\n"
		maps.Copy(taken[i], values[variant])
	}
	return sets
}

// run finds the consumers of one environment. distinct is set where they depend on it.
func (d *deployments) run(name string) (all []code.Found, distinct bool) {
	profiles := d.profiles(name)
	seen := map[string]bool{}
	for i, variant := range d.variants(profiles) {
		env := d.env(profiles, variant)
		found := d.app.program.Run(env)
		for _, consumer := range d.app.program.Configured(env, found, d.app.has(usesRocketMQ)) {
			consumer.ID = d.app.name + "#" + consumer.ID
			found = append(found, code.Found{Consumer: consumer})
		}
		for _, c := range found {
			c.Env = name
			c.App = cmp.Or(c.App, d.app.name)
			if c.Annotated && d.app.has(rewritesListeners) {
				c.Doubt = cmp.Or(c.Doubt, "the application rewrites its listeners at start")
			}
			if !seen[signature(c)] {
				seen[signature(c)] = true
				if i > 0 {
					c.App, c.ID = fmt.Sprint(c.App, "#", i), fmt.Sprint(c.ID, "#", i)
				}
				all = append(all, c)
			}
		}
		distinct = distinct || env.Distinct
	}
	return all, distinct
}
