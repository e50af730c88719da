package service_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestSuspendHoldsOneConsumerOrClusterAndKeepsItsQueues(t *testing.T) {
	m := newMachine(t)
	v4, v5 := m.feeds()
	m.write("mqdual.yaml", m.config(v4.yaml("pay"), v5.yaml("ship")))
	r := m.run()
	r.awaitHeld("pay", 0)
	members := fmt.Sprint(v4.Members(t, v4.group))

	m.expect(0, "ctl suspend pay", "pay on v4: suspended")
	v4.send(10, "A")
	v5.send(10, "A")
	r.awaitAccepted("ship", 10)
	r.awaitHeld("pay", 10)
	equal(t, "committed while suspended", v4.Committed(t, v4.group, v4.topic), 0)
	m.expect(0, "ctl status", "suspended", "set by ctl")

	m.expect(0, "ctl suspend --cluster v5", "ship on v5: suspended")
	m.expect(0, "ctl resume pay")
	v5.send(5, "A")
	r.awaitAccepted("pay", 10)
	r.awaitHeld("ship", 5)
	m.expect(0, "ctl resume v5")
	r.awaitAccepted("ship", 15)
	equal(t, "members", fmt.Sprint(v4.Members(t, v4.group)), members)

	for args, text := range map[string]string{
		"suspend pai":                            `did you mean "pay"`,
		"suspend":                                "name a consumer",
		"suspend --cluster v6":                   `cluster "v6"`,
		"suspend pay --cluster v5":               "runs on cluster v4",
		"set pay":                                "KEY=VALUE",
		"set pay rate=5 concurrency=0":           "out of range",
		"set pay rate=5 topic-rates.Elsewhere=1": "does not read topic",
		"forget pay --since -1h":                 "does not deduplicate",
		"forget pay":                             "--since",
		"statsu":                                 `did you mean "status"`,
	} {
		m.expect(2, "ctl "+args, text)
	}
	equal(t, "settings changed by refused commands", len(r.consumer("pay").Overrides), 0)
	equal(t, "exit", r.Stop(t), 0)
	equal(t, "lines", len(r.Stdout.Lines()), 25)
	if _, err := os.Lstat(r.socket); err == nil {
		t.Fatal("the socket outlived the run")
	}
}

func TestRateLimitsApplyPerConsumerTopicAndTag(t *testing.T) {
	m := newMachine(t)
	f, _ := m.feeds()
	m.write("mqdual.yaml", m.config(f.yaml("pay", "suspended: true")))
	r := m.run()
	// Each limit lets one message through, and the next after a quarter of an hour.
	f.send(10, "SLOW")
	f.send(10, "FAST")
	r.awaitHeld("pay", 20)
	m.expect(0, "ctl set pay tag-rates.SLOW=0.001", "0.001/s for tag SLOW")
	m.expect(0, "ctl resume pay")
	r.awaitAccepted("pay", 11)
	r.Until(t, "the lines", func() bool { return len(r.Stdout.Lines()) == 11 })
	equal(t, "slow messages", strings.Count(r.Stdout.String(), `"tag":"SLOW"`), 1)
	m.expect(0, "ctl set pay tag-rates.SLOW=0")
	r.awaitAccepted("pay", 20)

	for i, key := range []string{"rate", "topic-rates." + f.topic} {
		before := uint64(20 + 10*i)
		m.expect(0, "ctl set pay "+key+"=0.001")
		f.send(10, "FAST")
		r.await("pay", "to fetch all and accept one", func(c control.Consumer) bool {
			return c.Accepted == before+1 && c.Lag != nil && *c.Lag == 9
		})
		m.expect(0, "ctl set pay "+key+"=config", "no rate limit")
		r.awaitAccepted("pay", before+10)
	}
}

// gate is an endpoint that answers nothing until it is opened.
func gate(t *testing.T) (url string, open func()) {
	opened := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case <-opened:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() { close(opened) }
}

func TestStatusNamesStuckHandlersAndClustersThatStallTogether(t *testing.T) {
	m := newMachine(t)
	v4, v5 := m.feeds()
	url, open := gate(t)
	settings := []string{httpSink(url), "concurrency: 2", "batch: 1"}
	m.write("mqdual.yaml", m.config(v4.yaml("pay", settings...), v5.yaml("ship", settings...)))
	r := m.run("--listen", "127.0.0.1:0")

	v4.SendTo(t, testbed.Queue(v4.topic, 0), testbed.Message{Body: "first", Keys: []string{"order-1\x1b[2J"}})
	id := v4.Read(t, testbed.Queue(v4.topic, 0))[0].ID()
	r.await("pay", "to stall", func(c control.Consumer) bool { return c.StalledSeconds != nil })
	equal(t, "stalled together, with one cluster idle", len(r.status().StalledTogether), 0)
	m.expect(0, "ctl status", "pay on v4: stuck handler", id, `offset 0, keys order-1\x1b[2J`)
	r.logged("stalled: .*id=" + id)

	v5.send(30, "A")
	for _, workers := range []int{2, 25} {
		m.expect(0, fmt.Sprint("ctl set ship concurrency=", workers))
		r.await("ship", "to use its workers", func(c control.Consumer) bool { return c.Busy == workers })
	}
	r.await("ship", "to stall", func(c control.Consumer) bool { return c.StalledSeconds != nil })
	m.expect(0, "ctl status", "stalled together: pay on v4, ship on v5", "25/25")
	equal(t, "mqdual_stalled_together", r.metric("mqdual_stalled_together", ""), "1")
	equal(t, "busy workers", r.metric("mqdual_consumer_busy_workers", `"ship"`), "25")

	open()
	r.awaitAccepted("ship", 30)
	r.awaitAccepted("pay", 1)
	status := decode[control.Status](m, m.expect(0, "ctl status -o json", `"stalled_together": []`))
	equal(t, "still stalled", slices.ContainsFunc(status.Consumers, func(c control.Consumer) bool { return c.StalledSeconds != nil }), false)
	equal(t, "calls timed", r.metric("mqdual_consumer_handler_seconds_count", `"ship"`), "30")
	equal(t, "calls of the stuck one under 2.5 s", r.metric("mqdual_consumer_handler_seconds_bucket", `"pay",group="`+v4.group+`",le="2.5"`), "0")
}

