package consume_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// inbox is a sink that keeps what it is given, and answers with decide if that is set.
type inbox struct {
	decide func(ctx context.Context, m *message.Message) error

	mu             sync.Mutex
	seen, accepted []*message.Message
}

func (in *inbox) handle(ctx context.Context, m *message.Message) error {
	in.mu.Lock()
	in.seen = append(in.seen, m)
	in.mu.Unlock()
	if in.decide != nil {
		if err := in.decide(ctx, m); err != nil {
			return err
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.accepted = append(in.accepted, m)
	return nil
}

func (in *inbox) messages() []*message.Message {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.accepted)
}

// attemptsAt lists the attempt of each delivery of a body.
func (in *inbox) attemptsAt(body string) (attempts []int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, m := range in.seen {
		if string(m.Body) == body {
			attempts = append(attempts, m.Attempt)
		}
	}
	return attempts
}

// bodies are those accepted, sorted as text.
func (in *inbox) bodies() (bodies []string) {
	for _, m := range in.messages() {
		bodies = append(bodies, string(m.Body))
	}
	slices.Sort(bodies)
	return bodies
}

func (in *inbox) await(t *testing.T, count int) {
	t.Helper()
	testbed.Eventually(t, "the messages", func() bool { return len(in.messages()) >= count })
}

func bodiesOf(messages []testbed.Message) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, m.Body)
	}
	slices.Sort(bodies)
	return bodies
}

func named(bodies ...string) (messages []testbed.Message) {
	for _, body := range bodies {
		messages = append(messages, testbed.Message{Body: body})
	}
	return messages
}

// consumerOf reads a topic from its beginning, as a new group.
func consumerOf(c *testbed.Cluster, topic string, in *inbox) consume.Consumer {
	cluster := c.Config
	cluster.Timeout = testbed.Timeout / 4
	return consume.Consumer{
		Cluster: cluster, Group: testbed.Unique("G"), Topics: map[string]string{topic: "*"},
		From: config.Start{Earliest: true}, Sink: consume.Handler(in.handle),
	}
}

// run is a Runner in the background.
type run struct {
	*consume.Runner
	log    testbed.Output
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func start(t *testing.T, options consume.Options, consumers ...consume.Consumer) *run {
	t.Helper()
	r := &run{done: make(chan struct{})}
	options.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	if r.Runner, err = consume.NewRunner(options, consumers...); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	go func() {
		defer close(r.done)
		r.err = r.Run(ctx)
	}()
	t.Cleanup(func() {
		if _ = r.stop(); t.Failed() {
			t.Logf("result: %v\n%s", r.err, r.log.String())
		}
	})
	return r
}

func (r *run) stop() error {
	r.cancel()
	<-r.done
	return r.err
}

func (r *run) mustStop(t *testing.T) {
	t.Helper()
	if err := r.stop(); err != nil {
		t.Fatal(err)
	}
}

// wait returns the result of a run that ends by itself.
func (r *run) wait(t *testing.T) error {
	t.Helper()
	testbed.Eventually(t, "the run to end", func() bool {
		select {
		case <-r.done:
			return true
		default:
			return false
		}
	})
	return r.err
}

func (r *run) awaitLog(t *testing.T, text string) {
	t.Helper()
	testbed.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(r.log.String(), text) })
}

func (r *run) awaitQueues(t *testing.T, count int) {
	t.Helper()
	testbed.Eventually(t, "its share of the queues", func() bool {
		status := r.Status()[0]
		return status.Queues == count && status.Lag != nil
	})
}

func drain(t *testing.T, consumers ...consume.Consumer) *run {
	t.Helper()
	r := start(t, consume.Options{UntilDrained: true, GiveUpAfter: testbed.Timeout}, consumers...)
	if err := r.wait(t); err != nil {
		t.Fatal(err)
	}
	return r
}

func awaitCommitted(t *testing.T, c *testbed.Cluster, group, topic string, sum int64) {
	t.Helper()
	testbed.Eventually(t, "the commit", func() bool { return c.Committed(t, group, topic) == sum })
}

// awaitNoMembers allows for a slow broker, which a member does not wait for when it leaves.
func awaitNoMembers(t *testing.T, c *testbed.Cluster, group string) {
	t.Helper()
	testbed.Eventually(t, "the members to have left", func() bool { return len(c.Members(t, group)) == 0 })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func equalLists[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %d: %v\nwant %d: %v", what, len(got), got[:min(len(got), 50)], len(want), want[:min(len(want), 50)])
	}
}
