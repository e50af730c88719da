package reconcile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/clitest"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// twoTopics is a topic of one name on two clusters, v4 and v5, with different numbers of queues.
type twoTopics struct {
	t          *testing.T
	topic      string
	v4, v5     *testbed.Cluster
	sim4, sim5 *sim.Cluster
}

func realTopics(t *testing.T) *twoTopics {
	p := &twoTopics{t: t}
	p.v4, p.v5 = testbed.Pair(t)
	return p.create()
}

func simulatedTopics(t *testing.T) *twoTopics {
	p := &twoTopics{t: t}
	p.sim4, p.v4 = simtest.Start(t, sim.Options{})
	p.sim5, p.v5 = simtest.Start(t, sim.Options{Version5: true, Brokers: 2})
	p.v4.Config.Name, p.v5.Config.Name = "v4", "v5"
	return p.create()
}

func (p *twoTopics) create() *twoTopics {
	p.topic = p.v4.Topic(p.t, 2)
	p.v5.CreateTopic(p.t, p.topic, 3)
	return p
}

func (p *twoTopics) reconcile(args ...string) *clitest.Call {
	return clitest.Start(p.t, clitest.PatientYAML(p.v4, p.v5), append([]string{"reconcile", "v4/" + p.topic, "v5/" + p.topic, "--grace", "0s"}, args...)...)
}

// finds checks the exit code and the differences of a JSON report, each as "KIND SIDE KEY".
func (p *twoTopics) finds(code int, want []string, args ...string) gjson.Result {
	p.t.Helper()
	r := p.reconcile(append(args, "-o", "json")...).Ends(p.t, code)
	if !gjson.Valid(r.Stdout.String()) {
		p.t.Fatalf("no JSON:\n%s", r)
	}
	report := gjson.Parse(r.Stdout.String())
	var got []string
	for _, d := range report.Get("differences").Array() {
		side, _, _ := strings.Cut(d.Get("side").String(), "/")
		got = append(got, strings.Join(strings.Fields(d.Get("kind").String()+" "+side+" "+d.Get("key").String()), " "))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		p.t.Errorf("found %q, want %q:\n%s", got, want, r)
	}
	return report
}

// identified are messages given as "ID" or "ID=BODY".
func identified(specs ...string) (messages []testbed.Message) {
	for _, spec := range specs {
		id, body, _ := strings.Cut(spec, "=")
		messages = append(messages, testbed.Message{ID: id, Body: "body " + body})
	}
	return messages
}

// instant is a time after all that was stored so far, and before all that will be.
func instant() string {
	time.Sleep(2 * time.Millisecond)
	return fmt.Sprint(time.Now().UnixMilli())
}

func TestReconcileNamesEveryKindOfDifference(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	p.finds(0, nil)
	common := identified("twice-on-both", "twice-on-both", "batch=1", "batch=2")
	for i := range 500 {
		common = append(common, identified(fmt.Sprint("m", i))...)
	}
	p.v4.Send(t, p.topic, common...)
	slices.Reverse(common)
	p.v5.Send(t, p.topic, common...)
	p.reconcile().Ends(t, 0, "Reading 504 messages on v4/", "The topics are equal", "order was not compared", "repeated equally often")

	p.v4.Send(t, p.topic, identified("lost", "again", "changed=a", "batch=3", "\x1b[2J\u009b")...)
	p.v5.Send(t, p.topic, identified("stray", "again", "again", "changed=b")...)
	want := []string{"missing v5 lost", "missing v5 batch", "missing v5 \x1b[2J\u009b", "missing v4 stray", "duplicated v5 again", "different changed"}
	report := p.finds(1, want)
	if got := report.Get(`[complete,equal,different,sides.#.messages,sides.#.missing,sides.#.duplicated]`).Raw; got != "[true,false,1,[509,508],[1,3],[0,1]]" {
		t.Errorf("the figures are %s", got)
	}
	r := p.reconcile().Ends(t, 1, "missing on v5/"+p.topic+" lost", "different in body changed", "copies 1 and 2", "6 differences")
	if clitest.HasControlCode(r.String() + report.Raw) {
		t.Errorf("an id reached the terminal raw: %q", r.String()+report.Raw)
	}
	if offsets := p.v5.Offsets(t, "TOOLS_CONSUMER", p.topic); len(offsets) > 0 {
		t.Errorf("it committed %v", offsets)
	}
}

