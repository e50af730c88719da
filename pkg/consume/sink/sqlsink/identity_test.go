package sqlsink

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// retryOf is the copy that a broker makes of m, a minute later.
func retryOf(m *message.Message, offset int64) *message.Message {
	retry := *m
	retry.Requeued, retry.Queue, retry.Offset, retry.CommitLogOffset = true, 0, offset, 9000+offset
	retry.Attempt, retry.StoredMillis = m.Attempt+1, m.StoredMillis+60_000
	retry.Properties = m.Properties.With(message.PropertyRetryTopic, m.Topic).With(message.PropertyOriginID, m.OriginID())
	retry.SetOriginal(m)
	return &retry
}

// bridgedCopyOf is m as a bridge stores it an hour later, in the queue that at uses.
func bridgedCopyOf(m *message.Message, offset int64) *message.Message {
	bridged := *m
	bridged.Offset, bridged.StoredMillis = offset, m.StoredMillis+3_600_000
	trail, _ := cluster.Place{}.TrailFrom(m)
	bridged.Properties = m.Properties.With(message.PropertyFirstStored, strconv.FormatInt(m.StoredMillis, 10)).
		With(message.PropertyTrail, trail).With(message.PropertyCheck, m.BridgeCheck())
	return &bridged
}

func bridgedCopiesWithOneOffsetIDStayApart(d database) {
	s := d.open("bridged", "id", "")
	first := at(0, "", "first")
	first.Properties = message.Properties("").With(message.PropertyUniqueKey, first.OffsetID())
	onNewStore := later(new(*first), 1)
	onNewStore.Body = []byte("on a new store")
	d.deliver(s, bridgedCopyOf(first, 1), bridgedCopyOf(onNewStore, 2), bridgedCopyOf(first, 3))
	d.want(s, "body", "first", "on a new store")
}

func later(m *message.Message, millis int64) *message.Message {
	m.StoredMillis += millis
	return m
}

// sampleTable creates the table of the sample, with one change, and returns the sample's INSERT.
func (d database) sampleTable(s *Sink, old, replacement string) (insert string) {
	d.Helper()
	create, insert, _ := strings.Cut(strings.ReplaceAll(d.sample("v1"), "messages", s.settings.Table), "INSERT")
	d.execute(s, strings.Replace(create, old, replacement, 1))
	return "INSERT" + insert
}

func format1AbsorbsOnlyItsOwn(d database) {
	const body = "stored by format 1"
	s := d.open("upgraded", "", "")
	d.execute(s, d.sampleTable(s, "", ""))
	stored := at(0, "", body)
	d.deliver(s, stored, retryOf(stored, 1))
	d.want(s, "body", body)

	newStore, otherQueue, passedOn := later(at(0, "", body), 1), at(0, "", body), at(7, "", body)
	otherQueue.Queue = 1
	passedOn.Properties = passedOn.Properties.With(message.PropertyOriginID, stored.OffsetID())
	d.deliver(s, retryOf(newStore, 2), otherQueue, passedOn, stored, newStore)
	d.want(s, "body", body, body, body, body)

	updating := d.open("upgraded", "", config.ConflictUpdate)
	d.deliver(updating, stored)
	d.deliver(updating, stored)
	d.want(s, "body", body, body, body, body)
}

func format1TakesNewerCopies(d database) {
	created, paid := at(1, "k", "CREATED"), later(at(2, "k", "PAID"), 5)
	for name, copyOf := range map[string]func(*message.Message, int64) *message.Message{"retried": retryOf, "bridged": bridgedCopyOf} {
		s := d.open("old_"+name, "keys", config.ConflictUpdate)
		old := copyOf(created, 0)
		d.deliver(s, old)
		// Format 1 had the copy's own time.
		update := s.syntax.bind("UPDATE " + s.syntax.table + " SET format_version = 1, stored_at = ?")
		_, err := s.db.ExecContext(d.Context(), update, s.syntax.instant(old.StoredAt()))
		d.must(err)
		d.deliver(s, copyOf(later(at(0, "k", "DRAFT"), -5), 1))
		d.want(s, "body", "CREATED")
		d.deliver(s, copyOf(paid, 2))
		d.want(s, "body", "PAID")
	}
}

