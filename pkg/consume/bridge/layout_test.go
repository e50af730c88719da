package bridge

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/message"
)

func routeOf(queues ...int) cluster.Route {
	route := cluster.Route{Topic: "T"}
	for i, count := range queues {
		route.Parts = append(route.Parts, cluster.RoutePart{
			Broker: cluster.Broker{Name: fmt.Sprint("b", i), Master: "mq.example:10911"}, TopicConfig: cluster.TopicConfig{ReadQueues: count, WriteQueues: count + 1, Perm: 6},
		})
	}
	return route
}

func TestAKeyMovesOnlyToANewBrokerAndNeverAwayFromALostOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		queues, key := rapid.SliceOfN(rapid.IntRange(1, 16), 2, 5).Draw(t, "queues"), rapid.String().Draw(t, "key")
		last := len(queues) - 1
		few, all := newLayout(routeOf(queues[:last]...), cluster.Place{}, nil), newLayout(routeOf(queues...), cluster.Place{}, nil)
		home := all.byKey(key).queue
		if home.BrokerName != fmt.Sprint("b", last) && few.byKey(key).queue != home {
			t.Errorf("it moved from %v to %v", few.byKey(key).queue, home)
		}
		if part, _ := all.route.Part(home.BrokerName); home.QueueId >= part.ReadQueues {
			t.Errorf("nobody reads %v", home)
		}
		closed := routeOf(queues...)
		closed.Parts[last].Perm = 4
		for _, route := range []cluster.Route{few.route, closed} {
			after := newLayout(route, cluster.Place{}, all.queues)
			if after.byKey(key).queue != home || len(after.open) != len(few.open) || after.takes(fmt.Sprint("b", last)) {
				t.Errorf("it moved from %v to %v, with %d open queues", home, after.byKey(key).queue, len(after.open))
			}
		}
	})
}

// Copies of different releases run side by side during an upgrade, and messages outlive both.
func TestQueuesAndMarksAreTheSameInEveryRelease(t *testing.T) {
	l := newLayout(routeOf(8, 8), cluster.Place{}, nil)
	trail, _ := new(cluster.Reader).PlaceOf(routeOf(1)).TrailFrom(&message.Message{})
	got := fmt.Sprint(cluster.QueueName(l.byKey("o-1").queue), ", ", cluster.QueueName(l.byKey("o-2").queue), ", ", cluster.QueueName(l.byQueue("broker-a", 3).queue), ", ", trail)
	if want := "T b1:1, T b0:2, T b1:7, melezqnHvLve"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