func TestReconcilePairsADualWriteByBusinessKey(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	event := func(order, state string) testbed.Message {
		return testbed.Message{Body: fmt.Sprintf(`{"order":%q,"state":%q}`, order, state), Keys: []string{order}, Tag: state}
	}
	both := []testbed.Message{event("o-1", "NEW"), event("o-1", "PAID"), event("o-2", "NEW"), {Body: "keyless"}}
	p.v4.Send(t, p.topic, both...)
	p.v5.Send(t, p.topic, both...)
	p.reconcile().Ends(t, 1, "try --key keys")
	p.reconcile("--key", "keys").Ends(t, 0, "1 message without the key")

	p.v4.Send(t, p.topic, event("o-2", "PAID"), event("o-3", "NEW"), testbed.Message{ID: "bare", Body: "keyless too"})
	p.v5.Send(t, p.topic, event("o-3", "PAID"))
	for _, key := range []string{"keys", "json:order"} {
		p.finds(1, []string{"missing v5 o-2", "different o-3", "missing v5 bare"}, "--key", key)
	}
	p.finds(1, []string{"missing v5 o-3"}, "--key", "keys", "--filter", "NEW")
	p.reconcile("--key", "json:ordre").Ends(t, 2, "has the key json:ordre")
}

func TestReconcileLooksBeyondBothEdges(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	p.v4.Send(t, p.topic, identified("early", "only-before", "early-changed=a")...)
	from := instant()
	p.v5.Send(t, p.topic, identified("early", "early-changed=b")...)
	p.v4.Send(t, p.topic, identified("late", "lost")...)
	to := instant()
	p.v5.Send(t, p.topic, identified("late", "only-after")...)
	p.finds(1, []string{"missing v5 lost", "different early-changed"}, "--from", from, "--to", to)
	// Later counterparts are found however small the margin.
	p.finds(1, []string{"missing v5 lost", "missing v4 early", "missing v4 early-changed"}, "--from", from, "--to", to, "--margin", "0s")
}

// bridged is a copy as the bridge makes it.
func bridged(m testbed.Message, firstStored int64) testbed.Message {
	m.Properties = map[string]string{message.PropertyFirstStored: fmt.Sprint(firstStored), message.PropertyBridge: "bridge"}
	return m
}

func TestReconcileFindsLateCopiesInTheIndexWithoutReadingAllSince(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	originals := identified("late", "lost", "changed=a")
	p.v4.SendTo(t, testbed.Queue(p.topic, 0), originals...)
	stored, to := p.v4.Read(t, testbed.Queue(p.topic, 0))[0].StoredMillis, instant()
	p.v5.Send(t, p.topic, testbed.Numbered(3500, "A")...)
	p.v5.Send(t, p.topic, bridged(originals[0], stored), bridged(identified("changed=b")[0], stored))
	clitest.AwaitIndex(t, p.v5)
	p.finds(1, []string{"missing v5 lost", "different changed"}, "--to", to, "--margin", "0s")
	if r := p.reconcile("--to", to, "--margin", "0s").Ends(t, 1, `(group "bridge") may be behind`); r.Says("Reading up to") {
		t.Errorf("it read the later messages:\n%s", r)
	}
}

func TestReconcileAgreesWithTheRealBridge(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	p.v4.Send(t, p.topic, testbed.Numbered(10, "A")...)
	from := instant()
	p.v4.Send(t, p.topic, testbed.Numbered(100, "A")...)
	to := instant()
	p.v4.Send(t, p.topic, testbed.Numbered(10, "A")...)
	theRange := []string{"--from", from, "--to", to, "--margin", "0s"}
	p.reconcile(theRange...).Ends(t, 1, "100 differences")

	yaml := clitest.PatientYAML(p.v4, p.v5) + fmt.Sprintf(
		"consumers:\n  bridge: {cluster: v4, group: %s, topics: {%s: '*'}, from: earliest, sink: {rocketmq: {cluster: v5}}}\n", p.v4.Group(t), p.topic)
	file := filepath.Join(t.TempDir(), "bridge.yaml")
	if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	if bridge := testbed.Mqdual(t, "run", "--config", file, "--until-drained"); bridge.Wait(t) != 0 {
		t.Fatal(bridge)
	}
	clitest.AwaitIndex(t, p.v5)
	for _, margin := range []string{"0s", "1m"} {
		if counts := p.finds(0, nil, append(theRange, "--margin", margin)...).Get("sides.#.messages").Raw; counts != "[100,100]" {
			t.Errorf("with a margin of %s it counted %s", margin, counts)
		}
	}
}

