package wire

import (
	"encoding/binary"
	"net/netip"
)

// HeadSize is enough of a stored record for ReadHead, with IPv6 addresses too.
const HeadSize = fixedPrefix + 20 + 8 + 20

// Head is where and when a record was stored.
type Head struct {
	Offset, CommitLogOffset int64
	StoredMillis            int64
	StoreHost               netip.AddrPort
}

// ReadHead decodes the start of the first stored record of data, of which the rest may be missing.
// It reports whether that is a record's start.
func ReadHead(data []byte) (Head, bool) {
	be := binary.BigEndian
	if len(data) < fixedPrefix {
		return Head{}, false
	}
	magic, sysFlag := be.Uint32(data[4:]), be.Uint32(data[36:])
	head := Head{Offset: int64(be.Uint64(data[20:])), CommitLogOffset: int64(be.Uint64(data[28:]))}
	c := cursor[[]byte]{rest: data[fixedPrefix:]}
	c.take(addressSize(sysFlag&flagBornV6) + 4)
	head.StoredMillis = c.uint(8)
	host, _ := netip.AddrFromSlice(c.take(addressSize(sysFlag & flagStoreV6))) // It fails only if c is short.
	head.StoreHost = netip.AddrPortFrom(host, uint16(c.uint(4)))
	return head, !c.short && (magic == magicV1 || magic == magicV2)
}
