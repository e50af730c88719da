package code

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/props"
	"github.com/mqdual/mqdual/pkg/lint/syntax"
)

// Found is a consumer of the program. Its App is "", or names a main function that runs it alone.
type Found struct {
	lint.Consumer
	// Bare is set for a consumer that its own file leaves unresolved, and a caller may complete.
	Bare bool
	// Annotated is set for a consumer that an annotation declares.
	Annotated bool
	// Off is set for a consumer that a profile or a property turns off.
	Off bool
}

// Open reports whether the callers of the code may know more about the consumer.
func (f Found) Open() bool {
	return !f.Annotated && (!f.Resolved() || strings.HasPrefix(f.NameServer.Text, "{") ||
		slices.ContainsFunc(f.Subscriptions, func(s lint.Subscription) bool { return !s.Topic.Known() }))
}

func (p *Program) machine(env *props.Env) *machine {
	return &machine{
		Program: p, env: env, steps: entrySteps,
		statics: map[*syntax.Variable]value{}, beans: map[*syntax.Class]*object{}, instances: map[*syntax.Class][]*object{},
		evaluated: map[*syntax.Variable]bool{}, ran: map[*syntax.Method]bool{},
	}
}

// Run finds the consumers in one environment.
func (p *Program) Run(env *props.Env) (found []Found) {
	m := p.machine(env)
	m.runMethods(true)
	for _, class := range p.classes {
		for _, field := range class.Fields {
			if !m.evaluated[field] && p.leads(field.Init, field.File) {
				m.enter(class, field.File, field.Name, func() { m.member(newFrame(class, field.File, nil), wrap(m.bean(class)), field.Name) })
			}
		}
	}
	if len(m.created) > 0 {
		m.runMethods(false)
	}
	for _, c := range m.created {
		m.steps = entrySteps
		consumer := lint.Consumer{
			ID: c.at.String() + c.trail, At: c.at, Via: c.via, App: c.process, Doubt: c.doubt,
			Settings: map[lint.Setting]lint.Value{},
		}
		c.client(m, c.object, &consumer)
		if c.object.replaced {
			if len(consumer.Subscriptions) == 0 {
				continue
			}
			consumer.Doubt = "the code makes either this consumer or another"
		}
		found = append(found, Found{Consumer: consumer, Off: c.off, Bare: c.entry.File == c.at.File && !consumer.Resolved()})
	}
	for _, class := range p.classes {
		m.steps = entrySteps
		if consumer, on := m.annotated(class); consumer.ID != "" {
			found = append(found, Found{Consumer: consumer, Annotated: true, Off: !on})
		}
	}
	return found
}

// runMethods runs the methods that create consumers, or else those that subscribe them. The
// outermost go first, so that a helper runs with its callers' arguments, and alone only if it has none.
func (m *machine) runMethods(creating bool) {
	type entryPoint struct {
		class  *syntax.Class
		method *syntax.Method
		rank   int
	}
	var entries []entryPoint
	for _, class := range m.classes {
		for height, ancestor := range m.lineage(class) {
			for _, method := range ancestor.Methods {
				if distance, leads := m.distance[method]; leads && m.creators[method] == creating {
					entries = append(entries, entryPoint{class, method, distance*100 + height})
				}
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b entryPoint) int { return cmp.Compare(b.rank, a.rank) })
	for _, e := range entries {
		inherited := e.method.Class != e.class
		if inherited && m.method(e.class, e.method.Name, len(e.method.Parameters)) != e.method {
			continue
		}
		file := e.method.File
		if inherited {
			file = e.class.File
		}
		m.enter(e.class, file, e.method.Name, func() { m.runOnInstances(e.class, e.method, inherited) })
	}
}

// runOnInstances runs a method as a container would: on the instances that the code made and did
// not start, or else on the class's one bean.
func (m *machine) runOnInstances(class *syntax.Class, method *syntax.Method, inherited bool) {
	if m.ran[method] && !inherited && len(m.instances[class]) == 0 {
		return
	}
	if method.Name == "main" {
		m.context.process = method.File.File
	}
	trail, ran := m.context.trail, m.ran[method]
	for i, instance := range m.instances[class] {
		if !instance.started && method.Name != class.Name && (m.creators[method] || !ran) {
			m.context.trail = trail + "[" + strconv.Itoa(i) + "]"
			m.invoke(method, instance, nil)
		}
	}
	m.context.trail = trail
	if m.ran[method] && (!inherited || len(m.instances[class]) > 0) {
		return
	}
	if bean := m.bean(class); !m.ran[method] || inherited && (!bean.started || !m.creators[method]) {
		m.invoke(method, bean, nil)
	}
}

func (m *machine) enter(class *syntax.Class, file *syntax.File, name string, run func()) {
	m.steps, m.doubt = entrySteps, 0
	m.context = context{trail: " " + class.Name + "." + name, entry: file, condition: m.classCondition(class)}
	if file.Go && file.Package == "main" {
		m.context.process = path.Dir(file.File)
	}
	run()
}

func (m *machine) create(kind client, f *frame, n *syntax.Node, arguments []value) value {
	o := &object{name: n.Text, constructed: true, doubt: m.doubt}
	for _, given := range arguments {
		if given.object != nil && given.object.collection { // It is read now, and may be changed for the next consumer.
			copied := *given.object
			given.object = &copied
			copied.entries = slices.Clone(copied.entries)
		}
		o.arguments = append(o.arguments, given)
	}
	if len(m.created) < maxEntries {
		c := creation{m.context, kind, o, f.file.At(n.Offset)}
		c.entry = cmp.Or(c.entry, f.file)
		m.created = append(m.created, c)
	}
	return wrap(o)
}

// creation is a consumer's object, and how the code came to make it.
type creation struct {
	context
	client client
	object *object
	at     lint.Location
}