func copyNeverUndoesANewerMessage(d database) {
	s := d.open("orders", "keys", config.ConflictUpdate)
	created, paidAtOnce, paid := at(1, "k", "CREATED"), at(2, "k", "PAID"), later(at(2, "k", "PAID"), 5)
	elsewhere := later(at(0, "k", "PAID"), 5)
	elsewhere.Queue = 3
	moved := bridgedCopyOf(paidAtOnce, 0)
	moved.Cluster, moved.Queue = "new", 3
	bridgedOnward := bridgedCopyOf(created, 9)
	bridgedOnward.Cluster = "new"
	answer := later(at(10, "k", "PAID"), 5)
	answer.Properties = bridgedCopyOf(later(at(0, "k", "DRAFT"), -5), 0).Properties
	lost := retryOf(created, 9)
	unknown := &message.Message{
		Cluster: lost.Cluster, Topic: lost.Topic, Broker: lost.Broker, Offset: 9, Requeued: true, Body: lost.Body,
		Properties: lost.Properties, StoredMillis: lost.StoredMillis, BornMillis: created.StoredMillis - 1,
	}
	for name, pair := range map[string][2]*message.Message{
		"a retry":                        {retryOf(created, 9), paid},
		"a retry from the same batch":    {retryOf(created, 9), paidAtOnce},
		"a retry from another queue":     {retryOf(created, 9), elsewhere},
		"a retry without its original":   {unknown, paid},
		"both retried, the newer sooner": {retryOf(created, 9), retryOf(paidAtOnce, 8)},
		"a bridged copy further on":      {bridgedCopyOf(created, 9), paid},
		"both bridged, the newer sooner": {bridgedCopyOf(created, 9), bridgedCopyOf(paid, 8)},
		"one batch, bridged out of turn": {bridgedCopyOf(created, 9), bridgedCopyOf(paidAtOnce, 8)},
		"one batch, the older bridged":   {bridgedOnward, paidAtOnce},
		"passed-on marks":                {created, answer},
		"only the newer retried":         {created, retryOf(paidAtOnce, 0)},
	} {
		older, newer := pair[0], pair[1]
		for _, batches := range [][][]*message.Message{{{older}, {newer}}, {{newer}, {older}}, {{older, newer}}, {{newer, older}}} {
			for _, batch := range batches {
				d.deliver(s, batch...)
			}
			var body string
			d.must(s.db.QueryRowContext(d.Context(), "SELECT body FROM orders").Scan(&body))
			if body != "PAID" {
				d.Errorf("%s: the row is %s", name, body)
			}
			d.execute(s, "DELETE FROM orders")
		}
	}
	// A consumer changes clusters within a batch.
	d.deliver(s, created)
	d.deliver(s, moved)
	d.want(s, "body", "PAID")
}

func noTableSwallowsARow(d database) {
	type change struct{ old, replacement, reason string }
	changes := map[string][]change{
		config.SQLite: {
			{"PRIMARY KEY", "UNIQUE (id), PRIMARY KEY", "UNIQUE constraint"},
			{"PRIMARY KEY", "UNIQUE (id) ON CONFLICT IGNORE, PRIMARY KEY", "ON CONFLICT IGNORE"},
			{"PRIMARY KEY", "UNIQUE (id) on conflict replace, PRIMARY KEY", "on conflict replace"},
			{"unique_key TEXT", "unique_key TEXT COLLATE NOCASE", "collation NOCASE"},
			{"(unique_key)", "(unique_key COLLATE RTRIM)", "collation RTRIM"},
			{"unique_key TEXT", "unique_key STRING", "type STRING"},
		},
		config.MySQL: {
			{"PRIMARY KEY", "UNIQUE (id(50)), PRIMARY KEY", "a second unique index"},
			{"VARBINARY(255)", "VARCHAR(255) COLLATE utf8mb4_general_ci", "collation"},
			{"VARBINARY(255)", "CHAR(255)", "type CHAR"},
		},
		config.Postgres: {
			{"PRIMARY KEY", "UNIQUE (id), PRIMARY KEY", "duplicate key"},
			{`COLLATE "C"`, "COLLATE any_case", "collation any_case"},
			{`text COLLATE "C"`, "char(255)", "type character"},
		},
	}[d.kind]
	if d.kind == config.Postgres {
		d.execute(d.open("unused", "", ""), "CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
	}
	first, second := at(0, "aB1", "first"), at(1, "Ab1", "second")
	for i, c := range changes {
		for _, onConflict := range []config.OnConflict{config.ConflictIgnore, config.ConflictUpdate} {
			s := d.open(fmt.Sprint("changed_", onConflict, i), "keys", onConflict)
			d.sampleTable(s, c.old, c.replacement)
			together := s.Deliver(d.Context(), []*message.Message{first, second})
			var stored []string
			if s.Deliver(d.Context(), []*message.Message{first}) == nil {
				d.deliver(s, first)
				stored = []string{"first"}
			}
			for _, result := range []error{together, s.Deliver(d.Context(), []*message.Message{second})} {
				if !strings.Contains(fmt.Sprint(result), c.reason) {
					d.Errorf("%s, %s: got %v, want the reason %q", c.replacement, onConflict, result, c.reason)
				}
			}
			d.want(s, "body", stored...)
		}
	}
}
