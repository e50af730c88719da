package offsets_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

func (r outcome) without(text string) {
	r.Helper()
	if strings.Contains(r.stdout+r.stderr, text) {
		r.Fatalf("the output holds %q", text)
	}
}

func TestCopyingAGroupCountsTheSkipOnAQueueWithoutAnOffset(t *testing.T) {
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o, ahead := newOperator(t, c, 5, 5, none), c.Group(t)
		for _, queue := range c.Queues(t, o.topic) {
			c.SetOffset(t, ahead, queue, 5)
		}
		o.execute("group:"+ahead).want(4, "skips 5 messages")
		o.wantOffsets(5, none)
	})
}

func TestAReplayNamesTheConsumersThatWouldDropIt(t *testing.T) {
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 5, 3)
		configure := func(dedupe string) {
			o.write("mqdual.yaml", "timezone: UTC\nclusters: {prod: {name-server: '"+c.NameServer()+"', timeout: 1m}}\nconsumers:\n"+
				"  pay: {cluster: prod, group: "+o.group+", topics: {"+o.topic+": '*'}, dedupe: "+dedupe+"}\n")
		}
		configure("false")
		o.preview("earliest").want(0).without("deduplicates")
		configure("true")
		o.preview("latest").want(0).without("deduplicates")
		first := o.preview("earliest", "-o", "json", "--save", o.path("plan.json")).want(0).record().ReplayTimes.First
		advice := "mqdual ctl forget pay --since " + first.UTC().Format(time.RFC3339)
		o.preview("earliest").want(0, advice)
		o.again("apply", o.path("plan.json")).want(0, advice)
	})
}

func TestARefusalNeverSuggestsSomebodyElsesNameForOneThatIsRight(t *testing.T) {
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o, unused := newOperator(t, c, 0, 0), c.Group(t)
		o.run("--cluster", "prod", "-g", unused, "--to", "earliest").want(4, "name the topics with -t").without("did you mean")
		o.run("--cluster", "prod", "-g", o.group, "-t", "%DLQ%"+o.group, "--to", "earliest").want(4, "has no topic").without("did you mean")
		o.run("--cluster", "prod", "-g", o.group+"x", "--to", "earliest").want(4, `did you mean "`+o.group+`"`)
	})
}

func TestUsageThatWouldBeIgnoredOrIncompleteIsExplained(t *testing.T) {
	o := &operator{T: t, topic: "T", group: "G", folder: t.TempDir()}
	o.configure("name-server: 127.0.0.1:1")
	for _, target := range []string{"earliest", "group:old", "group:old@prod"} {
		o.preview(target, "--overlap", "1h").want(2, "--overlap applies only")
	}
	o.run("undo", "--cluster", "prod").want(2, "mqdual reset undo ID|FILE|last")
}
