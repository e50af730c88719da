package sink_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/dedupe"
	"github.com/mqdual/mqdual/pkg/consume/sink"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestASinkFillsInOnlyWhatTheConsumerLeavesOpen(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	file, fileErr := sink.NewFile(config.FileSink{Path: filepath.Join(t.TempDir(), "out.jsonl")})
	endpoint, httpErr := sink.NewHTTP(config.HTTPSink{URL: "https://billing.example/events"})
	worker, execErr := sink.NewExec(config.ExecSink{Command: []string{self}}, config.OrderNone, nil)
	if err := errors.Join(err, fileErr, httpErr, execErr); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]struct {
		sink               consume.Sink
		batch, concurrency int
	}{
		"stdout": {sink.NewLines(io.Discard, sink.JSON, nil), 32, 1},
		"file":   {file, 512, 8},
		"http":   {endpoint, 1, 20},
		"exec":   {worker, 64, 4},
	} {
		open := consume.Consumer{Sink: want.sink}.WithSinkDefaults()
		got := open.WithDefaults()
		if open.Timeout != consume.NoTimeout || got.Batch != want.batch || got.Concurrency != want.concurrency {
			t.Errorf("%s: got batch %d, concurrency %d and timeout %s", name, got.Batch, got.Concurrency, open.Timeout)
		}
		tuned := consume.Consumer{Sink: want.sink, Timeout: time.Minute, Tuning: config.Tuning{Batch: 7, Concurrency: 3}}.WithSinkDefaults()
		if tuned.Batch != 7 || tuned.Concurrency != 3 || tuned.Timeout != time.Minute {
			t.Errorf("%s: batch 7, concurrency 3 and timeout 1m became %d, %d and %s", name, tuned.Batch, tuned.Concurrency, tuned.Timeout)
		}
	}
}

func TestAnAssignedHTTPSinkPostsOneMessageAtATime(t *testing.T) {
	t.Parallel()
	_, c := testbed.Pair(t)
	const count = 40
	topic := c.Topic(t, 1)
	c.Send(t, topic, testbed.Numbered(count, "A")...)
	earliest, err := config.ParseStart("earliest", time.Now(), time.UTC)
	must(t, err)
	for _, deduplicated := range []bool{false, true} {
		var posts atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { posts.Add(1) }))
		consumer := consume.Consumer{Cluster: c.Config, Group: c.Group(t), Topics: map[string]string{topic: "*"}, From: earliest}
		consumer.Sink = postTo(t, server, config.HTTPSink{})
		if deduplicated {
			store := dedupe.NewEmbedded(filepath.Join(t.TempDir(), "scope.keys"))
			consumer.Sink, err = dedupe.New(consumer.Sink, store, config.Dedupe{}, nil)
			must(t, err)
		}
		must(t, consume.Run(t.Context(), consume.Options{UntilDrained: true}, consumer))
		if posts.Load() != count {
			t.Errorf("deduplicated %v: %d messages came in %d requests", deduplicated, count, posts.Load())
		}
	}
}
