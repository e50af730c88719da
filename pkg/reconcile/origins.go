package reconcile

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
)

// origin is the message that an entry is named by: the first seen, or the latest surplus copy.
type origin struct {
	// millis is the time of its first storing.
	millis int64
	// queue is an index into the comparison's queues.
	queue  int
	offset int64
	name   string
}

func (l *ledger) store(o *origin) uint32 {
	const longest = 4*binary.MaxVarintLen64 + longestName + originUnit
	last := len(l.origins) - 1
	if last < 0 || len(l.origins[last])+longest > originBlock {
		l.origins = append(l.origins, make([]byte, 0, originBlock))
		last++
	}
	block, name := l.origins[last], o.name[:min(len(o.name), longestName)]
	start := len(block)
	for _, number := range [...]int64{o.millis, int64(o.queue), o.offset} {
		block = binary.AppendUvarint(block, uint64(number))
	}
	// The length's lowest bit says that the name is packed, which halves an id.
	if isUpperHex(name) {
		block, _ = hex.AppendDecode(binary.AppendUvarint(block, uint64(len(name))|1), []byte(name)) // It is valid.
	} else {
		block = append(binary.AppendUvarint(block, uint64(len(name))<<1), name...)
	}
	l.origins[last] = block[:(len(block)+originUnit-1)/originUnit*originUnit]
	return uint32(last*(originBlock/originUnit) + start/originUnit)
}

func (l *ledger) storedOrigin(e *entry) []byte {
	return l.origins[e.origin/(originBlock/originUnit)][e.origin%(originBlock/originUnit)*originUnit:]
}

func (l *ledger) millisOf(e *entry) int64 {
	millis, _ := binary.Uvarint(l.storedOrigin(e))
	return int64(millis)
}

func (l *ledger) originOf(e *entry) origin {
	var numbers [4]int64
	stored := l.storedOrigin(e)
	for i := range numbers {
		number, size := binary.Uvarint(stored)
		numbers[i], stored = int64(number), stored[size:]
	}
	name := string(stored[:numbers[3]>>1])
	if numbers[3]&1 == 1 {
		name = fmt.Sprintf("%X", name)
	}
	return origin{numbers[0], int(numbers[1]), numbers[2], name}
}

func isUpperHex(text string) bool {
	return len(text)%2 == 0 && strings.TrimLeft(text, "0123456789ABCDEF") == ""
}
