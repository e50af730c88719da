package dedupe

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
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

// keyFunc returns a message's digest, or false for a message without the key. Stores hold these
// digests, so a change to them makes every user's store forget.
type keyFunc func(m *message.Message) (Digest, bool)

func newKeyFunc(settings config.Dedupe) keyFunc {
	name := settings.KeyName()
	switch name {
	case "id":
		return func(m *message.Message) (Digest, bool) {
			// A Java producer keeps the id when it sends one message to a second topic. In a
			// named scope the topic does not count, as it may differ between the clusters.
			topic := m.Topic
			if settings.Scope != "" {
				topic = ""
			}
			var body [8]byte
			binary.BigEndian.PutUint64(body[:], xxhash.Sum64(m.Body))
			return digestOf(name, m.ID(), topic, m.Tag(), m.Properties.Get(message.PropertyKeys), string(body[:])), true
		}
	case "keys":
		// All of them count: "user-1 order-7" is no repeat of "user-1 order-8".
		return func(m *message.Message) (Digest, bool) {
			keys := m.Keys()
			slices.Sort(keys) // Java producers may take them from a set.
			return digestOf(name, strings.Join(keys, " ")), len(keys) > 0
		}
	}
	return func(m *message.Message) (Digest, bool) {
		// The key's place is left out, as the consumers of a scope may find it in different ones.
		value := settings.Key.Of(m)
		return digestOf("keys", value), value != ""
	}
}

// retryKeys are the two further keys of a retried copy, or nil for any other message. On 4.9 the
// retries of one Java 5 batch share an id, and so may share its key while they are distinct. Their
// origins differ, in all but the broker. The first key says that a retry from that broker has been
// accepted or dropped under the shared key, and the second that this very message has.
func retryKeys(shared Digest, m *message.Message) []Digest {
	origin := m.Properties.Get(message.PropertyOriginID)
	if origin == "" {
		return nil
	}
	const positionDigits = 16
	broker := origin[:max(len(origin)-positionDigits, 0)]
	return []Digest{digestOf("retried", string(shared[:]), broker), digestOf("origin", string(shared[:]), origin)}
}

func digestOf(parts ...string) Digest {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return Digest(sum[:len(Digest{})])
}