func TestForgottenKeysLetARepeatThrough(t *testing.T) {
	m := newMachine(t)
	_, f := m.feeds()
	m.write("mqdual.yaml", m.config(f.yaml("pay", fileSink("pay.jsonl"), "dedupe: {key: keys}")))
	r := m.run("--listen", "127.0.0.1:0")
	sent := uint64(0)
	send := func(wantLines int) {
		t.Helper()
		f.Send(t, f.topic, testbed.Message{Body: "paid", Keys: []string{"order-1"}})
		sent++
		r.awaitAccepted("pay", sent)
		equal(t, "lines", m.lines("pay.jsonl"), wantLines)
	}
	send(1)
	send(1)
	equal(t, "duplicates", r.metric("mqdual_consumer_duplicates_total", ""), "1")
	m.expect(0, "ctl forget pay --since -1h", "forgot 1 key since")
	send(2)
	m.expect(0, "ctl reload", "nothing had to change")
	send(2)
	equal(t, "keys", decode[control.Forgotten](m, m.expect(0, "ctl forget --cluster v5 --since earliest -o json")).Keys, 1)
	send(3)
}

func TestCtlNeverGuessesBetweenRuns(t *testing.T) {
	m := newMachine(t)
	v4, v5 := m.feeds()
	m.write("prod.yaml", m.config(v4.yaml("pay"), v5.yaml("ship")))
	m.write("test.yaml", m.config(m.feed(v5.Cluster).yaml("pay")))
	m.expect(3, "ctl status", "no run of this user")

	prod, test := m.run("--config", "prod.yaml"), m.run("--config", "test.yaml")
	m.expect(2, "ctl suspend pay", "2 runs could be meant", prod.socket, test.socket)
	m.expect(0, "ctl suspend ship", "prod.yaml")
	m.expect(0, "ctl suspend pay --config test.yaml", fmt.Sprint("pid ", test.Pid()))
	equal(t, "prod suspended", prod.consumer("pay").Suspended, false)
	equal(t, "test suspended", test.consumer("pay").Suspended, true)
	m.expect(2, "run --config test.yaml --control "+prod.socket, "in use")
	m.expect(0, "ctl resume ship --control "+prod.socket)

	test.Freeze(t)
	m.expect(2, "ctl resume pay --timeout 2s", "no answer on "+test.socket)
	test.Kill()
	m.expect(3, "ctl suspend pay --config test.yaml", "no run uses test.yaml", prod.socket)
	m.expect(3, "ctl status --control "+test.socket, "no run is listening")
	m.expect(0, "ctl status", "prod.yaml")
	m.run("--config", "test.yaml")
	if _, err := os.Lstat(test.socket); err == nil {
		t.Fatal("the killed run's socket was not swept")
	}
}

func TestOneGroupNameOnTwoClustersIsTwoConsumers(t *testing.T) {
	m := newMachine(t)
	v4, v5 := m.feeds()
	v5.CreateTopic(t, v4.topic, 2)
	m.write("mqdual.yaml", testbed.YAML(v4.Cluster, v5.Cluster))
	r := m.run("-g", v4.group, "-t", v4.topic)
	m.expect(0, "ctl suspend "+v4.group+" --cluster v5")
	m.write("mqdual.yaml", testbed.YAML(v5.Cluster))
	m.expect(0, "ctl reload")
	left := r.status().Consumers
	equal(t, "what is left", fmt.Sprintln(len(left), left[0].Cluster, left[0].Suspended), "1 v5 true\n")
}

func TestARunWithNoPlaceForItsSocketStillConsumes(t *testing.T) {
	m := newMachine(t)
	f, _ := m.feeds()
	f.send(3, "A")
	command := m.command("run", "-n", f.Flag(), "-g", f.group, "-t", f.topic, "--from", "earliest", "--until-drained")
	command.Env = append(command.Env, "XDG_RUNTIME_DIR="+m.path("missing"), "TMPDIR="+m.path("missing"))
	p := testbed.Spawn(t, command)
	p.WaitFor(t, "no control socket")
	equal(t, "exit", p.Wait(t), 0)
	equal(t, "lines", len(p.Stdout.Lines()), 3)
}
