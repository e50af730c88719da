//go:build unix

package run_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// backlogOnPair stores messages of 1 KiB under one topic name on both real clusters, and returns
// the arguments that read them and their ids.
func backlogOnPair(t *testing.T, each int) (args []string, topic, group string, ids []string) {
	t.Helper()
	v4, v5 := testbed.Pair(t)
	topic, group = testbed.Unique("T"), testbed.Unique("G")
	for _, c := range []*testbed.Cluster{v4, v5} {
		c.CreateTopic(t, topic, 4)
		for _, sent := range c.Send(t, topic, slices.Repeat([]testbed.Message{{Body: strings.Repeat("x", 1024)}}, each)...) {
			ids = append(ids, sent.ID)
		}
	}
	slices.Sort(ids)
	return []string{"run", "-n", v4.Flag(), "-n", v5.Flag(), "-g", group + "_{cluster}", "-t", topic, "--from", "earliest"}, topic, group, ids
}

// awaitJoined must come before a run is ended early. A broker that handles a heartbeat after its
// connection has closed keeps that member, and its share of the queues, for over two minutes.
func awaitJoined(t *testing.T, p *testbed.Process, c *testbed.Cluster, group string) {
	t.Helper()
	p.Until(t, "its place in "+group, func() bool {
		return slices.ContainsFunc(c.Members(t, group), func(id string) bool { return strings.Contains(id, fmt.Sprintf("-%d-", p.Pid())) })
	})
}

// runIntoPipe starts the binary with a standard output that the test reads at its own pace.
func runIntoPipe(t *testing.T, args ...string) (*testbed.Process, *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	t.Cleanup(func() { reader.Close() })
	cmd := testbed.Command(t, args...)
	cmd.Stdout = writer
	return testbed.Spawn(t, cmd), reader
}

// readPrintedIDs reads up to limit whole lines.
func readPrintedIDs(t *testing.T, output *bufio.Reader, limit int) (ids []string) {
	t.Helper()
	for len(ids) < limit {
		line, err := output.ReadBytes('\n')
		if err != nil {
			break
		}
		var m struct{ ID string }
		if err := json.Unmarshal(line, &m); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		ids = append(ids, m.ID)
	}
	return ids
}

func TestRunPrintsTheDocumentedJSON(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 1)
		sent := c.Send(t, topic,
			testbed.Message{Body: "订单 \"1\"\x1b[2J", Tag: "支付", Keys: []string{"o-1", "u-2"}, Properties: map[string]string{"region": "east"}},
			testbed.Message{Body: "\xff\x00", Tag: "支付"}, testbed.Message{Body: "filtered out", Tag: "OTHER"})
		cmd := testbed.Command(t, "run", "--until-drained")
		config := testbed.YAML(c) + fmt.Sprintf("consumers:\n  audit:\n    cluster: %s\n    group: ${GROUP}\n    topics: {%s: 支付}\n    from: -1h\n", c.Config.Name, topic)
		if err := os.WriteFile(filepath.Join(cmd.Dir, "mqdual.yaml"), []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd.Env = append(cmd.Env, "GROUP="+testbed.Unique("G"))
		p := testbed.Spawn(t, cmd)
		if p.Wait(t) != 0 || len(p.Stdout.Lines()) != 2 || strings.Contains(p.Stdout.String(), "\x1b") {
			t.Fatal(p)
		}
		var text, binary map[string]json.RawMessage
		if json.Unmarshal([]byte(p.Stdout.Lines()[0]), &text) != nil || json.Unmarshal([]byte(p.Stdout.Lines()[1]), &binary) != nil {
			t.Fatal(p)
		}
		got := fmt.Sprintf("%s %s %s %s %s %s %s %s %s %s %s", text["cluster"], text["topic"], text["tag"], text["keys"], text["id"],
			text["broker"], text["queue"], text["offset"], text["attempt"], text["body"], binary["body_base64"])
		want := fmt.Sprintf(`%q %q "支付" ["o-1","u-2"] %q "broker-a" 0 0 1 "订单 \"1\"\u001b[2J" "/wA="`, c.Config.Name, topic, sent[0].ID)
		fields := strings.Join(slices.Sorted(maps.Keys(text)), " ")
		if got != want || fields != "attempt body broker cluster id keys offset origin_id properties queue stored_at tag topic unique_key" ||
			!strings.Contains(string(text["properties"]), `"region":"east"`) || string(binary["keys"]) != "[]" {
			t.Errorf("got  %s\nwant %s\n%s", got, want, p)
		}
	})
}

