package wire_test

import (
	"net/netip"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

func FuzzAHeadAgreesWithItsRecord(f *testing.F) {
	for _, host := range []string{"10.0.0.1:10911", "[fd00::1]:10911"} {
		m := message.Message{Topic: "T", Offset: 7, CommitLogOffset: 900, StoredMillis: 12345, StoreHost: netip.MustParseAddrPort(host)}
		f.Add(wire.AppendRecord(nil, &m, 0))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		head, readable := wire.ReadHead(data[:min(len(data), wire.HeadSize)])
		var m message.Message
		if _, err := wire.ReadRecord(data, &m); err != nil {
			return
		}
		want := wire.Head{Offset: m.Offset, CommitLogOffset: m.CommitLogOffset, StoredMillis: m.StoredMillis, StoreHost: m.StoreHost}
		if !readable || head != want {
			t.Errorf("got %+v, %v; want %+v", head, readable, want)
		}
	})
}
