package dedupe_test

import (
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// All of these have one offset id and one body.
func messagesWithoutAnIDAreToldApart(t *testing.T, store scope) {
	s := wrap(t, &recorder{}, store(), "id", config.Dedupe{Scope: "both"})
	now := time.Now().UnixMilli()
	at := func(queue int, storedMillis int64) *message.Message {
		return &message.Message{Queue: queue, StoredMillis: storedMillis, Body: []byte("x"), StoreHost: netip.MustParseAddrPort("127.0.0.1:10911")}
	}
	bridged := func(m *message.Message) *message.Message {
		properties := message.Properties("").With(message.PropertyUniqueKey, m.ID())
		return &message.Message{Body: m.Body, Properties: properties.With(message.PropertyFirstStored, strconv.FormatInt(m.StoredMillis, 10))}
	}
	withTrail := func(m *message.Message) *message.Message {
		original := *m
		original.Broker = "broker-a"
		trail, _ := cluster.Place{}.TrailFrom(&original)
		copied := bridged(m)
		copied.Properties = copied.Properties.With(message.PropertyTrail, trail)
		return copied
	}
	first, late := at(0, now-9), at(0, now-5)
	for _, step := range []struct {
		name string
		m    *message.Message
		want string
	}{
		{"the first", first, "a"}, {"its redelivery", first, "d"}, {"another queue's", at(1, now-9), "a"},
		{"the first's bridged copy", bridged(first), "d"},
		{"a copy ahead of its original", bridged(late), "a"}, {"that original", late, "d"},
		{"the copy of one on a replaced store", bridged(at(0, now-4)), "a"}, {"that copy again", bridged(at(0, now-4)), "d"},
		{"the first's copy with its position", withTrail(first), "d"},
		{"such a copy from a third queue", withTrail(at(2, now-9)), "a"}, {"its original", at(2, now-9), "d"},
		{"such a copy from a replaced store", withTrail(at(2, now-3)), "a"}, {"that one again", withTrail(at(2, now-3)), "d"},
		{"one stored after that mark", at(0, now+time.Hour.Milliseconds()), "a"},
	} {
		if got := outcomes(t.Context(), s, []*message.Message{step.m}); got != step.want {
			t.Errorf("%s gave %s, want %s", step.name, got, step.want)
		}
	}
}
