//go:build unix

package run_test

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/dedupe"
	"github.com/mqdual/mqdual/pkg/consume/sink"
	"github.com/mqdual/mqdual/pkg/consume/sink/sqlsink"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// unpack copies a sample into the run's folder.
func (r *sinkRun) unpack(name string) (path string) {
	file, err := os.Open(testbed.Source("testdata/formats/run-v1/" + name + ".gz"))
	r.must(err)
	defer file.Close()
	reader, err := gzip.NewReader(file)
	r.must(err)
	data, err := io.ReadAll(reader)
	r.must(err)
	path = filepath.Join(r.dir, name)
	r.must(os.WriteFile(path, data, 0o600))
	return path
}

// The samples are a table and a dedupe store as the release before unique keys wrote them. Its records
// are four messages, with and without ids, and the retries of the first two. It got those two only as retries.
func TestStoresFromBeforeUniqueKeysAbsorbRepeatsAndNothingElse(t *testing.T) {
	t.Parallel()
	r := &sinkRun{T: t, dir: t.TempDir()}
	records, err := os.ReadFile(testbed.Source("testdata/formats/run-v1/messages.records"))
	r.must(err)
	var repeats, fresh []*message.Message
	for len(records) > 0 {
		m := &message.Message{Cluster: "v4", Broker: "broker-a"}
		records, err = wire.ReadRecord(records, m)
		r.must(err)
		if m.Requeued {
			m.Topic = repeats[0].Topic
			m.SetOriginal(repeats[m.Offset])
		} else if m.ID() == m.OffsetID() {
			// This is the same place and body on a broker that has been emptied since.
			later := *m
			later.StoredMillis += time.Hour.Milliseconds()
			fresh = append(fresh, &later)
		}
		repeats = append(repeats, m)
	}

	address := "sqlite://" + r.unpack("shop.db")
	table, err := sqlsink.New(config.SQLSink{URL: config.Secret(address), Table: "messages"})
	r.must(err)
	defer table.Close()
	file, err := sink.NewFile(config.FileSink{Path: filepath.Join(r.dir, "out.jsonl")})
	r.must(err)
	settings := config.Dedupe{Scope: "sample", TTL: 3650 * 24 * time.Hour}
	deduplicated, err := dedupe.New(file, dedupe.NewEmbedded(r.unpack("sample.keys")), settings, nil)
	r.must(err)
	defer deduplicated.Close()

	for _, step := range []struct {
		batch []*message.Message
		added int
	}{{repeats, 0}, {fresh, 2}, {append(repeats, fresh...), 2}} {
		r.must(table.Deliver(t.Context(), step.batch))
		result := deduplicated.Deliver(t.Context(), step.batch)
		if err := consume.OutcomeOf(result, 0, len(step.batch)); err != nil && !errors.Is(err, consume.ErrDuplicate) {
			t.Fatal(err)
		}
		if rows, lines := r.bodiesInTable(address), r.bodiesInFiles("out.jsonl"); len(rows) != 4+step.added || len(lines) != step.added {
			t.Fatalf("want %d new messages; the table has %q, and the file %q", step.added, rows, lines)
		}
	}
}
