package message_test

import (
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/message"
)

func stored() *message.Message {
	return &message.Message{
		Cluster: "orders", Topic: "T", Broker: "broker-a", Queue: 3, Offset: 12, Attempt: 1, Body: []byte("paid"),
		StoredMillis: 1798884000050, BornMillis: 1798884000049, StoreHost: netip.MustParseAddrPort("10.0.0.1:10911"), CommitLogOffset: 255,
		Properties: message.Properties("").With(message.PropertyUniqueKey, "id:1"),
	}
}

// requeued is the copy that mqdual sends when m is rejected or redriven.
func requeued(m *message.Message) *message.Message {
	c := *m
	c.Requeued, c.Queue, c.Offset, c.StoredMillis, c.CommitLogOffset = true, 0, m.Offset+7, m.StoredMillis+1000, m.CommitLogOffset+500
	c.Properties = message.Properties("").With(message.PropertyOriginal, m.OriginalMark())
	return &c
}

// Users keep these in tables, and brokers keep the marks.
func TestTheUniqueKeyAndTheMarkNeverChange(t *testing.T) {
	m := stored()
	if got := m.UniqueKey(); got != "orders:m01a2d5d78132000ccc0fc561a3564197" {
		t.Errorf("the key is %s", got)
	}
	if got := m.OriginalMark(); got != "1:9cf712b6bdea47f3:01a2d5d78132000ccc0fc561a3564197:true:3:12:1798884000050:id:1" {
		t.Errorf("the mark is %s", got)
	}
}

func TestDistinctMessagesHaveDistinctUniqueKeys(t *testing.T) {
	for name, change := range map[string]func(*message.Message){
		"the next of a batch":          func(m *message.Message) { m.Offset++ },
		"65,536 further on":            func(m *message.Message) { m.Offset += 1 << 16 },
		"another queue":                func(m *message.Message) { m.Queue++ },
		"another topic":                func(m *message.Message) { m.Topic = "U" },
		"another broker":               func(m *message.Message) { m.Broker = "broker-b" },
		"another cluster":              func(m *message.Message) { m.Cluster = "other" },
		"the same place of a new life": func(m *message.Message) { m.StoredMillis++ },
		"a mark that was passed on":    func(m *message.Message) { *m = *requeued(m); m.Requeued = false },
		"and then retried by Java":     func(m *message.Message) { *m = *requeued(m); m.BornMillis++ },
	} {
		other := stored()
		change(other)
		if other.UniqueKey() == stored().UniqueKey() {
			t.Errorf("%s has the same key", name)
		}
	}
}

func TestCopiesKeepTheirOriginal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := stored()
		m.Queue, m.Offset = rapid.IntRange(0, 1024).Draw(t, "queue"), rapid.Int64Range(0, 1<<62).Draw(t, "offset")
		m.Body, m.Requeued = rapid.SliceOf(rapid.Byte()).Draw(t, "body"), rapid.Bool().Draw(t, "another client's copy")
		m.Properties = message.Properties("").With(message.PropertyUniqueKey, rapid.StringMatching(`[0-9A-F:]*`).Draw(t, "id"))
		last := m.Clone()
		last.CommitLogOffset = rapid.Int64Min(0).Draw(t, "rewritten offset")
		for range rapid.IntRange(0, 3).Draw(t, "copies") {
			last = requeued(last)
		}
		if last.Original() != m.Original() || last.UniqueKey() != m.UniqueKey() {
			t.Fatalf("%+v became %+v", m.Original(), last.Original())
		}
	})
}

func FuzzOriginalMark(f *testing.F) {
	f.Add(stored().OriginalMark())
	f.Fuzz(func(t *testing.T, mark string) {
		m := requeued(stored())
		m.Properties = message.Properties("").With(message.PropertyOriginal, mark)
		if next := requeued(m); next.Original() != m.Original() {
			t.Fatalf("%+v became %+v", m.Original(), next.Original())
		}
	})
}
