package sqlsink

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// The messages of one batch share a store time, and a bridge gives them new queues and offsets. So
// the columns cannot tell which of two is the newer. Their trails can.

// place is where a message was stored before any retry, and the trail that led it there.
type place struct {
	cluster.Position
	trail string
}

// first is the position before any bridge, where the trail has it.
func (p place) first() (_ cluster.Position, bridged bool) {
	if at, known := cluster.FirstPosition(p.trail); known && at.StoredMillis == p.StoredMillis {
		return at, true
	}
	return p.Position, false
}

func (r row) place() place {
	at := cluster.Position{Broker: r.message.Broker, Queue: r.original.Queue, Offset: r.original.Offset, StoredMillis: r.storedMillis}
	return place{at, r.message.Properties.Get(message.PropertyTrail)}
}

// compareTied orders two messages that one queue first stored in one millisecond, if either has been bridged since.
func compareTied(a, b place) (order int, tied bool) {
	if a.StoredMillis != b.StoredMillis {
		return 0, false
	}
	aFirst, aBridged := a.first()
	bFirst, bBridged := b.first()
	return cmp.Compare(aFirst.Offset, bFirst.Offset), (aBridged || bBridged) && aFirst.Broker == bFirst.Broker && aFirst.Queue == bFirst.Queue
}

// settleTies leaves out each copy that is tied with its key's row and older. For one that is newer
// it sets the row's time back, so that notOlder holds. rows has one for each key.
func (s *Sink) settleTies(ctx context.Context, rows []row) ([]row, error) {
	copies := map[string]*row{}
	for i, r := range rows {
		if s.settings.OnConflict == config.ConflictUpdate && r.isCopy() {
			copies[r.key] = &rows[i]
		}
	}
	if len(copies) == 0 {
		return rows, nil
	}
	places, err := s.readPlaces(ctx, copies)
	if err != nil {
		return nil, err
	}
	makeOlder := s.syntax.bind("UPDATE " + s.syntax.table +
		" SET stored_at = ? WHERE unique_key = ? AND queue_offset = ? AND stored_at = ?")
	for key, old := range places {
		r := copies[key]
		if r == nil {
			continue // The table's collation takes another key for this one, which the insert refuses.
		}
		order, tied := compareTied(r.place(), old)
		r.needless = tied && order < 0
		if !tied || order <= 0 {
			continue
		}
		stored := time.UnixMilli(old.StoredMillis).UTC()
		earlier := stored.Add(-time.Millisecond)
		_, err := s.db.ExecContext(ctx, makeOlder, s.syntax.instant(earlier), key, old.Offset, s.syntax.instant(stored))
		if err != nil {
			return nil, err
		}
	}
	return withoutNeedless(rows), nil
}

// readPlaces reads the rows of the copies' keys that are recent enough to be tied with one.
func (s *Sink) readPlaces(ctx context.Context, copies map[string]*row) (map[string]place, error) {
	keys := slices.Collect(maps.Keys(copies))
	oldest := slices.MinFunc(keys, func(a, b string) int { return cmp.Compare(copies[a].storedMillis, copies[b].storedMillis) })
	since := s.syntax.instant(time.UnixMilli(copies[oldest].storedMillis).UTC())
	query := fmt.Sprintf("SELECT unique_key, broker, queue, queue_offset, stored_at, properties FROM %s "+
		"WHERE unique_key IN (?%s) AND stored_at >= ?", s.syntax.table, strings.Repeat(", ?", len(keys)-1))
	found, err := s.db.QueryContext(ctx, s.syntax.bind(query), append(arguments(keys), since)...)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	places := map[string]place{}
	for found.Next() {
		var p place
		var key, storedAt, text string
		if err := found.Scan(&key, &p.Broker, &p.Queue, &p.Offset, &storedAt, &text); err != nil {
			return nil, err
		}
		var properties map[string]string
		_ = json.Unmarshal([]byte(text), &properties) // A row that someone has edited has no trail.
		p.StoredMillis = parseInstant(storedAt)
		p.trail = properties[message.PropertyTrail]
		places[key] = p
	}
	return places, found.Err()
}