func TestReconcileWaitsForTheNewest(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	p.v4.Send(t, p.topic, identified("on-its-way")...)
	r := p.reconcile("--grace", "90s")
	r.Await(t, "Waiting up to 1m30s")
	p.v5.Send(t, p.topic, identified("on-its-way")...)
	p.v4.Send(t, p.topic, identified("after-the-range")...)
	r.Ends(t, 0, "The topics are equal")
}

func TestReconcileFollowReportsWhatStaysUnmatched(t *testing.T) {
	t.Parallel()
	p := realTopics(t)
	p.v4.Send(t, p.topic, identified("before-the-start")...)
	instant()
	r := p.reconcile("--follow", "--grace", "300ms")
	r.Await(t, "Reading")
	p.v4.Send(t, p.topic, identified("slow", "lost")...)
	r.Await(t, "missing on v5/"+p.topic+" slow")
	r.Await(t, "missing on v5/"+p.topic+" lost")
	p.v5.Send(t, p.topic, identified("slow")...)
	r.Await(t, "settled slow")
	r.Stop()
	if r.Ends(t, 1, "1 unmatched after the grace time"); len(r.Stdout.Lines()) != 3 {
		t.Errorf("want three lines:\n%s", r)
	}
}

// storeAt stores a message that is some time old. A copy's original is older still.
func (p *twoTopics) storeAt(broker *sim.Broker, id string, at time.Time, original ...time.Time) {
	properties := message.Properties("").With(message.PropertyUniqueKey, id)
	for _, first := range original {
		properties = properties.With(message.PropertyFirstStored, fmt.Sprint(first.UnixMilli()))
	}
	broker.Store(message.Message{Topic: p.topic, Body: []byte("x"), Properties: properties, StoredMillis: at.UnixMilli()}, 0)
}

func TestReconcileGoesByTheOriginalsTimeAcrossALaggingBridge(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	source, target, start := p.sim4.Brokers[0], p.sim5.Brokers[0], time.Now().Add(-10*time.Hour)
	// One message every 10 s for 8 hours, each bridged 90 minutes later.
	for i := range 8 * 360 {
		id, at := fmt.Sprint("m", i), start.Add(time.Duration(i)*10*time.Second)
		p.storeAt(source, id, at)
		if i != 100 && i != 800 {
			p.storeAt(target, id, at.Add(90*time.Minute), at)
		}
		if i == 1443 {
			p.storeAt(target, "m1439", at.Add(90*time.Minute), at.Add(-40*time.Second))
		}
	}
	hour := func(n time.Duration) []string {
		return []string{"--from", fmt.Sprint(start.Add(n * time.Hour).UnixMilli()), "--to", fmt.Sprint(start.Add((n + 1) * time.Hour).UnixMilli())}
	}
	if report := p.finds(0, nil, hour(1)...); report.Get("sides.#.messages").Raw != "[360,360]" || !strings.Contains(report.Get("notes").Raw, "from before it") {
		t.Errorf("the second hour: %s", report.Raw)
	}
	p.finds(1, []string{"missing v5 m800"}, hour(2)...)
	p.finds(1, []string{"duplicated v5 m1439"}, hour(3)...)
	p.finds(1, []string{"missing v5 m100", "missing v5 m800", "duplicated v5 m1439"}, "--from", "earliest")
}

func TestReconcileSaysThatASideHasExpired(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	for _, minutes := range []time.Duration{50, 40, 30, 20, 10} {
		id, at := fmt.Sprint("m", int(minutes)), time.Now().Add(-minutes*time.Minute)
		if p.storeAt(p.sim5.Brokers[0], id, at); minutes != 10 {
			p.storeAt(p.sim4.Brokers[0], id, at)
		}
	}
	p.sim4.Brokers[0].Expire(p.topic, 0, 2)
	for _, from := range []string{"-1h", "earliest"} {
		report := p.finds(3, []string{"unknown v4 m50", "unknown v4 m40", "missing v4 m10"}, "--from", from)
		if report.Get("sides.0.expired_before").Type != gjson.String || report.Get("sides.#.missing").Raw != "[null,0]" ||
			report.Get("sides.1.expired_before").Type != gjson.Null {
			t.Errorf("from %s: %s", from, report.Raw)
		}
	}
	p.reconcile().Ends(t, 3, "v4/"+p.topic+" has expired before", "2 messages could not be judged")
	p.finds(1, []string{"missing v4 m10"}, "--from", "-25m")
}

