package service_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/test/testbed"
)

func (r run) joins(name string) int {
	return strings.Count(r.Stderr.String(), "msg=joining cluster=v4 consumer="+name+" ") + strings.Count(r.Stderr.String(), "msg=joining cluster=v5 consumer="+name+" ")
}

func TestAReloadTouchesOnlyTheConsumersThatChanged(t *testing.T) {
	m := newMachine(t)
	v4, v5 := m.feeds()
	extra := m.feed(v5.Cluster)
	pay := v4.yaml("pay", fileSink("pay.jsonl"))
	m.write("mqdual.yaml", m.config(pay, v5.yaml("ship", fileSink("old.jsonl"))))
	r := m.run()
	v5.send(10, "A")
	r.awaitAccepted("ship", 10)
	r.awaitHeld("pay", 0)
	members := fmt.Sprint(v4.Members(t, v4.group))

	r.Signal(t, syscall.SIGHUP)
	r.logged(`config reloaded" started=\[\] restarted=\[\] adjusted=\[\] stopped=\[\]`)

	ship := v5.yaml("ship", fileSink("new.jsonl"))
	m.write("mqdual.yaml", "# Every line moves.\n"+m.config(ship, extra.yaml("audit", fileSink("audit.jsonl")), pay+"    order: none\n"))
	r.logged(`started=\[audit\] restarted=\[ship\] adjusted=\[\] stopped=\[\]`)
	v5.send(5, "A")
	extra.send(3, "A")
	r.awaitAccepted("ship", 5)
	r.awaitAccepted("audit", 3)
	equal(t, "lines in the old and the new file", fmt.Sprint(m.lines("old.jsonl"), m.lines("new.jsonl")), "10 5")

	m.write("mqdual.yaml", m.config(pay, ship))
	r.Signal(t, syscall.SIGHUP)
	r.logged(`stopped=\[audit\]`)
	testbed.Eventually(t, "audit to leave", func() bool { return len(extra.Members(t, extra.group)) == 0 })
	equal(t, "audit's commit", extra.Committed(t, extra.group, extra.topic), 3)
	equal(t, "pay's members", fmt.Sprint(v4.Members(t, v4.group)), members)
	equal(t, "exit", r.Stop(t), 0)
	equal(t, "joins of pay and ship", fmt.Sprint(r.joins("pay"), r.joins("ship")), "1 2")
}

func TestASwappedConfigMapSuspendsAllCopiesInPlace(t *testing.T) {
	m := newMachine(t)
	_, f := m.feeds()
	version := 0
	publish := func(settings ...string) {
		version++
		folder := fmt.Sprint("..", version)
		m.write(folder+"/mqdual.yaml", m.config(f.yaml("pay", settings...)))
		m.must(os.Symlink(folder, m.path("..next")))
		m.must(os.Rename(m.path("..next"), m.path("..data")))
	}
	publish()
	m.must(os.Symlink("..data/mqdual.yaml", m.path("mqdual.yaml")))
	copies := []run{m.run(), m.run()}
	awaitAll := func(what string, condition func(control.Consumer) bool) {
		t.Helper()
		for _, r := range copies {
			r.await("pay", what, condition)
		}
	}
	awaitAll("to have its share", func(c control.Consumer) bool { return c.Queues == 1 && c.Lag != nil })

	publish("suspended: true", "rate: 500", "concurrency: 3")
	awaitAll("to be suspended", func(c control.Consumer) bool { return c.State == "suspended" && c.Rate == 500 && c.Concurrency == 3 })
	for queue := range 2 {
		f.SendTo(t, testbed.Queue(f.topic, queue), testbed.Numbered(4, "A")...)
	}
	awaitAll("to hold its messages", func(c control.Consumer) bool { return c.BufferedMessages == 4 && c.Accepted == 0 })
	publish("suspended: false", "rate: 500", "concurrency: 3")
	awaitAll("to go on", func(c control.Consumer) bool { return c.Accepted == 4 })
	equal(t, "joins", copies[0].joins("pay")+copies[1].joins("pay"), 2)
}

