package message

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// PropertyOriginal describes the Original of a retry, dead letter or redriven copy that mqdual sent.
const PropertyOriginal = "MQDUAL_ORIGINAL"

// originalVersion is the first field of PropertyOriginal.
const originalVersion = "1"

// Original is the record that a producer's send became. Retries, dead letters and redriven
// messages are copies of it on the same broker.
type Original struct {
	// Fingerprint differs between any two originals of a cluster.
	Fingerprint [16]byte
	// Known is false for another client's copy whose original was not found. That copy then counts
	// as a message of its own, with the producer's time as StoredMillis, and without an ID.
	Known        bool
	Queue        int
	Offset       int64
	StoredMillis int64
	// ID is the id that the producer gave it, or "".
	ID string
}

// UniqueKey differs for distinct messages, and stays the same through redelivery, retry and redrive.
func (m *Message) UniqueKey() string {
	key := append(make([]byte, 0, 96), m.Cluster...)
	return string(appendFingerprint(key, m.Original().Fingerprint))
}

// appendFingerprint writes what follows the cluster in a unique key. The "m" sorts these keys apart
// from the "cluster:origin_id" of sql tables in format 1.
func appendFingerprint(dst []byte, fingerprint [16]byte) []byte {
	return hex.AppendEncode(append(dst, ":m"...), fingerprint[:])
}

// Original describes the message itself, unless it is Requeued.
func (m *Message) Original() Original { return m.original(m.Properties.Get(PropertyUniqueKey)) }

func (m *Message) original(id string) Original {
	if m.found != nil {
		return *m.found
	}
	if m.Requeued {
		if marked, ok := m.markedOriginal(); ok {
			return marked
		}
	}
	own := Original{Fingerprint: m.fingerprint(id), Known: true, Queue: m.Queue, Offset: m.Offset, StoredMillis: m.StoredMillis, ID: id}
	if m.Requeued {
		own.Known, own.ID = false, ""
		if m.BornMillis > 0 {
			own.StoredMillis = min(m.StoredMillis, m.BornMillis)
		}
	}
	return own
}

// SetOriginal records which message another client's copy was made from.
func (m *Message) SetOriginal(original *Message) {
	found := original.Original()
	found.ID = strings.Clone(found.ID)
	m.found = &found
}

// fingerprint names a record by its place in its queue and by its store time, which tells a queue
// from one that has replaced it. The commit log offset is left out, as compaction and tiered storage
// rewrite it. Users store these values, so they must never change.
func (m *Message) fingerprint(id string) (fingerprint [16]byte) {
	be := binary.BigEndian
	host := m.StoreHost.Addr().As16()
	text := append(make([]byte, 0, 256), host[:]...)
	text = be.AppendUint16(text, m.StoreHost.Port())
	text = be.AppendUint32(text, uint32(m.Queue))
	text = be.AppendUint64(text, uint64(m.Offset))
	text = be.AppendUint64(text, uint64(m.BornMillis))
	text = append(append(text, m.Broker...), 0)
	text = append(append(text, m.Topic...), 0)
	text = append(text, id...)
	// With the time in front, a database adds new keys at the end of its index.
	be.PutUint64(fingerprint[:], uint64(m.StoredMillis)<<16|uint64(uint16(m.Offset)))
	be.PutUint64(fingerprint[8:], xxhash.Sum64(text))
	return fingerprint
}

// OriginalMark is the value of PropertyOriginal for a copy with this message's body and born time.
func (m *Message) OriginalMark() string {
	o := m.Original()
	return fmt.Sprintf("%s:%s:%x:%t:%d:%d:%d:%s",
		originalVersion, m.markCheck(), o.Fingerprint, o.Known, o.Queue, o.Offset, o.StoredMillis, o.ID)
}

// markCheck ties a mark to one message, as a producer may pass all properties on to a new one.
func (m *Message) markCheck() string {
	return strconv.FormatUint(xxhash.Sum64(m.Body)^uint64(m.BornMillis), 16)
}

func (m *Message) markedOriginal() (Original, bool) {
	fields := strings.SplitN(m.Properties.Get(PropertyOriginal), ":", 8)
	if len(fields) != 8 || fields[0] != originalVersion || fields[1] != m.markCheck() {
		return Original{}, false
	}
	fingerprint, fingerprintErr := hex.DecodeString(fields[2])
	queue, queueErr := strconv.Atoi(fields[4])
	offset, offsetErr := strconv.ParseInt(fields[5], 10, 64)
	stored, storedErr := strconv.ParseInt(fields[6], 10, 64)
	if fingerprintErr != nil || queueErr != nil || offsetErr != nil || storedErr != nil || len(fingerprint) != 16 {
		return Original{}, false
	}
	return Original{
		Fingerprint: [16]byte(fingerprint), Known: fields[3] == "true", Queue: queue, Offset: offset, StoredMillis: stored, ID: fields[7],
	}, true
}