func TestReconcileNeverCallsTheUnreadMissingOrEqual(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	near, far := p.sim5.Brokers[0], p.sim5.Brokers[1]
	for id, broker := range map[string]*sim.Broker{"near": near, "far": far} {
		p.storeAt(p.sim4.Brokers[0], id, time.Now().Add(-time.Minute))
		p.storeAt(broker, id, time.Now().Add(-time.Minute))
	}
	p.finds(0, nil)
	for _, code := range []int{wire.Pull, wire.SearchOffset} {
		far.SetHook(sim.On(code, sim.Refuse(wire.NoPermission, "not for you")))
		report := p.finds(3, []string{"unknown v5 far"})
		if got := report.Get("[complete,equal,sides.1.messages,sides.1.missing]").Raw; got != "[false,null,null,null]" {
			t.Errorf("the figures are %s", got)
		}
	}
	far.SetHook(nil)
	far.Damage(p.topic, 0, 0, sim.BadChecksum)
	p.finds(3, []string{"unknown v5 far"})
	far.Damage(p.topic, 0, 0, nil)

	far.SetHook(sim.On(wire.Pull, sim.Refuse(wire.NoPermission, "not for you")))
	p.storeAt(near, "stray", time.Now().Add(-time.Second))
	p.finds(3, []string{"unknown v5 far", "missing v4 stray"})
	near.SetDown(true)
	far.SetDown(true)
	if r := p.reconcile().Ends(t, 3, "Incomplete", "v5/"+p.topic+" ? ? ?"); r.Says("missing on") || r.Says("are equal") {
		t.Errorf("it judged a dead cluster:\n%s", r)
	}
}

func TestReconcileFollowJudgesNothingDuringAnOutage(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	source, target := p.sim4.Brokers[0], p.sim5.Brokers[1]
	r := p.reconcile("--follow", "-o", "json")
	r.Await(t, "Reading")
	target.SetDown(true)
	r.Await(t, "mqdual broker forget broker-b")
	p.storeAt(target, "meanwhile", time.Now())
	p.storeAt(source, "meanwhile", time.Now())
	p.storeAt(source, "lost", time.Now())
	looks := source.Requests(wire.TopicStats)
	testbed.Eventually(t, "more rounds", func() bool { return source.Requests(wire.TopicStats) > looks+2 })
	if r.Says(`"kind"`) {
		t.Errorf("it judged during the outage:\n%s", r)
	}
	target.SetDown(false)
	r.Await(t, `"lost"`)
	r.Stop()
	r.Ends(t, 1, "can be read again").Shows(t, "key", "lost")
}

func TestReconcileKeepsToItsRate(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	messages := testbed.Numbered(220, "A")
	for i := range messages {
		messages[i].ID = messages[i].Body
	}
	p.v4.Send(t, p.topic, messages...)
	p.v5.Send(t, p.topic, messages...)
	start := time.Now()
	if p.reconcile("--rate", "200").Ends(t, 0, "about 1s at this --rate"); time.Since(start) < 900*time.Millisecond {
		t.Errorf("220 messages took only %s", time.Since(start))
	}
}

func TestReconcileRefusesWhatItCannotCompare(t *testing.T) {
	t.Parallel()
	p := simulatedTopics(t)
	for text, args := range map[string][]string{
		"is not a key":       {"--key", "o-1"},
		"is empty; give":     {"--from", "-1h", "--to", "-2h"},
		"do not go together": {"--follow", "--to", "now"},
		"--rate":             {"--rate", "-5"},
	} {
		p.reconcile(args...).Ends(t, 2, text)
	}
	yaml := clitest.PatientYAML(p.v4, p.v5) + "  alias: {name-server: '" + p.v4.NameServer() + "'}\n"
	for text, second := range map[string]string{
		"the same topic":       "alias/" + p.topic,
		"is not CLUSTER/TOPIC": p.topic,
		"did you mean":         "v5/" + p.topic + "x",
	} {
		clitest.Start(t, yaml, "reconcile", "v4/"+p.topic, second).Ends(t, 2, text)
	}
}
