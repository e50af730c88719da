package offsets_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// stored returns a sample of the journal's formats, as if it had been written just now for other names.
func stored(t *testing.T, name string, oldAndNew ...string) string {
	data, err := os.ReadFile(testbed.Source("testdata/formats/journal/" + name))
	if err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer(oldAndNew...).Replace(string(data))
	// The samples' messages are older than any here, which would mean that the queues were made anew.
	return regexp.MustCompile(`"time": "[^"]+"`).ReplaceAllString(text, `"time": "`+pause().Format(time.RFC3339Nano)+`"`)
}

func (o *operator) putInJournal(id, text string) {
	if err := os.MkdirAll(o.path("state/resets"), 0o700); err != nil {
		o.Fatal(err)
	}
	o.write(filepath.Join("state/resets", id+".json"), text)
}

func TestPlansAndEntriesOfVersion1AreAppliedListedAndUndone(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		o := newOperator(t, c, 10, 8, 6)
		master := c.Masters(t)[testbed.BrokerA]
		names := []string{"PAYMENTS", o.topic, "billing", o.group, "mq1.example:10911", master, "mq2.example:10911", master}
		o.again("apply", o.write("plan.json", stored(t, "plan-v1.json", names...))).want(0)
		o.wantOffsets(2, 2)

		const id = "20270104-172724-89cfab"
		o = o.elsewhere()
		o.putInJournal(id, stored(t, "reset-verified-v1.json", names...))
		o.mqdual("history").want(0, id, o.group, "verified")
		o.mqdual("undo", id, "--cluster", "prod", "--confirm", "prod", "--allow-skip").want(0)
		o.wantOffsets(8, 6)
		o.run("history").want(0, "undone by")
	})
}

func TestAListOfVersion2IsListedAndUndone(t *testing.T) {
	t.Parallel()
	s := newService(t, "invoice", "refunds")
	s.executeAll("offset:2").want(0)
	v4, v5 := s.groups[0].cluster, s.groups[2].cluster
	s.configure("name-server: "+v4.NameServer(), "other: {name-server: "+v5.NameServer()+", timeout: 1m}")
	text := stored(t, "reset-v2.json", "PAYMENTS", s.topic, "REFUNDS", s.topic, "billing_", s.prefix,
		"mq1.example:10911", v4.Masters(t)[testbed.BrokerA], "mq2.example:10911", v5.Masters(t)[testbed.BrokerA])
	id := outcome{T: t, stdout: text}.entry().ID
	s.putInJournal(id, text)
	s.mqdual("history").want(0, id, "eu, us")
	s.both("undo", id, "--allow-skip").want(0)
	s.wantAll(8, 6)
}
