package syntax

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint"
)

// ParseBeans reads Spring XML as the code that it stands for: each bean is a field.
func ParseBeans(source *lint.Source) (*Class, error) {
	root, err := ParseXML(source)
	if err != nil {
		return nil, err
	}
	class := &Class{File: &File{Source: source, Imports: map[string]string{}}}
	addBeans(class, root)
	return class, nil
}

// addBeans reads a <beans> element. One within it becomes a nested class, as it may have a profile of its own.
func addBeans(class *Class, beans *Element) {
	profiles := strings.FieldsFunc(beans.Attributes["profile"], func(r rune) bool { return strings.ContainsRune(",; ", r) })
	if len(profiles) > 0 {
		expression := node(Literal, strings.Join(profiles, " | "), beans.Offset)
		class.Annotations = Annotations{{Name: "Profile", Arguments: map[string]*Node{"value": expression}, Offset: beans.Offset}}
	}
	for _, element := range beans.Children {
		switch element.Name {
		case "bean":
			name := cmp.Or(element.Attributes["id"], element.Attributes["name"], strconv.Itoa(element.Offset))
			class.Fields = append(class.Fields, &Variable{Name: name, Init: beanValue(element, class.File), Static: true, File: class.File})
		case "beans":
			nested := &Class{Name: "beans" + strconv.Itoa(element.Offset), File: class.File, Outer: class}
			class.Nested = append(class.Nested, nested)
			addBeans(nested, element)
		}
	}
}

func beanValue(e *Element, file *File) *Node {
	switch e.Name {
	case "bean":
		return bean(e, file)
	case "ref":
		return node(Name, e.Attributes["bean"], e.Offset)
	case "value":
		return node(Expand, e.Text, e.Offset)
	case "prop":
		return on(Labeled, node(Expand, e.Attributes["key"], e.Offset), "", node(Expand, e.Text, e.Offset))
	case "entry":
		key := node(Expand, e.Attributes["key"], e.Offset)
		if bean, referred := e.Attributes["key-ref"]; referred {
			key = node(Name, bean, e.Offset)
		} else if e.Child("key").Name != "" {
			key = heldValue(e.Child("key"), file)
		}
		return on(Labeled, key, "", heldValue(e, file))
	}
	collection := node(New, "", e.Offset)
	for _, child := range e.Children {
		collection.Args = append(collection.Args, beanValue(child, file))
	}
	return collection
}

// heldValue is the value of a property, an argument or an entry.
func heldValue(e *Element, file *File) *Node {
	if text, ok := e.Attributes["value"]; ok {
		return node(Expand, text, e.Offset)
	}
	if last := len(e.Children) - 1; last >= 0 && e.Children[last].Name != "key" {
		return beanValue(e.Children[last], file)
	}
	return node(Name, cmp.Or(e.Attributes["ref"], e.Attributes["value-ref"]), e.Offset)
}

func bean(e *Element, file *File) *Node {
	name := lastName(e.Attributes["class"])
	file.Imports[name] = e.Attributes["class"]
	created := node(New, name, e.Offset, constructorArguments(e, file)...)
	setUp := &Node{Kind: Lambda, Names: []string{"it"}}
	set := func(property string, value *Node, offset int) {
		setUp.Args = append(setUp.Args, on(Assign, on(Member, node(Name, "it", offset), property), "", value))
	}
	for _, attribute := range e.Qualified {
		if attribute.Name.Space != propertyNamespace {
			continue
		}
		if property, referred := strings.CutSuffix(attribute.Name.Local, "-ref"); referred {
			set(camelCase(property), node(Name, attribute.Value, e.Offset), e.Offset)
		} else {
			set(camelCase(property), node(Expand, attribute.Value, e.Offset), e.Offset)
		}
	}
	for _, child := range e.Children {
		if child.Name == "property" {
			set(child.Attributes["name"], heldValue(child, file), child.Offset)
		}
	}
	if start := e.Attributes["init-method"]; start != "" {
		setUp.Args = append(setUp.Args, on(Call, node(Name, "it", e.Offset), start))
	}
	return on(Call, created, "also", setUp)
}

// propertyNamespace is that of attributes such as p:consumerGroup, which set a property.
const propertyNamespace = "http://www.springframework.org/schema/p"

func camelCase(dashed string) string {
	words := strings.Split(dashed, "-")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

// constructorArguments puts those with an index in their places, and the others in the gaps.
func constructorArguments(bean *Element, file *File) []*Node {
	given := slices.DeleteFunc(slices.Clone(bean.Children), func(e *Element) bool { return e.Name != "constructor-arg" })
	arguments := make([]*Node, len(given))
	var others []*Node
	for _, e := range given {
		index, err := strconv.Atoi(e.Attributes["index"])
		if err == nil && index >= 0 && index < len(arguments) && arguments[index] == nil {
			arguments[index] = heldValue(e, file)
		} else {
			others = append(others, heldValue(e, file))
		}
	}
	for i := range arguments {
		if arguments[i] == nil {
			arguments[i] = others[0]
			others = others[1:]
		}
	}
	return arguments
}
