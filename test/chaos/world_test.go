//go:build linux

package chaos

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/test/testbed"
)

// The consumers, each of which runs on every cluster, in processes of its own.
const (
	// inOrder posts with order: key, and retries in place.
	inOrder = "ordered"
	// posting posts without order, and sends rejected messages back.
	posting = "http"
	filing  = "file"
)

var consumers = []string{inOrder, posting, filing}

// world is the clusters, the copies of mqdual, their sinks and the traffic.
type world struct {
	t        testing.TB
	clusters []*testbed.Cluster
	// replicas holds the addresses of each broker's processes, one of which is its master.
	replicas map[*testbed.Cluster]map[string][]string
	topic    string
	folder   string
	checker  *checker
	relay    *relay
	copies   map[string][]*testbed.Process
	// status is the HTTP status of the sink's trouble, or 0.
	status            atomic.Int32
	rejected, outages sync.Map

	queues map[*testbed.Cluster]*atomic.Int32
	// allowed is how many messages may have been sent by now, and started how many have been.
	allowed, started atomic.Int64

	reading sync.Mutex
	readTo  int64
	pool    *wire.Pool
}

func newWorld(t testing.TB, clusters ...*testbed.Cluster) *world {
	w := &world{
		t: t, clusters: clusters, topic: testbed.Unique("T"), folder: t.TempDir(), checker: newChecker(), relay: &relay{},
		replicas: map[*testbed.Cluster]map[string][]string{}, copies: map[string][]*testbed.Process{},
		queues: map[*testbed.Cluster]*atomic.Int32{}, pool: wire.NewPool(wire.Options{Timeout: time.Second}),
	}
	t.Cleanup(w.pool.Close)
	sink := httptest.NewServer(http.HandlerFunc(w.serveSink))
	t.Cleanup(sink.Close)
	settings := map[string]string{
		inOrder: fmt.Sprintf("order: key, sink: {http: {url: '%s/%s'}}", sink.URL, inOrder),
		posting: fmt.Sprintf("sink: {http: {url: '%s/%s'}}", sink.URL, posting),
		filing:  fmt.Sprintf("sink: {file: {path: %q}}", w.file()),
	}
	clustersYAML, consumersYAML := "clusters:\n", map[string]string{}
	for _, c := range clusters {
		c.CreateTopic(t, w.topic, 4)
		w.replicas[c], w.queues[c] = replicasOf(t, c), &atomic.Int32{}
		w.queues[c].Store(4)
		clustersYAML += fmt.Sprintf("  %s: {name-server: '%s'}\n", c.Config.Name, c.Behind(t, 0, w.relay.carry))
		for _, consumer := range consumers {
			consumersYAML[consumer] += fmt.Sprintf("  %s-%s: {cluster: %[2]s, group: %s, topics: {%s: '*'}, from: earliest, retries: 1000, %s}\n",
				consumer, c.Config.Name, w.group(consumer, c), w.topic, settings[consumer])
		}
	}
	for _, consumer := range consumers {
		w.checker.watch(consumer, consumer == inOrder)
		if err := os.WriteFile(filepath.Join(w.folder, consumer+".yaml"), []byte(clustersYAML+"consumers:\n"+consumersYAML[consumer]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return w
}

func replicasOf(t testing.TB, c *testbed.Cluster) map[string][]string {
	replicas := map[string][]string{}
	if len(c.Brokers) == 0 { // Another process runs the shared pair.
		replicas[testbed.BrokerA] = []string{c.Masters(t)[testbed.BrokerA]}
	}
	for _, server := range c.Brokers {
		replicas[server.Name] = append(replicas[server.Name], server.Address)
	}
	return replicas
}

func (w *world) file() string { return filepath.Join(w.folder, "messages.jsonl") }

func (w *world) group(consumer string, c *testbed.Cluster) string {
	return w.topic + "_" + consumer + "_" + c.Config.Name
}

func (w *world) addCopy(consumer string, flags ...string) {
	args := append([]string{"run", "--config", filepath.Join(w.folder, consumer+".yaml")}, flags...)
	w.copies[consumer] = append(w.copies[consumer], testbed.Mqdual(w.t, args...))
}

// identify reads a JSON line's body, which is its broker, its queue's number and its serial.
func (w *world) identify(line []byte) (queue queueID, n serial) {
	queue.cluster = gjson.GetBytes(line, "cluster").Str
	if _, err := fmt.Sscan(gjson.GetBytes(line, "body").Str, &queue.broker, &queue.number, &n); err != nil || !gjson.ValidBytes(line) {
		w.t.Errorf("a sink got %q", line)
	}
	return queue, n
}

// serveSink rejects one message in 5,000, twice: once in its batch and once alone.
func (w *world) serveSink(response http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		response.WriteHeader(http.StatusInternalServerError)
		return
	}
	consumer := strings.TrimPrefix(request.URL.Path, "/")
	lines := bytes.Split(bytes.TrimSpace(body), []byte("\n"))
	if status := w.status.Load(); status != 0 {
		// A message that fails alone three times may count as rejected.
		queue, n := w.identify(lines[0])
		failures, _ := w.outages.LoadOrStore(fmt.Sprint(consumer, queue, n), new(atomic.Int32))
		if consumer == posting && len(lines) == 1 && failures.(*atomic.Int32).Add(1) == 3 {
			w.checker.record(consumer, queue, n, handedBack)
		}
		response.WriteHeader(int(status))
		return
	}
	queues, serials := make([]queueID, len(lines)), make([]serial, len(lines))
	for i, line := range lines {
		if queues[i], serials[i] = w.identify(line); serials[i]%5000 != 77 {
			if gjson.GetBytes(line, "attempt").Int() > 1 {
				w.t.Logf("%s: an outage cost message %d of %v a retry", consumer, serials[i], queues[i])
			}
			continue
		}
		name := fmt.Sprint(consumer, queues[i], serials[i])
		if _, done := w.rejected.Load(name); done {
			continue
		}
		if len(lines) == 1 {
			if w.rejected.Store(name, true); consumer == posting {
				w.checker.record(consumer, queues[i], serials[i], handedBack)
			}
		}
		response.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	for i := range lines {
		w.checker.record(consumer, queues[i], serials[i], accepted)
	}
}

// readFile records the new whole lines of the file. The sink takes back a write that failed, so
// it is not read while the disk is full.
func (w *world) readFile() {
	w.reading.Lock()
	defer w.reading.Unlock()
	file, err := os.Open(w.file())
	if err != nil {
		return
	}
	defer file.Close()
	for lines := bufio.NewReaderSize(io.NewSectionReader(file, w.readTo, 1<<62), 1<<20); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		w.readTo += int64(len(line))
		queue, n := w.identify(line)
		w.checker.record(filing, queue, n, accepted)
	}
}

// checkCommits reads the offsets first and the sinks second, so a sound commit never looks early.
func (w *world) checkCommits(ctx context.Context, c *testbed.Cluster, broker, address string) {
	reply, err := w.pool.Call(ctx, address, wire.Frame{Code: wire.AllOffsets})
	var body struct{ OffsetTable map[string]map[int]int64 }
	if err != nil || wire.Unmarshal(reply.Body, &body) != nil {
		return // The broker is part of a fault.
	}
	w.readFile()
	for _, consumer := range consumers {
		for number, committed := range body.OffsetTable[w.topic+"@"+w.group(consumer, c)] {
			w.checker.checkCommit(consumer, queueID{c.Config.Name, broker, number}, committed)
		}
	}
}

// produce sends each batch until it is confirmed, so a queue's serials have no gap.
func (w *world) produce(ctx context.Context, c *testbed.Cluster, broker string, batchSize int) {
	next, replicas, master := map[int]serial{}, w.replicas[c][broker], 0
	for turn := 0; ctx.Err() == nil; turn++ {
		if w.started.Add(int64(batchSize))-int64(batchSize) >= w.allowed.Load() {
			w.started.Add(-int64(batchSize))
			time.Sleep(10 * time.Millisecond)
			continue
		}
		number := turn % int(w.queues[c].Load())
		messages := make([]testbed.Message, batchSize)
		for i := range messages {
			n := next[number] + i
			key := fmt.Sprint(broker, "-", number, "-", n%keysPerQueue)
			messages[i] = testbed.Message{Body: fmt.Sprint(broker, " ", number, n), Keys: []string{key}}
		}
		for failures := 1; ctx.Err() == nil; failures++ {
			offset, err := c.TrySend(replicas[master], wire.Queue{Topic: w.topic, BrokerName: broker, QueueID: number}, messages)
			if err == nil {
				w.checker.confirm(queueID{c.Config.Name, broker, number}, confirmedBatch{next[number], batchSize, offset})
				next[number] += batchSize
				break
			}
			master = (master + 1) % len(replicas) // Only the master takes messages.
			if time.Sleep(100 * time.Millisecond); failures%600 == 0 {
				w.t.Logf("sending to %s:%d of %s keeps failing: %v", broker, number, c.Config.Name, err)
			}
		}
	}
}

// start begins the traffic and the checking of commits, which last until the test ends.
func (w *world) start(batchSize int) {
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	w.t.Cleanup(func() {
		cancel()
		loops.Wait()
	})
	for _, c := range w.clusters {
		for broker, addresses := range w.replicas[c] {
			loops.Go(func() { w.produce(ctx, c, broker, batchSize) })
			for _, address := range addresses {
				loops.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
						w.checkCommits(ctx, c, broker, address)
					}
				})
			}
		}
	}
}

