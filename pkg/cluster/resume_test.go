package cluster_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
)

func TestWhereAnOffsetBeyondTheEndGoesOn(t *testing.T) {
	t.Parallel()
	boot := time.Now().Add(-time.Hour)
	// stored is messages a millisecond apart, the first of them that long after the broker's start.
	type stored struct {
		count       int
		since       time.Duration
		otherMaster bool
		// apart, if set, is the time between them instead.
		apart time.Duration
	}
	const before, after = -time.Minute, time.Minute
	cases := []struct {
		name     string
		queue    []stored
		offset   int64
		denied   bool
		next     int64
		replaced bool
	}{
		{name: "empty", offset: 250, replaced: true},
		{name: "made anew, and almost as long", queue: []stored{{count: 990, since: after}}, offset: 1000, replaced: true},
		{name: "made anew before a restart", queue: []stored{{count: 400, since: before}}, offset: 1000, replaced: true},
		{
			name:  "made anew before a restart, and short of the offset by more than ten minutes of messages",
			queue: []stored{{count: 950, since: -24 * time.Hour, apart: time.Minute}}, offset: 1000, replaced: true,
		},
		{name: "a crash of a quiet queue", queue: []stored{{count: 990, since: -24 * time.Hour, apart: time.Minute}}, offset: 1000, next: 891},
		{name: "short", queue: []stored{{count: 50, since: before}}, offset: 52, replaced: true},
		{name: "a crash", queue: []stored{{count: 950, since: before}}, offset: 1000, next: 950},
		{name: "a crash, and new messages", queue: []stored{{count: 950, since: before}, {count: 30, since: after}}, offset: 1000, next: 950},
		{
			name:  "a crash, new messages, and another restart",
			queue: []stored{{count: 950, since: 2 * before}, {count: 20, since: before}, {count: 10, since: after}}, offset: 1000, next: 950,
		},
		{name: "a failover", queue: []stored{{950, after, true, 0}}, offset: 1000, next: 950},
		{name: "a failover, and new messages", queue: []stored{{950, after, true, 0}, {count: 30, since: 2 * after}}, offset: 1000, next: 950},
		{name: "an account that may not ask", queue: []stored{{count: 950, since: before}}, offset: 1000, denied: true, replaced: true},
	}
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			simulated, c := simtest.Start(t, sim.Options{})
			broker, topic := simulated.Brokers[0], c.Topic(t, 1)
			address := netip.MustParseAddrPort(broker.Address)
			broker.SetHook(func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
				switch {
				case request.Code == wire.BrokerConfig:
					return &wire.Frame{Body: fmt.Appendf(nil, "brokerIP1=%s\nlistenPort=%d\n", address.Addr(), address.Port())}
				case request.Code != wire.BrokerRuntime:
					return serve()
				case tc.denied:
					return &wire.Frame{Code: wire.NoPermission}
				}
				return &wire.Frame{Body: fmt.Appendf(nil, `{"table":{"bootTimestamp":"%d"}}`, boot.UnixMilli())}
			})
			var held cluster.Range
			for _, part := range tc.queue {
				for i := range part.count {
					m := message.Message{Topic: topic, StoredMillis: boot.Add(part.since).UnixMilli() + int64(i)*max(part.apart.Milliseconds(), 1)}
					if part.otherMaster {
						m.StoreHost = netip.AddrPortFrom(address.Addr(), address.Port()+1)
					}
					held.Max = broker.Store(m, 0) + 1
				}
			}
			reader, spans := wholeTopic(t, c, topic)
			got, err := reader.Resume(t.Context(), spans[0].Broker, spans[0].Queue, tc.offset, held)
			if want := (cluster.Resumption{Next: tc.next, Replaced: tc.replaced}); got != want || err != nil {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		})
	}
}
