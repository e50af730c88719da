package bridge

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

// Two queues get messages, and now and then fall back to an earlier end, as after a failover or a wipe.
func TestAskingAboutTheEndsOfRunsFindsEveryLostMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queues [2][]int64
		var messages []*returning
		for now := range int64(rapid.IntRange(1, 200).Draw(t, "steps")) {
			id := rapid.IntRange(0, 1).Draw(t, "queue")
			if rapid.IntRange(0, 30).Draw(t, "luck") == 30 {
				queues[id] = queues[id][:rapid.IntRange(0, len(queues[id])).Draw(t, "end")]
			}
			messages = append(messages, &returning{at: cluster.Position{Queue: id, Offset: int64(len(queues[id])), StoredMillis: now}})
			queues[id] = append(queues[id], now)
		}
		truth := func(e *returning) (originalState, error) {
			if queue := queues[e.at.Queue]; e.at.Offset < int64(len(queue)) && queue[e.at.Offset] == e.at.StoredMillis {
				return stored, nil
			}
			return lost, nil
		}
		for _, run := range risingRuns(messages) {
			if err := judgeRun(run, truth); err != nil {
				t.Fatal(err)
			}
		}
		for _, e := range messages {
			if want, _ := truth(e); e.state != want {
				t.Fatalf("%+v has state %d", e.at, e.state)
			}
		}
	})
}

// Messages outlive the release that bridged them.
func TestAPositionIsWrittenTheSameInEveryRelease(t *testing.T) {
	m := &message.Message{Broker: "broker-a", Queue: 3, Offset: 36, StoredMillis: 1798884000050}
	if trail, _ := new(cluster.Reader).PlaceOf(routeOf(1)).TrailFrom(m); trail != "melezqnHvLve@2/broker-a/3/10/mye935te" {
		t.Error(trail)
	}
}

func FuzzTrail(f *testing.F) {
	f.Add("melezqnHvLve@2/b/1/2/3 other", "broker a/@2/", uint16(3), uint32(7))
	place := new(cluster.Reader).PlaceOf(routeOf(1))
	withTrail := func(trail string) *message.Message {
		return &message.Message{Properties: message.Properties("").With(message.PropertyTrail, trail)}
	}
	f.Fuzz(func(t *testing.T, earlier, broker string, queue uint16, offset uint32) {
		m := withTrail(earlier)
		if at, known := place.PositionOf(m); known && (at.Queue < 0 || at.Offset < 0) {
			t.Fatalf("%q gave %+v", earlier, at)
		}
		m.Broker, m.Queue, m.Offset, m.StoredMillis = "b"+broker, int(queue), int64(offset), 1798884000050
		trail, _ := place.TrailFrom(m)
		if at, known := place.PositionOf(withTrail(trail)); !known || at != cluster.PositionIn(m) {
			t.Fatalf("%q gave %+v", trail, at)
		}
	})
}