// allow lets the traffic rise evenly to a total over a time.
func (w *world) allow(total int, over time.Duration) {
	const steps = 10
	from := w.allowed.Load()
	for step := range int64(steps) {
		w.allowed.Store(from + (int64(total)-from)*(step+1)/steps)
		time.Sleep(over / steps)
	}
}

// settle waits until all is sent and handled, for as long as that comes closer.
func (w *world) settle() {
	// A copy that is killed during a heartbeat can stay listed, with its queues, for up to 130 s.
	const timeout = 3 * time.Minute
	left := func() (count int) {
		w.checker.mu.Lock()
		count = max(int(w.allowed.Load())-w.checker.sent, 0) * len(consumers)
		w.checker.mu.Unlock()
		for _, consumer := range consumers {
			count += w.checker.missing(consumer)
		}
		return count
	}
	for before := left(); before > 0; before = left() {
		for deadline := time.Now().Add(timeout); left() >= before; time.Sleep(200 * time.Millisecond) {
			if time.Now().After(deadline) {
				return
			}
		}
	}
}

// judge fails the test on any loss, early commit or broken order, and prints the figures.
func (w *world) judge() {
	for _, consumer := range consumers {
		missing := w.checker.missing(consumer)
		w.checker.mu.Lock()
		tally := w.checker.consumers[consumer]
		w.t.Logf("%-8s %d confirmed, %d lost, %d duplicates", consumer, w.checker.sent, missing, tally.duplicates)
		if w.checker.sent < int(w.allowed.Load()) {
			w.t.Errorf("only %d of %d messages could be sent", w.checker.sent, w.allowed.Load())
		}
		w.checker.mu.Unlock()
		for _, p := range w.copies[consumer] {
			if missing > 0 || p.Exited() {
				w.t.Errorf("%s lost %d messages; one of its copies:\n%s", consumer, missing, p)
			}
		}
	}
	for _, violation := range w.checker.verdict() {
		w.t.Error(violation)
	}
}