func TestRunLosesNothingToKillAndRepeatsNothingAfterAStop(t *testing.T) {
	t.Parallel()
	v4, v5 := testbed.Pair(t)
	for _, killed := range []bool{true, false} {
		args, _, group, want := backlogOnPair(t, 3000)
		var got []string
		for range 3 {
			p, pipe := runIntoPipe(t, append(args, "--stop-timeout", "2m")...)
			output := bufio.NewReader(pipe)
			got = append(got, readPrintedIDs(t, output, 1200)...)
			awaitJoined(t, p, v4, group+"_v4")
			awaitJoined(t, p, v5, group+"_v5")
			if killed {
				p.Kill()
			} else {
				p.Signal(t, os.Interrupt)
			}
			if got = append(got, readPrintedIDs(t, output, len(want))...); !killed && p.Wait(t) != 0 {
				t.Fatal(p)
			}
		}
		p, pipe := runIntoPipe(t, append(args, "--until-drained")...)
		if got = append(got, readPrintedIDs(t, bufio.NewReader(pipe), 2*len(want))...); p.Wait(t) != 0 {
			t.Fatal(p)
		}
		if slices.Sort(got); killed {
			got = slices.Compact(got)
		}
		if !slices.Equal(got, want) {
			t.Errorf("killed: %v: got %d ids, want %d", killed, len(got), len(want))
		}
	}
}

func TestRunCommitsNothingUnwritten(t *testing.T) {
	t.Parallel()
	v4, v5 := testbed.Pair(t)
	args, topic, group, ids := backlogOnPair(t, 1000)
	committed := func() int64 { return v4.Committed(t, group+"_v4", topic) + v5.Committed(t, group+"_v5", topic) }

	if full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0); err == nil {
		defer full.Close()
		cmd := testbed.Command(t, args...)
		cmd.Stdout = full
		if p := testbed.Spawn(t, cmd); p.Wait(t) != 3 || !strings.Contains(p.Stderr.String(), "no space left") || committed() != 0 {
			t.Fatalf("a full disk: committed %d\n%s", committed(), p)
		}
	}

	// A blocked output pauses, spends no retry and does not keep the process from stopping.
	p, pipe := runIntoPipe(t, append(args, "--stop-timeout", "200ms")...)
	output := bufio.NewReader(pipe)
	written := len(readPrintedIDs(t, output, 100))
	code := p.Stop(t)
	written += len(readPrintedIDs(t, output, len(ids)))
	if code != 0 || committed() > int64(written) || strings.Contains(p.Stderr.String(), "rejected") {
		t.Fatalf("a blocked output: committed %d of %d written\n%s", committed(), written, p)
	}

	before := committed()
	p, pipe = runIntoPipe(t, args...)
	pipe.Close()
	// A pipe's buffer takes at most 64 lines before the close.
	if p.Wait(t) != 3 || !strings.Contains(p.Stderr.String(), "broken pipe") || committed() > before+64 {
		t.Fatalf("a closed output: committed %d after %d\n%s", committed(), before, p)
	}
}

func TestRunRefusesTheGroupOfAJavaService(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, group := c.Topic(t, 2), testbed.Unique("G")
		c.Send(t, topic, testbed.Numbered(2, "A")...)
		c.Consume(t, testbed.MemberOptions{Group: group, Topics: map[string]string{topic: "A"}}).Await(t, 2)
		for want, flags := range map[string][]string{"--join": {"--filter", "A"}, "--change-subscription": {"--filter", "B", "--join"}} {
			// On a starved machine the member may be too slow to answer, which does not block.
			testbed.Eventually(t, "a refusal that names "+want, func() bool {
				p := testbed.Mqdual(t, append([]string{"run", "-n", c.Flag(), "-g", group, "-t", topic}, flags...)...)
				p.Until(t, "a verdict", func() bool { return p.Exited() || strings.Contains(p.Stderr.String(), "could not check") })
				if !p.Exited() {
					p.Kill()
					return false
				}
				if p.Wait(t) != 4 || !strings.Contains(p.Stderr.String(), want) || p.Stdout.String() != "" {
					t.Fatal(p)
				}
				return true
			})
		}
	})
}

