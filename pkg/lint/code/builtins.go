package code

import (
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/props"
	"github.com/mqdual/mqdual/pkg/lint/syntax"
)

// builtin evaluates the library functions through which names usually pass.
func (m *machine) builtin(receiver value, c call) (value, bool) {
	if function := c.argument(len(c.arguments) - 1).function; function != nil {
		if result, ok := m.higherOrder(receiver, c, function); ok {
			return result, true
		}
	}
	if o := receiver.object; o != nil && (o.collection || o.prefix != "") {
		if result, ok := m.collectionMethod(receiver, c); ok {
			return result, true
		}
	}
	// "a".split(",") and strings.Split("a", ",") come to the same.
	operands := c.arguments
	if !receiver.null && !utilityClass().MatchString(receiver.Text) {
		operands = append([]value{receiver}, operands...)
	} else if result, ok := makeCollection(receiver.symbol(), c); ok {
		return result, true
	}
	if result, ok := m.setting(receiver, c); ok {
		return result, true
	}
	if receiver.object != nil && receiver.object.constructed {
		return builderMethod(receiver, c)
	}
	return textFunction(strings.ToLower(c.name), operands)
}

var utilityClass = lint.Pattern(`^\{(String|strings|primitive|fmt|Objects|Strings|Arrays|Collections|` +
	`Lists?|Maps?|Sets?|Stream|Immutable\w+|\w+Utils?)\}$`)

func (m *machine) higherOrder(receiver value, c call, function *closure) (value, bool) {
	switch c.name {
	case "apply":
		m.apply(function, nil, receiver.object)
		return receiver, true
	case "also":
		m.apply(function, []value{receiver}, nil)
		return receiver, true
	case "let":
		return m.apply(function, []value{receiver}, nil), true
	case "run":
		return m.apply(function, nil, receiver.object), true
	case "with":
		return m.apply(function, nil, c.argument(0).object), true
	case "lazy":
		return m.apply(function, nil, nil), true
	case "forEach":
		m.each(receiver, func(key, element value) {
			m.apply(function, []value{key, element}[2-min(2, max(1, len(function.lambda.Names))):], nil)
		})
		return unknown(), true
	}
	return value{}, false
}

func (m *machine) collectionMethod(receiver value, c call) (value, bool) {
	o := receiver.object
	switch c.name {
	case "put", "setProperty", "putIfAbsent":
		o.put(c.argument(0), c.argument(1))
	case "add":
		o.put(null(), c.argument(0))
	case "putAll", "addAll":
		for _, e := range m.entriesOf(c.argument(0)) {
			o.put(e.key, e.value)
		}
	case "get", "getProperty":
		if o.prefix != "" && c.argument(0).Known() {
			found, _ := m.bound(o.prefix+"."+c.argument(0).Text, o.class)
			return found, true
		}
		if found, ok := o.lookUp(c.argument(0).symbol()); ok {
			return found, true
		}
		return receiver.then(c.argument(0).symbol()), true
	case "keySet", "entrySet":
		list := listOf()
		for _, e := range m.entriesOf(receiver) {
			item := e.key
			if c.name == "entrySet" {
				item = wrap(&object{name: "Pair", entries: []entry{e}})
			}
			list.object.put(e.key, item)
		}
		return list, true
	case "values", "stream", "toList", "toTypedArray":
	default:
		return value{}, false
	}
	return receiver, true
}

func makeCollection(class string, c call) (value, bool) {
	switch c.name {
	case "singletonMap", "of", "asList", "singletonList", "singleton", "newArrayList", "newHashSet", "newHashMap",
		"NewNamesrvAddr", "listOf", "setOf", "arrayOf", "mutableListOf", "mapOf", "mutableMapOf", "hashMapOf":
	case "append":
		list := listOf()
		if first := c.argument(0); first.object != nil && first.object.collection {
			list.object.entries = slices.Clone(first.object.entries)
		}
		for _, item := range c.arguments[min(1, len(c.arguments)):] {
			list.object.put(null(), item)
		}
		return list, true
	case syntax.Spread:
		return c.argument(0), true
	default:
		return value{}, false
	}
	made := listOf()
	for i := 0; i < len(c.arguments); i++ {
		switch item := c.arguments[i]; {
		case c.name == "singletonMap" || strings.HasSuffix(class, "Map"):
			i++
			made.object.put(item, c.argument(i))
		case item.object != nil && (item.object.name == "Pair" || item.object.collection && len(c.arguments) == 1):
			made.object.entries = append(made.object.entries, item.object.entries...)
		default:
			made.object.put(null(), item)
		}
	}
	return made, true
}

