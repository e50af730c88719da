package offsets_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/offsets"
	"github.com/mqdual/mqdual/test/testbed"
)

// operator is somebody with a config and a journal, who resets one group on the cluster "prod".
type operator struct {
	*testing.T
	cluster      *testbed.Cluster
	topic, group string
	folder       string
}

// newOperator makes a topic with perQueue messages in each queue, and a group at the given offsets.
func newOperator(t *testing.T, c *testbed.Cluster, perQueue int, at ...int64) *operator {
	o := &operator{T: t, cluster: c, topic: c.Topic(t, len(at)), group: c.Group(t), folder: t.TempDir()}
	o.fill(perQueue, at...)
	o.configure("name-server: " + c.NameServer() + ", env: production")
	return o
}

func (o *operator) fill(perQueue int, at ...int64) {
	for _, queue := range o.cluster.Queues(o.T, o.topic) {
		if perQueue > 0 {
			o.cluster.SendTo(o.T, queue, testbed.Numbered(perQueue, "A")...)
		}
		if at[queue.QueueID] != none {
			o.cluster.SetOffset(o.T, o.group, queue, at[queue.QueueID])
		}
	}
}

// none stands for a queue without an offset.
const none = -1

// configure writes the config: the settings of "prod", and lines for other clusters.
// Unless the settings have a timeout, "prod" gets one that a starved broker can meet.
func (o *operator) configure(prod string, others ...string) {
	if !strings.Contains(prod, "timeout:") {
		prod += ", timeout: 1m"
	}
	o.write("mqdual.yaml", "clusters:\n  prod: {"+prod+"}\n  "+strings.Join(others, "\n  ")+"\n")
}

func (o *operator) path(name string) string { return filepath.Join(o.folder, name) }

func (o *operator) write(name, text string) string {
	if err := os.WriteFile(o.path(name), []byte(text), 0o600); err != nil {
		o.Fatal(err)
	}
	return o.path(name)
}

// elsewhere is the same operator on a machine with an empty journal.
func (o *operator) elsewhere() *operator {
	other := *o
	other.folder = o.TempDir()
	other.configure("name-server: " + o.cluster.NameServer())
	return &other
}

type outcome struct {
	*testing.T
	code           int
	stdout, stderr string
}

// run runs `mqdual reset` with no terminal.
func (o *operator) run(args ...string) outcome {
	return o.mqdual(append([]string{"reset"}, args...)...)
}

// mqdual runs any command with no terminal.
func (o *operator) mqdual(args ...string) outcome {
	command := o.anyCommand(args...)
	command.Stdin = strings.NewReader("prod\n")
	ended := testbed.Finish(o.Context(), o.T, command)
	o.Logf("mqdual %s\n%.3000s%s(exit %d)", strings.Join(args, " "), ended.Stdout, ended.Stderr, ended.Code)
	return outcome{o.T, ended.Code, ended.Stdout, ended.Stderr}
}

// command is the real binary, with the operator's config and journal.
func (o *operator) command(args ...string) *exec.Cmd {
	return o.anyCommand(append([]string{"reset"}, args...)...)
}

func (o *operator) anyCommand(args ...string) *exec.Cmd {
	command := testbed.Command(o.T, args...)
	command.Env = append(command.Env, "MQDUAL_STATE="+o.path("state"), "MQDUAL_CONFIG="+o.path("mqdual.yaml"))
	return command
}

func (o *operator) to(target string, more ...string) []string {
	return append([]string{"--cluster", "prod", "-g", o.group, "-t", o.topic, "--to", target}, more...)
}

func (o *operator) preview(target string, more ...string) outcome {
	return o.run(o.to(target, more...)...)
}

func (o *operator) execute(target string, more ...string) outcome {
	return o.run(o.to(target, append(more, "--execute", "--confirm", "prod")...)...)
}

// again runs apply, resume or undo.
func (o *operator) again(verb, reference string, more ...string) outcome {
	return o.run(append([]string{verb, reference, "--cluster", "prod", "--confirm", "prod"}, more...)...)
}

func (o *operator) offsets() []int64 {
	stored := o.cluster.Offsets(o.T, o.group, o.topic)
	var all []int64
	for _, queue := range o.cluster.Queues(o.T, o.topic) {
		offset, ok := stored[queue]
		if !ok {
			offset = none
		}
		all = append(all, offset)
	}
	return all
}

func (o *operator) wantOffsets(want ...int64) {
	o.Helper()
	if got := o.offsets(); !slices.Equal(got, want) {
		o.Fatalf("the offsets are %v, want %v", got, want)
	}
}

func (o *operator) history() []offsets.Record {
	var history struct{ Resets []offsets.Record }
	if err := json.Unmarshal([]byte(o.run("history", "-o", "json").want(0).stdout), &history); err != nil {
		o.Fatal(err)
	}
	return history.Resets
}

// want checks the exit code, and that the output holds each text.
func (r outcome) want(code int, texts ...string) outcome {
	r.Helper()
	if r.code != code {
		r.Fatalf("exit %d, want %d", r.code, code)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.Fatalf("the output lacks %q", text)
		}
	}
	return r
}

func (r outcome) record() (record offsets.Record) {
	r.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &record); err != nil {
		r.Fatal(err)
	}
	return record
}

// pause returns a time after all messages so far, and before all later ones.
func pause() time.Time {
	time.Sleep(3 * time.Millisecond)
	defer time.Sleep(3 * time.Millisecond)
	return time.Now()
}

// relay stands between mqdual and a real cluster of one broker, to disturb chosen requests.
type relay struct {
	nameServer string
	intercept  atomic.Pointer[testbed.Interceptor]
}

// throughRelay makes "prod" lead through a new relay. Members still talk to the cluster itself.
func (o *operator) throughRelay() *relay {
	r := &relay{}
	r.on(-1, nil)
	r.nameServer = o.cluster.Intercepted(o.T, func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		return (*r.intercept.Load())(request, forward)
	})
	o.configure("name-server: " + r.nameServer)
	return r
}

// on intercepts the requests with a code, besides those that are intercepted already.
func (r *relay) on(code int, intercept testbed.Interceptor) (stop func()) {
	earlier := r.intercept.Load()
	r.intercept.Store(new(testbed.Interceptor(func(request *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		switch {
		case request.Code == code:
			return intercept(request, forward)
		case earlier != nil:
			return (*earlier)(request, forward)
		}
		return forward()
	})))
	return func() { r.intercept.Store(earlier) }
}

// rewrite changes the replies to one kind of request.
func (r *relay) rewrite(code int, from, to string) {
	r.on(code, func(_ *wire.Frame, forward func() *wire.Frame) *wire.Frame {
		reply := forward()
		if reply != nil {
			reply.Body = bytes.ReplaceAll(reply.Body, []byte(from), []byte(to))
		}
		return reply
	})
}

// writeCode is the request with which a cluster of the pair is reset offline.
func (o *operator) writeCode() int {
	if o.cluster.Is5() {
		return wire.Reset
	}
	return wire.UpdateOffset
}
