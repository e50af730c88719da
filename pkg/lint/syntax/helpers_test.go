package syntax

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/lint"
)

// parse picks the reader by the file's name.
func parse(name, text string) (*Class, error) {
	source := lint.NewSource(name, []byte(text))
	switch {
	case strings.HasSuffix(name, ".go"):
		pkg := &Class{}
		return pkg, ParseGo(source, pkg)
	case strings.HasSuffix(name, ".xml"):
		return ParseBeans(source)
	}
	return ParseJVM(source)
}

func mustParse(t testing.TB, name, text string) *Class {
	t.Helper()
	root, err := parse(name, text)
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// show writes a tree as code. What is unknown is ?, and a placeholder text is in <>.
func show(n *Node) string {
	if n == nil {
		return ""
	}
	args := make([]string, len(n.Args))
	for i, arg := range n.Args {
		args[i] = show(arg)
	}
	list, receiver := strings.Join(args, ", "), ""
	if n.On != nil {
		receiver = show(n.On) + "."
	}
	switch n.Kind {
	case Literal:
		return strconv.Quote(n.Text)
	case Nil:
		return "nil"
	case Name, Member:
		return receiver + n.Text
	case Call:
		return receiver + n.Text + "(" + list + ")"
	case New:
		return "new " + receiver + n.Text + "(" + list + ")"
	case Labeled:
		return show(n.On) + ": " + list
	case Operator:
		return n.Text + "(" + list + ")"
	case Declare:
		return n.Text + " := " + list
	case Assign:
		return show(n.On) + " = " + list
	case Return:
		return "return " + list
	case If:
		return "if " + show(n.On) + " " + args[0] + " else " + args[1]
	case Each:
		return "each " + strings.Join(n.Names, ",") + " of " + show(n.On) + " " + list
	case Lambda:
		return "(" + strings.Join(n.Names, ",") + ") -> [" + list + "]"
	case Block:
		return "{" + strings.Join(args, "; ") + "}"
	case Expand:
		return "<" + n.Text + ">"
	}
	return strings.TrimSuffix("?("+list+")", "()")
}

func showAnnotations(annotations Annotations) (text string) {
	for _, a := range annotations {
		var arguments []string
		for _, name := range slices.Sorted(maps.Keys(a.Arguments)) {
			arguments = append(arguments, name+"="+show(a.Arguments[name]))
		}
		text += "@" + a.Name + "(" + strings.Join(arguments, ", ") + ") "
	}
	return text
}

func showVariable(v *Variable) string {
	text := showAnnotations(v.Annotations) + v.Name
	for _, part := range []struct {
		shown bool
		text  string
	}{{v.Type != "", ":" + v.Type}, {v.Rest, "..."}, {v.Static, " static"}, {v.Key != "", " key " + v.Key}, {v.Init != nil, " = " + show(v.Init)}} {
		if part.shown {
			text += part.text
		}
	}
	return text
}

// outline has a line for each class, field and method.
func outline(root *Class) string {
	var lines []string
	for class := range root.All() {
		if class.Name != "" || class.Annotations != nil {
			lines = append(lines, fmt.Sprintf("%sclass %s %v", showAnnotations(class.Annotations), class.Name, class.Supers))
		}
		for _, field := range class.Fields {
			lines = append(lines, showVariable(field))
		}
		for _, m := range class.Methods {
			var parameters []string
			for _, parameter := range m.Parameters {
				parameters = append(parameters, showVariable(parameter))
			}
			lines = append(lines, strings.TrimSpace(showAnnotations(m.Annotations)+m.Name+"("+strings.Join(parameters, ", ")+") "+show(m.Body)))
		}
	}
	return strings.Join(lines, "\n")
}

// outlineCase is a source and the outline that it must give.
type outlineCase struct{ name, source, want string }

func checkOutlines(t *testing.T, file string, cases []outlineCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if got := outline(mustParse(t, file, c.source)); got != c.want {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
		})
	}
}

// walkAll visits every node of a file.
func walkAll(root *Class, visit func(*Node)) {
	var trees []*Node
	for class := range root.All() {
		annotations, variables := slices.Clone(class.Annotations), slices.Clone(class.Fields)
		for _, m := range class.Methods {
			trees = append(trees, m.Body)
			annotations = append(annotations, m.Annotations...)
			variables = append(variables, m.Parameters...)
		}
		for _, v := range variables {
			trees = append(trees, v.Init)
			annotations = append(annotations, v.Annotations...)
		}
		for _, a := range annotations {
			trees = slices.AppendSeq(trees, maps.Values(a.Arguments))
		}
	}
	for _, tree := range trees {
		tree.Walk(func(n *Node) bool {
			visit(n)
			return true
		})
	}
}

// checkShape holds any parsed file to what the comments on the kinds promise, which readers rely on.
func checkShape(t *testing.T, name, text string) {
	root, err := parse(name, text)
	if err != nil {
		return
	}
	argumentCounts := map[Kind]int{Labeled: 1, Declare: 1, Assign: 1, Return: 1, If: 2}
	walkAll(root, func(n *Node) {
		count, fixed := argumentCounts[n.Kind]
		switch {
		case slices.Contains(n.Args, nil), fixed && len(n.Args) != count:
			t.Fatalf("a node of kind %d has the arguments %v", n.Kind, n.Args)
		case n.On == nil && slices.Contains([]Kind{Member, Labeled, Assign, If, Each}, n.Kind):
			t.Fatalf("a node of kind %d is on nothing", n.Kind)
		case n.Kind == Each && len(n.Names) != 2:
			t.Fatalf("a loop has the names %q", n.Names)
		case n.Offset < 0 || n.Offset > len(root.File.Text):
			t.Fatalf("%s is at offset %d of %d", show(n), n.Offset, len(root.File.Text))
		}
	})
}

func fuzz(f *testing.F, file string, seeds []outlineCase) {
	for _, seed := range seeds {
		f.Add(seed.source)
		f.Add(seed.source[:len(seed.source)/2])
	}
	f.Fuzz(func(t *testing.T, text string) { checkShape(t, file, text) })
}
