// Package code finds the consumers that source code declares, by evaluating just enough of it.
package code

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/syntax"
)

// Index finds the code that other code refers to. Each method returns nil for what is not there.
type Index interface {
	// Declaring returns the JVM file that declares a top-level name in a package.
	Declaring(pkg, name string, from *syntax.File) *syntax.Class
	// Package returns a Go package of the repository.
	Package(importPath string, from *syntax.File) *syntax.Class
}

// Program is the files of one application that have to do with consumers.
type Program struct {
	index    Index
	versions Versions
	classes  []*syntax.Class
	lineages map[*syntax.Class][]*syntax.Class
	// distance is how many calls lie between a method and a consumer's creation or subscription.
	distance map[*syntax.Method]int
	// creating and subscribing are the names of those methods. creating also has their classes'.
	creating, subscribing map[string]bool
	creators              map[*syntax.Method]bool
}

// NewProgram takes JVM files and Go packages. Others are read through the index as they are needed.
func NewProgram(index Index, versions Versions, files []*syntax.Class) *Program {
	p := &Program{
		index: index, versions: versions, lineages: map[*syntax.Class][]*syntax.Class{}, distance: map[*syntax.Method]int{},
		creating: map[string]bool{}, subscribing: map[string]bool{}, creators: map[*syntax.Method]bool{},
	}
	for _, file := range files {
		p.classes = slices.AppendSeq(p.classes, file.All())
	}
	p.spread(p.creating, func(n *syntax.Node, file *syntax.File) bool { return clientCreatedBy(n, file) != nil })
	for method := range p.distance {
		p.creators[method] = true
	}
	p.spread(p.subscribing, func(n *syntax.Node, _ *syntax.File) bool {
		return n.Kind == syntax.Call && configuring().MatchString(n.Text)
	})
	return p
}

var configuring = lint.Pattern(`^([sS]ubscribe|setNamesrvAddr|setConsumerGroup|registerMessageListener)$`)

// spread finds the methods that hold a wanted node, then those that call them, and so on.
func (p *Program) spread(names map[string]bool, wanted func(*syntax.Node, *syntax.File) bool) {
	const farthest = 5
	for distance := range farthest {
		var reached []*syntax.Method
		for _, class := range p.classes {
			for _, method := range class.Methods {
				if _, known := p.distance[method]; !known && !method.Body.Walk(func(n *syntax.Node) bool {
					return !wanted(n, method.File) && !calls(n, names)
				}) {
					reached = append(reached, method)
				}
			}
		}
		for _, method := range reached {
			p.distance[method], names[method.Name] = distance, true
			if method.Class.Name != "" {
				names[method.Class.Name] = true
			}
		}
		if len(reached) == 0 {
			return
		}
	}
}

func calls(n *syntax.Node, names map[string]bool) bool {
	return (n.Kind == syntax.Call || n.Kind == syntax.New) && names[n.Text[strings.LastIndex(n.Text, ".")+1:]]
}

// leads reports whether code may create a consumer, or subscribe one.
func (p *Program) leads(code *syntax.Node, file *syntax.File) bool {
	return !code.Walk(func(n *syntax.Node) bool {
		return clientCreatedBy(n, file) == nil && !calls(n, p.creating) && !calls(n, p.subscribing) &&
			(n.Kind != syntax.Call || !configuring().MatchString(n.Text))
	})
}

// Wrappers are words that a file must hold if it calls code of the program that makes consumers.
func (p *Program) Wrappers() []string {
	words := map[string]bool{}
	for method := range p.distance {
		switch {
		case !p.creators[method] || method.Name == "main" || method.Name == "init" && method.File.Go:
		case method.File.Go && capitalized(method.Name):
			words["/"+path.Base(path.Dir(method.File.File))+`"`] = true
		case !method.File.Go:
			words[cmp.Or(method.Class.Name, method.Name)] = true
		}
	}
	return slices.Sorted(maps.Keys(words))
}