// setting evaluates a look-up of a property, an environment variable or a flag.
func (m *machine) setting(receiver value, c call) (value, bool) {
	key, fallback := c.argument(0), c.argument(1)
	switch c.name {
	case "resolvePlaceholders", "resolveRequiredPlaceholders":
		return value{Value: m.env.Expand(key.Value)}, true
	case "getenv", "Getenv", "getProperty", "getRequiredProperty", "GetString", "GetStringSlice":
	case "String":
		if receiver.symbol() != "flag" {
			return value{}, false
		}
	default:
		return value{}, false
	}
	if !key.Known() {
		return receiver.then(c.name + "()"), true
	}
	if found, ok := m.env.Get(key.Text); ok {
		return value{Value: found}, true
	}
	if fallback.Known() && fallback.Text != "" {
		fallback.Assumed = true
		return fallback, true
	}
	return value{Value: props.Missing(key.Text)}, true
}

// builderMethod evaluates toString on a StringBuilder, whose appends are recorded as calls.
func builderMethod(receiver value, c call) (value, bool) {
	o := receiver.object
	if c.name == "name" && len(receiver.path) == 2 && o.class != nil {
		return text(receiver.symbol()), true // an enum's constant
	}
	if c.name != "toString" || o.name != "StringBuilder" && o.name != "StringBuffer" {
		return value{}, false
	}
	parts := slices.Clone(o.arguments)
	for _, appended := range o.calls {
		if appended.name != "append" || appended.perhaps {
			return unknown(), true
		}
		parts = append(parts, appended.argument(0))
	}
	return operate("+", parts), true
}

var formatVerb = lint.Pattern(`%[-+#\d.$]*[a-zA-Z%]`)

func textFunction(name string, operands []value) (value, bool) {
	first, second := argument(operands, 0), argument(operands, 1)
	changed := func(change func(string) string) (value, bool) {
		if first.Known() {
			first.Text = change(first.Text)
		}
		return first, true
	}
	switch name {
	case "tostring", "valueof", "string", "intern", "requirenonnull":
		return first, !first.null
	case "trim", "trimspace", "strip", "trimindent":
		return changed(strings.TrimSpace)
	case "touppercase", "uppercase", "toupper":
		return changed(strings.ToUpper)
	case "tolowercase", "lowercase", "tolower":
		return changed(strings.ToLower)
	case "concat":
		return operate("+", operands), true
	case "format", "sprintf", "formatted":
		return format(first, operands[min(1, len(operands)):]), true
	case "split":
		if !first.Known() {
			return value{Value: first.Value}, true
		}
		return splitText(first, strings.ReplaceAll(second.Text, `\`, "")), second.Known()
	case "join":
		if first.object != nil && first.object.collection {
			first, second = second, first
		} else if second.object == nil || !second.object.collection {
			second = listOf(operands[min(1, len(operands)):]...)
		}
		return value{Value: joinEntries(second.object.entries, first.Text)}, first.Known() && len(second.object.entries) > 0
	case "equals":
		return operate("==", operands), true
	case "isempty", "isblank", "isnullorempty", "isnullorblank":
		return boolean(first.null || strings.TrimSpace(first.Text) == ""), first.Known() || first.null
	case "isnotempty", "isnotblank", "hastext", "haslength":
		return boolean(!first.null && strings.TrimSpace(first.Text) != ""), first.Known() || first.null
	}
	return value{}, false
}

func format(layout value, operands []value) value {
	if !layout.Known() {
		return layout
	}
	parts := []value{{Value: lint.Value{Origins: layout.Origins}}}
	from := 0
	for _, verb := range formatVerb().FindAllStringIndex(layout.Text, -1) {
		filled := unknown()
		switch layout.Text[verb[0]+1 : verb[1]] {
		case "%":
			filled = text("%")
		case "s", "d", "v":
			filled = argument(operands, 0)
			operands = operands[min(1, len(operands)):]
		}
		parts = append(parts, text(layout.Text[from:verb[0]]), filled)
		from = verb[1]
	}
	return operate("+", append(parts, text(layout.Text[from:])))
}

func splitText(v value, separator string) value {
	list := listOf()
	for part := range strings.SplitSeq(v.Text, separator) {
		v.Text = strings.TrimSpace(part)
		list.object.put(null(), v)
	}
	return list
}
