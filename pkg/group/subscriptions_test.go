package group_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/group"
	"github.com/mqdual/mqdual/pkg/message"
)

// subscribed takes topics and their filters in turn.
func subscribed(pairs ...string) cluster.Subscriptions {
	subscriptions := cluster.Subscriptions{}
	for pair := range slices.Chunk(pairs, 2) {
		subscriptions[pair[0]] = message.ParseFilter(pair[1])
	}
	return subscriptions
}

func TestCompareNamesEachKindOfDifference(t *testing.T) {
	first := subscribed("A", "*", "ORDER", "x || y", "SAME", "x||y", "SQL", "sql: a = 1", "TAGS", "x")
	second := subscribed("B", "*", "ORDER", "y || x", "SAME", " x || y ", "SQL", "a = 1", "TAGS", "x || y")
	if got := fmt.Sprintf("%+v", group.Compare(first, second)); got != "{OnlyFirst:[A] OnlySecond:[B] Filters:[SQL TAGS] TagOrder:[ORDER]}" {
		t.Error(got)
	}
	if got := group.Describe(subscribed("B", "*", "A", "x||y")); got != "A (x || y), B (*)" {
		t.Error(got)
	}
}

func TestSubscriptionsConflictJustWhenTheyTakeDifferentMessages(t *testing.T) {
	filters := rapid.Map(rapid.SampledFrom([]string{"*", "", "x", "x || x", "y", "x || y", "y||x"}), message.ParseTags)
	subscriptions := rapid.MapOf(rapid.SampledFrom([]string{"A", "B"}), filters)
	takes := func(s cluster.Subscriptions, topic, tag string) bool {
		filter, reads := s[topic]
		return reads && filter.AcceptsTag(&message.Message{Properties: message.Properties("").With(message.PropertyTags, tag)})
	}
	rapid.Check(t, func(t *rapid.T) {
		first, second := subscriptions.Draw(t, "first"), subscriptions.Draw(t, "second")
		differ := false
		for _, topic := range []string{"A", "B"} {
			for _, tag := range []string{"x", "y", "other"} {
				differ = differ || takes(first, topic, tag) != takes(second, topic, tag)
			}
		}
		if group.Compare(first, second).Conflicts() != differ || group.Compare(second, first).Conflicts() != differ {
			t.Fatalf("they take different messages: %t", differ)
		}
	})
}
