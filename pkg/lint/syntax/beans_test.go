package syntax

import "testing"

var beanCases = []outlineCase{
	{"a bean", `<?xml version="1.0" encoding="GBK"?><beans><bean id="c" class="a.C" init-method="start">
		<constructor-arg value="${g}"/><property name="listener" ref="l"/></bean></beans>`,
		"c static = new C(<${g}>).also((it) -> [it.listener = l, it.start()])"},
	{"maps", `<beans><bean name="c" class="C"><property name="s"><map>
		<entry key="T"><value> A </value></entry><entry value-ref="l"><key><ref bean="k"/></key></entry><entry key-ref="k" value="B"/>
		</map></property><property name="p"><props><prop key="K">v</prop></props></property></bean></beans>`,
		"c static = new C().also((it) -> [it.s = new (<T>: <A>, k: l, k: <B>), it.p = new (<K>: <v>)])"},
	{"arguments by index", `<beans><bean id="c" class="C"><constructor-arg index="1" value="g"/><constructor-arg index="0" value="ns"/></bean></beans>`,
		"c static = new C(<ns>, <g>).also((it) -> [])"},
	{"the p namespace", `<beans xmlns:p="http://www.springframework.org/schema/p">
		<bean id="c" class="C" p:consumer-group="g" p:id="other" p:listener-ref="l"/></beans>`,
		"c static = new C().also((it) -> [it.consumerGroup = <g>, it.id = <other>, it.listener = l])"},
	{"profiles", `<beans><beans profile="dev, test"><bean id="c" class="C"/></beans></beans>`,
		`@Profile(value="dev | test") class beans7 []` + "\nc static = new C().also((it) -> [])"},
}

func TestBeans(t *testing.T) { checkOutlines(t, "a.xml", beanCases) }
func FuzzBeans(f *testing.F) { fuzz(f, "a.xml", beanCases) }

func TestAnElementKnowsItsPlace(t *testing.T) {
	root := mustParse(t, "a.xml", "<beans>\n  <!-- 中 -->\n  <bean id=\"c\" class=\"C\"/>\n</beans>")
	if at := root.File.At(root.Field("c").Init.Offset); at.Line != 3 || at.Column != 3 {
		t.Errorf("the bean is at %v", at)
	}
}
