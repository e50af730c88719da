package sink_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/sink"
)

func TestAttachFillsInOnlyWhatTheConsumerLeavesOpen(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	file, fileErr := sink.NewFile(config.FileSink{Path: filepath.Join(t.TempDir(), "out.jsonl")})
	endpoint, httpErr := sink.NewHTTP(config.HTTPSink{URL: "https://billing.example/events"})
	worker, execErr := sink.NewExec(config.ExecSink{Command: []string{self}}, config.OrderNone, nil)
	if err := errors.Join(err, fileErr, httpErr, execErr); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]struct {
		attach             func(*consume.Consumer)
		batch, concurrency int
	}{
		"stdout": {sink.NewLines(io.Discard, sink.JSON, nil).Attach, 32, 1},
		"file":   {file.Attach, 512, 8},
		"http":   {endpoint.Attach, 1, 20},
		"exec":   {worker.Attach, 64, 4},
	} {
		var open consume.Consumer
		want.attach(&open)
		got := open.WithDefaults()
		if open.Sink == nil || open.Timeout != consume.NoTimeout || got.Batch != want.batch || got.Concurrency != want.concurrency {
			t.Errorf("%s: got batch %d, concurrency %d and timeout %s", name, got.Batch, got.Concurrency, open.Timeout)
		}
		tuned := consume.Consumer{Tuning: config.Tuning{Batch: 7, Concurrency: 3}}
		want.attach(&tuned)
		if tuned.Batch != 7 || tuned.Concurrency != 3 {
			t.Errorf("%s: batch 7 and concurrency 3 became %d and %d", name, tuned.Batch, tuned.Concurrency)
		}
	}
}
