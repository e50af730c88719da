package sqlsink

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume/sink"
	"github.com/mqdual/mqdual/pkg/message"
)

// formatVersion is in every row, and changes if a column's meaning does.
const formatVersion = 1

// maxKeyLength is the most bytes that any of the databases is asked to index.
const maxKeyLength = 255

// kind is a column's type, which each dialect has its own name for.
type kind int

const (
	key kind = iota
	name
	text
	number
	instant
)

type column struct {
	name     string
	kind     kind
	nullable bool
}

// columns are in the order of a row's values. No name is a reserved word in any dialect.
var columns = [...]column{
	{name: "unique_key", kind: key},
	{name: "id", kind: text},
	{name: "tag", kind: text},
	{name: "message_keys", kind: text},
	{name: "properties", kind: text},
	{name: "body", kind: text, nullable: true},
	{name: "body_base64", kind: text, nullable: true},
	{name: "attempt", kind: number},
	{name: "format_version", kind: number},
	// MySQL assigns from left to right, and judges notOlder anew for each column. With the
	// columns that it reads last, and in this order, its answer stays the same throughout.
	{name: "queue_offset", kind: number},
	{name: "cluster", kind: name},
	{name: "topic", kind: name},
	{name: "broker", kind: name},
	{name: "queue", kind: number},
	{name: "stored_at", kind: instant},
}

// row is one message under its key.
type row struct {
	key     string
	message *message.Message
}

// appendValues appends a string, int64, time.Time or nil for each of the columns.
func (r row) appendValues(values []any) []any {
	m := r.message
	var body, bodyBase64 any
	if bytes.IndexByte(m.Body, 0) < 0 && utf8.Valid(m.Body) {
		body = unsafe.String(unsafe.SliceData(m.Body), len(m.Body)) // A message never changes.
	} else {
		bodyBase64 = base64.StdEncoding.EncodeToString(m.Body)
	}
	return append(values,
		r.key, storable(m.ID()), storable(m.Tag()), storable(m.Properties.Get(message.PropertyKeys)), propertiesJSON(m), body, bodyBase64,
		int64(m.Attempt), int64(formatVersion), m.Offset, m.Cluster, m.Topic, m.Broker, int64(m.Queue), m.StoredAt())
}

// propertiesJSON cuts the properties out of the JSON line, so that both always agree.
func propertiesJSON(m *message.Message) string {
	line := (&message.Message{Properties: m.Properties}).AppendJSON(make([]byte, 0, 1024))
	// These marks cannot be inside a string, where each quote follows a backslash.
	_, properties, _ := bytes.Cut(line, []byte(`,"properties":`))
	return string(properties[:bytes.LastIndex(properties, []byte(`,"body":`))])
}

// storable replaces what PostgreSQL cannot hold as text.
func storable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

func (s *Sink) keyOf(m *message.Message) string {
	var key string
	if s.settings.Key != nil {
		key = s.settings.Key.Of(m)
	}
	if key == "" {
		key = sink.UniqueKey(m)
	}
	if len(key) > maxKeyLength || storable(key) != key {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key)))
	}
	return key
}

// rowsOf keeps one row per key, as PostgreSQL refuses to update one twice in a statement. They
// are sorted, so that concurrent statements take their locks in the same order.
func (s *Sink) rowsOf(batch []*message.Message) []row {
	rows := make([]row, len(batch))
	for i, m := range batch {
		rows[i] = row{s.keyOf(m), m}
	}
	slices.SortFunc(rows, func(a, b row) int {
		if a.key != b.key {
			return strings.Compare(a.key, b.key)
		}
		if s.settings.OnConflict == config.ConflictUpdate {
			a, b = b, a
		}
		return cmp.Compare(a.message.Offset, b.message.Offset)
	})
	return slices.CompactFunc(rows, func(a, b row) bool { return a.key == b.key })
}