func TestCtlSettingsLastUntilTheFileChangesTheSameKey(t *testing.T) {
	m := newMachine(t)
	f, _ := m.feeds()
	m.write("mqdual.yaml", m.config(f.yaml("pay", "rate: 100")))
	r := m.run()
	m.expect(0, "ctl set pay rate=7 concurrency=9 suspended=true")
	f.send(4, "A")
	r.awaitHeld("pay", 4)

	m.write("mqdual.yaml", m.config(f.yaml("pay", "rate: 200", "batch: 5")))
	m.expect(0, "ctl reload")
	r.Until(t, "the restart", func() bool { return r.joins("pay") == 2 })
	r.awaitHeld("pay", 4)
	c := r.consumer("pay")
	equal(t, "settings", fmt.Sprint(c.Rate, c.Concurrency, c.Overrides, c.State), "200 9 [concurrency suspended]suspended")
	equal(t, "lines", len(r.Stdout.Lines()), 0)
}

func TestABadConfigIsRefusedAndTheOldKeepsRunning(t *testing.T) {
	m := newMachine(t)
	v4, v5 := m.feeds()
	good := m.config(v4.yaml("pay", fileSink("pay.jsonl")))
	m.write("mqdual.yaml", good)
	r := m.run("--only", "pay", "--listen", "127.0.0.1:0")
	rival := m.feed(v4.Cluster)
	rival.group = v4.group
	conflicting := good + rival.yaml("rival", fileSink("rival.jsonl"))

	for text, reason := range map[string]string{
		"":                             "no consumer is configured",
		good[:len(good)-5]:             "not valid YAML",
		good + "    concurency: 3\n":   `did you mean "concurrency"`,
		good + "    concurrency: -1\n": "out of range",
		m.config(v4.yaml("pay")):       "names no sink",
		m.config(v5.yaml("ship")):      `unknown consumer "pay"`,
		conflicting:                    "subscription-topics-differ",
	} {
		m.write("mqdual.yaml", text)
		m.expect(2, "ctl reload", reason, "old config is still running")
	}
	m.must(os.Remove(m.path("mqdual.yaml")))
	r.logged("config refused.*cannot read the config")
	m.expect(0, "ctl status", "config refused")
	equal(t, "in force", r.metric("mqdual_config_in_force", ""), "0")
	v4.send(5, "A")
	r.awaitAccepted("pay", 5)

	m.write("mqdual.yaml", good)
	r.Until(t, "the refusal to end", func() bool { return r.status().ConfigError == nil })
	equal(t, "joins, lines and printed lines", fmt.Sprint(r.joins("pay"), m.lines("pay.jsonl"), len(r.Stdout.Lines())), "1 5 0")
	m.write("conflicting.yaml", conflicting)
	m.expect(2, "run --only pay --config conflicting.yaml", "subscription-topics-differ")
}

func TestAReloadMovesABridgeWhoseTargetClusterChanged(t *testing.T) {
	m := newMachine(t)
	v4, v5 := m.feeds()
	forward := v4.yaml("forward", "sink: {rocketmq: {cluster: target, topic: "+v5.topic+"}}")
	aimAt := func(f feed) {
		target := "clusters:\n  target: {name-server: '" + f.Config.NameServers[0] + "'}\n"
		m.write("mqdual.yaml", strings.Replace(m.config(forward), "clusters:\n", target, 1))
	}
	aimAt(v4)
	r := m.run()
	v4.send(3, "A")
	r.logged("the topic does not exist")

	aimAt(v5)
	r.Signal(t, syscall.SIGHUP)
	equal(t, "restarted", r.logged(`config reloaded" started=\[\] restarted=\[(\w*)\]`), "forward")
	r.awaitAccepted("forward", 3)
}
