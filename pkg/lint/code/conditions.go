package code

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint/props"
	"github.com/mqdual/mqdual/pkg/lint/syntax"
)

// condition says whether Spring makes a bean. The zero condition says that it does.
type condition struct {
	off bool
	// doubt says why that is not known.
	doubt string
}

func (c condition) and(other condition) condition {
	return condition{c.off || other.off, cmp.Or(c.doubt, other.doubt)}
}

func (m *machine) classCondition(class *syntax.Class) (c condition) {
	for ; class != nil; class = class.Outer {
		c = c.and(m.conditionOf(class.Annotations, newFrame(class, class.File, nil)))
	}
	return c
}

func (m *machine) conditionOf(annotations syntax.Annotations, f *frame) (c condition) {
	for _, annotation := range annotations {
		switch annotation.Name {
		case "Profile":
			expression := m.profileExpression(f, &annotation)
			on := props.Matches(expression, m.env.Profiles)
			m.env.Distinct = m.env.Distinct || on != props.Matches(expression, m.env.Profiles[1:])
			c = c.and(condition{off: !on})
		case "ConditionalOnProperty":
			c = c.and(m.propertyCondition(f, &annotation))
		case "ConditionalOnExpression", "Conditional":
			c = c.and(condition{doubt: "@" + annotation.Name + " may turn a consumer off"})
		}
	}
	return c
}

func (m *machine) profileExpression(f *frame, annotation *syntax.Annotation) string {
	profiles := m.attribute(f, annotation, "value").plain()
	if !profiles.Known() {
		return ""
	}
	return "(" + strings.ReplaceAll(profiles.Text, ";", ") | (") + ")"
}

func (m *machine) propertyCondition(f *frame, annotation *syntax.Annotation) (c condition) {
	prefix := m.attribute(f, annotation, "prefix").plain()
	wanted := m.attribute(f, annotation, "havingValue").plain()
	for name := range strings.SplitSeq(m.attribute(f, annotation, "name", "value").plain().Text, ";") {
		key := strings.TrimPrefix(strings.TrimSuffix(prefix.Text, ".")+"."+name, ".")
		switch actual, set := m.env.Get(key); {
		case !set && m.attribute(f, annotation, "matchIfMissing").is("true"):
		case !set && m.env.SetElsewhere(key):
			c.off = true
		case !set || !actual.Known() || !wanted.Known():
			// A config centre may set it, so the consumer is listed, but proves no fault.
			c.doubt = "a consumer runs only if " + key + " turns it on"
		case wanted.Text == "":
			c.off = c.off || strings.EqualFold(actual.Text, "false")
		default:
			c.off = c.off || !strings.EqualFold(actual.Text, wanted.Text)
		}
	}
	return c
}

// Profiles are those that the program's @Profile annotations ask for.
func (p *Program) Profiles() (names []string) {
	m := p.machine(props.NewEnv([]string{""}, nil, nil))
	for _, class := range p.classes {
		annotations := slices.Clone(class.Annotations)
		for _, method := range class.Methods {
			annotations = append(annotations, method.Annotations...)
		}
		for _, annotation := range annotations {
			if annotation.Name == "Profile" {
				names = append(names, props.ProfileNames(m.profileExpression(newFrame(class, class.File, nil), &annotation))...)
			}
		}
	}
	return names
}
