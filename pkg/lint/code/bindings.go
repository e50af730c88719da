package code

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint"
	"github.com/mqdual/mqdual/pkg/lint/props"
)

const (
	stream = "spring.cloud.stream."
	// Binder is the artifact of Spring Cloud Stream's binder.
	Binder = "spring-cloud-starter-stream-rocketmq"
	// BinderBOM is the artifact that usually sets the binder's version.
	BinderBOM = "spring-cloud-alibaba-dependencies"
)

var (
	functionBinding = lint.Pattern(`^(.+)-(in|out)-\d+$`)
	inputName       = lint.Pattern(`(?i)input|consum|sink|receiv|subscri|(^|[-_])in([-_]|\d|$)`)
	outputName      = lint.Pattern(`(?i)output|produc(er|e$)|source|send|publish|(^|[-_])out([-_]|\d|$)`)
)

// bindings reads Spring Cloud Stream's input bindings.
func (m *machine) bindings() (found []lint.Consumer) {
	for _, name := range m.env.Children(stream + "bindings") {
		common := stream + "bindings." + name + "."
		own := []string{stream + "rocketmq.bindings." + name + ".consumer.", stream + "rocketmq.default.consumer."}
		binder := m.env.First(common+"binder", stream+"default-binder").Text
		if !m.isInput(name) || !m.isRocketMQBinder(binder) || strings.EqualFold(m.env.First(under(own, "enabled")...).Text, "false") {
			continue
		}
		c := lint.Consumer{ID: common, At: m.env.Where(common + "destination"), Settings: map[lint.Setting]lint.Value{}}
		if c.At.Line == 0 {
			c.At = m.env.Where(common + "group")
		}
		if c.At.Line == 0 {
			continue
		}
		filter := m.bindingOptions(&c, own)
		destination := m.env.First(common + "destination").Or(lint.Value{Text: name})
		for _, topic := range m.entriesOf(value{Value: destination}) {
			subscribe(&c, topic.value, filter, false)
		}
		if !destination.Known() {
			subscribe(&c, value{Value: destination}, filter, false)
		}
		c.Group = m.env.First(common+"group", stream+"default.group")
		if c.Group.Empty() {
			c.Group = props.Missing(common + "group")
			if m.binderWithin("2021.0.4", "2021.1") || m.binderWithin("2022.0", "9999.0") {
				c.Group = lint.Join(lint.Value{Text: "anonymous_"}, c.Subscriptions[0].Topic)
			}
		}
		m.bindingServer(&c, own, binder)
		found = append(found, c)
	}
	return found
}

func (m *machine) isInput(name string) bool {
	for _, class := range m.classes {
		for _, method := range class.Methods {
			for _, annotation := range method.Annotations {
				if annotation.Name != "Input" && annotation.Name != "Output" && annotation.Name != "StreamListener" {
					continue
				}
				channel := m.attribute(newFrame(class, class.File, nil), &annotation, "value", "target").or(lint.Value{Text: method.Name})
				if props.Relaxed(channel.Text) == props.Relaxed(name) {
					return annotation.Name != "Output"
				}
			}
		}
	}
	for _, function := range m.env.Children(stream + "function.bindings") {
		if m.env.First(stream+"function.bindings."+function).Text == name {
			name = function
		}
	}
	if match := functionBinding().FindStringSubmatch(name); match != nil {
		// Only the functions that the definition lists are bound.
		definition := m.env.First("spring.cloud.function.definition", stream+"function.definition")
		functions := strings.Split(strings.NewReplacer("|", "", ",", "", " ", "").Replace(props.Relaxed(definition.Text)), ";")
		return match[2] == "in" && (definition.Empty() || !definition.Known() || strings.Contains(definition.Text, ",") ||
			slices.Contains(functions, props.Relaxed(strings.ReplaceAll(match[1], "|", ""))))
	}
	has := func(side string) bool {
		return len(m.env.Children(stream+"bindings."+name+"."+side))+len(m.env.Children(stream+"rocketmq.bindings."+name+"."+side)) > 0
	}
	return !has("producer") && !outputName().MatchString(name) && (has("consumer") || inputName().MatchString(name))
}

