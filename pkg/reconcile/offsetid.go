package reconcile

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"

	"github.com/mqdual/mqdual/pkg/message"
)

// A message without an id goes by its offset id, and so does a bridge's copy of it. That id comes
// again on a compaction topic and after a store was replaced, and compaction also changes it. So
// these messages are paired by their broker and the time of their first storing instead.

// offsetDigits is the length of the commit log offset at the end of an offset id.
const offsetDigits = 16

// offsetIDPrefixes are how the offset ids of both sides' brokers begin.
func (c *Comparison) offsetIDPrefixes() (prefixes []string) {
	for _, span := range slices.Concat(c.sides[0].spans, c.sides[1].spans) {
		for _, address := range span.Broker.Addresses() {
			host, err := netip.ParseAddrPort(address)
			if err != nil {
				continue
			}
			id := (&message.Message{StoreHost: host}).OffsetID()
			if prefix := id[:len(id)-offsetDigits]; !slices.Contains(prefixes, prefix) {
				prefixes = append(prefixes, prefix)
			}
		}
	}
	return prefixes
}

func (c *Comparison) isOffsetID(name string) bool {
	return slices.ContainsFunc(c.offsetIDs, func(prefix string) bool {
		return len(name) == len(prefix)+offsetDigits && strings.HasPrefix(name, prefix)
	})
}

// hashKey is never 0, which stands for no key.
func (c *Comparison) hashKey(name string, firstStored int64) uint64 {
	if c.isOffsetID(name) {
		return max(maphash.String(c.seed, name[:len(name)-offsetDigits])^maphash.Comparable(c.seed, firstStored), 1)
	}
	return max(maphash.String(c.seed, name), 1)
}
