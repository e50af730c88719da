package group_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/group"
)

func TestABacklogCountsTheOffsetsFromTheCommittedOneOn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		held := cluster.Range{Min: rapid.Int64Range(0, 10).Draw(t, "min")}
		held.Max = held.Min + rapid.Int64Range(0, 10).Draw(t, "length")
		committed := rapid.Ptr(rapid.Int64Range(-2, 25), true).Draw(t, "committed")
		start := held.Min
		if committed != nil && *committed >= 0 {
			start = *committed
		}
		want := group.Backlog{Overflow: start > held.Max}
		for offset := start; offset < held.Max; offset++ {
			if offset < held.Min {
				want.Expired++
			} else {
				want.Lag++
			}
		}
		want.Next = held.Max - want.Lag
		if got := group.BacklogOf(held, committed); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