func (m *machine) isRocketMQBinder(binder string) bool {
	if binder != "" {
		return strings.EqualFold(m.env.First(stream+"binders."+binder+".type").Or(lint.Value{Text: binder}).Text, "rocketmq")
	}
	_, depends := m.versions[Binder]
	return depends || len(m.env.Children(stream+"rocketmq")) > 0 ||
		slices.ContainsFunc(m.env.Children(stream+"binders"), m.isRocketMQBinder)
}

func (m *machine) binderWithin(from, to string) bool {
	if m.versions[Binder] != "" {
		return m.versions.Within(Binder, from, to)
	}
	return m.versions.Within(BinderBOM, from, to)
}

// bindingOptions reads the keys that the binder's two generations spell differently, and returns
// the filter. Where the generation is not known, a key of either counts.
func (m *machine) bindingOptions(c *lint.Consumer, prefixes []string) lint.Value {
	isOld := m.binderWithin("0.0", "2.2.7") || m.binderWithin("2020.0", "2021.0") || m.binderWithin("2021.1", "2022.0")
	isNew := !isOld && m.binderWithin("0.0", "9999.0")
	read := func(key string, ignored bool, instead, effect string) lint.Value {
		given := m.env.First(under(prefixes, key)...)
		if !ignored || given.Empty() {
			return given
		}
		if !slices.Contains([]string{"false", "clustering", "*"}, strings.ToLower(given.Text)) && len(given.Origins) > 0 {
			c.Ignored = append(c.Ignored, lint.Remark{
				At:      given.Origins[0],
				Message: fmt.Sprintf("this version of the binder does not know the key %s, so %s", key, effect),
				Fix:     "use " + instead,
			})
		}
		return lint.Value{}
	}
	orNull := func(v lint.Value) value {
		if v.Empty() {
			return null()
		}
		return value{Value: v}
	}
	const (
		unfiltered = "the consumer receives every message"
		clustered  = "the consumer does not broadcast"
		unordered  = "messages are handled out of order"
	)
	model := read("message-model", isOld, "broadcasting: true", clustered).
		Or(read("broadcasting", isNew, "messageModel: BROADCASTING", clustered))
	choose(c, lint.MessageModel, orNull(model),
		"clustering", lint.Clustering, "false", lint.Clustering, "broadcasting", lint.Broadcasting, "true", lint.Broadcasting)
	order := read("push.orderly", isOld, "orderly", unordered).Or(read("orderly", isNew, "push.orderly", unordered))
	choose(c, lint.Ordering, orNull(order), "false", lint.Concurrent, "true", lint.Orderly)
	if retries := m.env.First(under(prefixes, "push.max-reconsume-times")...); !isOld {
		chooseRetries(c, orNull(retries))
	}
	tags := read("tags", isNew, "subscription", unfiltered)
	if sql := read("sql", isNew, "subscription, with sql: in front", unfiltered); !sql.Empty() {
		tags = typedFilter(sql, text("sql"))
	}
	return read("subscription", isOld, "tags or sql", unfiltered).Or(tags)
}

func (m *machine) bindingServer(c *lint.Consumer, own []string, binder string) {
	const shared = stream + "rocketmq.binder."
	private := stream + "binders." + binder + ".environment." + shared + "name-server"
	c.NameServer = m.env.First(own[0]+"name-server", private, shared+"name-server", shared+"namesrv-addr", "rocketmq.name-server")
	c.Namespace = m.env.First(own[0]+"namespace", shared+"namespace")
	if at := m.env.Where(private); at.Line > 0 && m.env.Where(own[0]+"name-server").Line == 0 {
		c.Ignored = append(c.Ignored, lint.Remark{
			At: at,
			Message: "users report that the binder ignores a name server in binders." + binder + ".environment, " +
				"so the binding may read another cluster",
			Fix: "set name-server under the binding's own rocketmq.bindings.NAME.consumer too",
		})
	}
	fallback := lint.Value{Text: "127.0.0.1:9876", Assumed: true}
	if slices.ContainsFunc([]string{"spring.cloud.nacos", "spring.cloud.config", "spring.cloud.consul", "apollo"}, func(centre string) bool {
		return len(m.env.Children(centre)) > 0
	}) {
		fallback = props.Missing(shared + "name-server")
	}
	c.NameServer = c.NameServer.Or(fallback)
}
