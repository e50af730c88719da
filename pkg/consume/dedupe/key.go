package dedupe

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// PrivateScope names the keys of a consumer that shares them with its copies alone. It depends on
// the name servers, so that environments which share a store and a config never hide each other's
// messages.
func PrivateScope(cluster config.Cluster, group string) string {
	servers := slices.Sorted(slices.Values(cluster.NameServers))
	digest := digestOf(append(servers, cluster.Namespace, group)...)
	return fmt.Sprintf("%s+%x", strings.NewReplacer("%", "_", "|", "_").Replace(group), digest[:8])
}

// keys are what a store is asked about one message. Any one mark makes it a repeat, so a store that
// loses some lets repeats through, and drops nothing.
type keys struct {
	// own is held while the message is in the sink, and marked once it is accepted.
	own Digest
	// others are marks that the message may have left under another key.
	others []otherKey
	// also is marked with own, for a bridged copy to find.
	also []Digest
}

// otherKey counts only if it was marked at or after a time. One from before the message was stored
// belongs to another message.
type otherKey struct {
	digest      Digest
	sinceMillis int64
}

// keyFunc returns a message's keys, or false for a message without the key. Stores hold these
// digests, so a change to them makes every user's store forget.
type keyFunc func(m *message.Message) (keys, bool)

func newKeyFunc(settings config.Dedupe) keyFunc {
	name := settings.KeyName()
	switch name {
	case "id":
		return func(m *message.Message) (keys, bool) { return keysByID(m, settings.Scope != ""), true }
	case "keys":
		// All of them count: "user-1 order-7" is no repeat of "user-1 order-8".
		return func(m *message.Message) (keys, bool) {
			all := m.Keys()
			slices.Sort(all) // Java producers may take them from a set.
			return keys{own: digestOf(name, strings.Join(all, " "))}, len(all) > 0
		}
	}
	return func(m *message.Message) (keys, bool) {
		// The key's place is left out, as the consumers of a scope may find it in different ones.
		value := settings.Key.Of(m)
		return keys{own: digestOf("keys", value)}, value != ""
	}
}

// keysByID goes by the id that the producer gave the original: on 4.9 the retries of one Java 5
// batch share another. Without that id it goes by the unique key, as offset ids repeat.
func keysByID(m *message.Message, namedScope bool) (k keys) {
	// A Java producer keeps the id when it sends one message to a second topic. In a named scope
	// the topic does not count, as it may differ between the clusters.
	topic := m.Topic
	if namedScope {
		topic = ""
	}
	var body [8]byte
	binary.BigEndian.PutUint64(body[:], xxhash.Sum64(m.Body))
	withID := func(id string) Digest {
		return digestOf("id", id, topic, m.Tag(), m.Properties.Get(message.PropertyKeys), string(body[:]))
	}
	atTime := func(key Digest, millis int64) Digest {
		return digestOf("stored", string(key[:]), strconv.FormatInt(millis, 10))
	}

	original := m.Original()
	if original.ID != "" {
		k.own = withID(original.ID)
	} else {
		k.own = withID("unique " + string(original.Fingerprint[:]))
	}
	if original.ID == "" && m.ID() == m.OriginID() {
		// A bridge gives its copy this id, and stores from before the unique key have marked it.
		byOffsetID := withID(m.ID())
		k.others = append(k.others, otherKey{byOffsetID, original.StoredMillis})
		if namedScope {
			k.also = append(k.also, atTime(byOffsetID, original.StoredMillis))
		}
	} else if m.Requeued && original.ID != m.ID() {
		// This is how stores from before the unique key told the retries of a batch apart.
		shared := withID(m.ID())
		k.others = append(k.others, otherKey{digestOf("origin", string(shared[:]), m.OriginID()), original.StoredMillis})
	}
	if namedScope && m.Properties.Get(message.PropertyFirstStored) != "" {
		k.others = append(k.others, otherKey{digest: atTime(k.own, m.FirstStoredAt().UnixMilli())})
	}
	return k
}

func digestOf(parts ...string) Digest {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return Digest(sum[:len(Digest{})])
}