func TestRunOnATerminalNeedsTheNameOfAGroupWithOffsets(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic, group := c.Topic(t, 1), c.Group(t)
		c.Send(t, topic, testbed.Message{Body: "\x1b]0;title\a"})
		c.SetOffset(t, group, testbed.Queue(topic, 0), 0)
		for _, typed := range []string{"yes", group} {
			keyboard, terminal, err := pty.Open()
			if err != nil {
				t.Fatal(err)
			}
			cmd := testbed.Command(t, "run", "-n", c.Flag(), "-g", group, "-t", topic, "--until-drained", "-o", "table")
			cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
			var screen testbed.Output
			go func() { _, _ = io.Copy(&screen, keyboard) }() // It ends when the terminal closes.
			p := testbed.Spawn(t, cmd)
			testbed.Eventually(t, "the prompt", func() bool { return strings.Contains(screen.String(), "Type the group's name") })
			fmt.Fprintln(keyboard, typed)

			wantCode, wantCommitted, wantText := 4, int64(0), "is not the group's name"
			if typed == group {
				wantCode, wantCommitted, wantText = 0, 1, `\x1b]0;title\a`
			}
			if p.Wait(t) != wantCode || c.Committed(t, group, topic) != wantCommitted {
				t.Fatalf("after typing %s: %s\n%s", typed, p, screen.String())
			}
			testbed.Eventually(t, wantText, func() bool { return strings.Contains(screen.String(), wantText) })
			terminal.Close()
			keyboard.Close()
		}
	})
}

func TestRunExits3ForAClusterOutOfReachAndDrainsTheOther(t *testing.T) {
	t.Parallel()
	simulated, dead := simtest.Start(t, sim.Options{})
	simulated.NameServer.SetDown(true)
	_, v5 := testbed.Pair(t)
	topic, group := v5.Topic(t, 1), testbed.Unique("G")
	v5.Send(t, topic, testbed.Numbered(3, "")...)
	p := testbed.Mqdual(t, "run", "-n", dead.Flag(), "-n", v5.Flag(), "-g", group+"_{cluster}", "-t", topic, "--from", "earliest", "--until-drained", "--give-up-after", "1s")
	if p.Wait(t) != 3 || len(p.Stdout.Lines()) != 3 || v5.Committed(t, group+"_v5", topic) != 3 || !strings.Contains(p.Stderr.String(), "mqdual: cluster v4") {
		t.Fatal(p)
	}
}

func TestRunRefusesBadInputBeforeAnyConnection(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	good := testbed.YAML(c) + "consumers:\n  a:\n    cluster: v4\n    group: audit\n    topics: {T: '*'}\n"
	for _, test := range []struct{ config, flags, want string }{
		{good + "    concurency: 3\n", "", `mqdual.yaml:9: consumers.a: unknown key "concurency"; did you mean "concurrency"?`},
		{good + "    from: yesterday\n", "", "mqdual.yaml:9: consumers.a.from: expected latest, earliest or a time"},
		{good + "  b:\n    cluster: v4\n    group: ${UNSET}\n    topics: {T: '*'}\n", "", "mqdual.yaml:11: consumers.b.group: ${UNSET} is not set"},
		{good, "--only b", `unknown consumer "b"; did you mean "a"?`},
		{good, "-t T", "need -g"},
		{good, "-g audit", "-g needs -t"},
		{good, "-g a.b -t T", `group "a.b" may hold only`},
		{good, "-t T -g " + strings.Repeat("g", 121), "shorten it to 120"},
		{good, "-g audit -t T --from 2999-01-01", "in the future"},
		{good, "--until-draned", "unknown flag"},
		{"", "-n nowhere -g audit -t T", `"nowhere" is not host:port`},
		{"", "-g audit -t T", "no cluster is configured"},
	} {
		cmd := testbed.Command(t, append([]string{"run"}, strings.Fields(test.flags)...)...)
		if err := os.WriteFile(filepath.Join(cmd.Dir, "mqdual.yaml"), []byte(test.config), 0o600); err != nil {
			t.Fatal(err)
		}
		if p := testbed.Spawn(t, cmd); p.Wait(t) != 2 || !strings.Contains(p.Stderr.String(), test.want) {
			t.Errorf("want %s\n%s", test.want, p)
		}
	}
	if requests := simulated.NameServer.Requests(wire.Route); requests > 0 {
		t.Errorf("the name server got %d requests", requests)
	}
}
