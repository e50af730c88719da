package sqlsink

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// Format 1 keyed a row by its origin_id, which distinct messages can share, and gave a retried or
// bridged copy the place and time of the copy. Such rows stay in a table beside those of format 2.

// format1Row is what is read of a row in format 1.
type format1Row struct {
	key, id, cluster, topic, broker string
	queue, offset, storedMillis     int64
	properties                      map[string]string
	body, bodyBase64                sql.NullString
}

// continueFormat1 leaves out the messages that have a row of their own in format 1, and makes the
// times of such rows comparable with those of the copies that are about to update them.
func (s *Sink) continueFormat1(ctx context.Context, rows []row) ([]row, error) {
	byOldKey, copies := map[string][]*row{}, map[string][]*row{}
	for i := range rows {
		r := &rows[i]
		if r.format1Key != "" {
			byOldKey[r.format1Key] = append(byOldKey[r.format1Key], r)
		} else if s.settings.OnConflict == config.ConflictUpdate && r.isCopy() {
			copies[r.key] = append(copies[r.key], r)
		}
	}
	if err := s.markStored(ctx, byOldKey); err != nil {
		return nil, err
	}
	err := s.correctTimes(ctx, copies)
	return withoutNeedless(rows), err
}

func (s *Sink) markStored(ctx context.Context, byOldKey map[string][]*row) error {
	keys := slices.Collect(maps.Keys(byOldKey))
	if len(keys) == 0 {
		return nil
	}
	// Nearly always no row lies in the range, and that is far cheaper to ask than for each key.
	query := s.syntax.bind("SELECT 1 FROM " + s.syntax.table + " WHERE unique_key BETWEEN ? AND ? LIMIT 1")
	err := s.db.QueryRowContext(ctx, query, slices.Min(keys), slices.Max(keys)).Scan(new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.readFormat1(ctx, keys, func(old format1Row) {
		for _, r := range byOldKey[old.key] {
			r.needless = old.holds(r)
		}
	})
}

// holds reports whether the row is this very message, and not another with the same origin_id.
func (old format1Row) holds(r *row) bool {
	m, original := r.message, r.original
	body, bodyBase64 := bodyColumns(m)
	if old.topic != m.Topic || old.body != body || old.bodyBase64 != bodyBase64 {
		return false
	}
	isAt := func(queue int, offset, storedMillis int64) bool {
		return old.broker == m.Broker && old.queue == int64(queue) && old.offset == offset && old.storedMillis == storedMillis
	}
	if isAt(m.Queue, m.Offset, m.StoredMillis) || isAt(original.Queue, original.Offset, original.StoredMillis) {
		return true
	}
	oldIsCopy := old.properties[message.PropertyRetryTopic] != ""
	passedOn := !m.Requeued && m.Properties.Get(message.PropertyOriginID) != ""
	if !oldIsCopy && original.Known || passedOn {
		return false
	}
	// One of the two is a retry. On 4.9 it may have the id of its batch, which the original has as its second.
	sameID := old.id == m.ID() || old.id == original.ID || strings.Contains(string(m.Properties), old.id)
	return sameID && original.StoredMillis <= old.storedMillis
}

func (s *Sink) correctTimes(ctx context.Context, copies map[string][]*row) error {
	type correction struct {
		old    format1Row
		millis int64
	}
	var corrections []correction
	err := s.readFormat1(ctx, slices.Collect(maps.Keys(copies)), func(old format1Row) {
		if millis := old.firstStored(copies[old.key]); millis < old.storedMillis {
			corrections = append(corrections, correction{format1Row{key: old.key, offset: old.offset}, millis})
		}
	})
	if err != nil {
		return err
	}
	update := s.syntax.bind("UPDATE " + s.syntax.table + " SET stored_at = ? WHERE unique_key = ? AND queue_offset = ? AND format_version = 1")
	for _, c := range corrections {
		_, err := s.db.ExecContext(ctx, update, s.syntax.instant(time.UnixMilli(c.millis).UTC()), c.old.key, c.old.offset)
		if err != nil {
			return err
		}
	}
	return nil
}

// firstStored is the latest time at which the row's original can have been stored.
func (old format1Row) firstStored(copies []*row) int64 {
	if millis, err := strconv.ParseInt(old.properties[message.PropertyFirstStored], 10, 64); err == nil {
		return millis
	}
	millis, origin := old.storedMillis, old.properties[message.PropertyOriginID]
	if old.properties[message.PropertyRetryTopic] == "" || origin == "" {
		return millis
	}
	// A retry has no time but its own. The offset ids of one broker sort in the order of storing.
	for _, r := range copies {
		if r.message.Cluster == old.cluster && r.message.Broker == old.broker && origin < r.message.OriginID() {
			millis = min(millis, r.storedMillis-1)
		}
	}
	return millis
}

func (s *Sink) readFormat1(ctx context.Context, keys []string, visit func(format1Row)) error {
	if len(keys) == 0 {
		return nil
	}
	query := fmt.Sprintf("SELECT unique_key, id, cluster, topic, broker, queue, queue_offset, stored_at, properties, body, body_base64 "+
		"FROM %s WHERE format_version = 1 AND unique_key IN (?%s)", s.syntax.table, strings.Repeat(", ?", len(keys)-1))
	found, err := s.db.QueryContext(ctx, s.syntax.bind(query), arguments(keys)...)
	if err != nil {
		return err
	}
	defer found.Close()
	for found.Next() {
		var old format1Row
		var storedAt, properties string
		err := found.Scan(&old.key, &old.id, &old.cluster, &old.topic, &old.broker, &old.queue, &old.offset,
			&storedAt, &properties, &old.body, &old.bodyBase64)
		if err != nil {
			return err
		}
		old.storedMillis = parseInstant(storedAt)
		_ = json.Unmarshal([]byte(properties), &old.properties) // A row that someone has edited matches no copy.
		visit(old)
	}
	return found.Err()
}

// parseInstant reads a time as any of the drivers gives it, and is 0 for other text.
func parseInstant(text string) int64 {
	for _, layout := range []string{time.RFC3339, time.DateTime} {
		if instant, err := time.Parse(layout, text); err == nil {
			return instant.UnixMilli()
		}
	}
	return 0
}
