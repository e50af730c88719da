package offsets

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// stretch is some seconds in which a queue looks the same.
type stretch struct {
	seconds int
	observation
}

func reading(seconds int, committed, offset int64) stretch {
	return stretch{seconds, observation{committed: committed, held: true, offset: offset}}
}

func paused(seconds int, committed int64) stretch {
	return stretch{seconds, observation{committed: committed}}
}

// verifiedAfter is the second in which the queue is verified, or -1.
func verifiedAfter(t tracker, stretches ...stretch) (second int) {
	for _, s := range stretches {
		for range s.seconds {
			if s.at = time.Unix(int64(second), 0); t.observe(s.observation) {
				return second
			}
			second++
		}
	}
	return -1
}

func TestOnlyAMemberThatMovedIsVerified(t *testing.T) {
	successor, receipt := reading(60, 10, 10), reading(60, 10, 10)
	successor.membersChanged, receipt.receipt = true, true
	rewind, skip := tracker{to: 2, before: 10}, tracker{to: 10, before: 2}
	marker, movesAtOnce := tracker{to: 2, before: 10, serverSide: true}, tracker{to: 2, before: 10, serverSide: true, movesAtOnce: true}
	losesTarget, losesTargetSkip := tracker{to: 2, before: 10, serverSide: true, losesTarget: true}, tracker{to: 10, before: 2, serverSide: true, losesTarget: true}
	for name, test := range map[string]struct {
		tracker
		seen []stretch
		want int
	}{
		"the target reads back, but nobody pulls":   {movesAtOnce, []stretch{reading(60, 2, 10)}, -1},
		"the old offset returns during the pause":   {marker, []stretch{reading(8, 2, 10), paused(10, 10), paused(5, 2), reading(60, 10, 10)}, 29},
		"a Java 5 member replays between two looks": {movesAtOnce, []stretch{reading(3, 2, 10), reading(60, 10, 10)}, 9},
		"a member takes the reset and ignores it":   {marker, []stretch{reading(3, 2, 10), reading(60, 10, 10)}, -1},
		"a member is replaced during its pause":     {marker, []stretch{paused(5, 10), successor}, -1},
		"a member ignores the notice":               {rewind, []stretch{reading(60, 10, 10)}, -1},
		"a member leaves a receipt":                 {rewind, []stretch{receipt}, 6},
		"somebody commits over the member":          {rewind, []stretch{reading(3, 3, 3), reading(60, 10, 4)}, -1},
		"a member consumes what it should skip":     {skip, []stretch{reading(3, 5, 6), reading(60, 10, 10)}, -1},
		"a member comes back at its old offset":     {skip, []stretch{paused(10, 2), reading(60, 2, 2)}, -1},
		"a member may have lost the target":         {losesTarget, []stretch{paused(15, 10), reading(60, 10, 10)}, -1},
		"a member may have consumed, not skipped":   {losesTargetSkip, []stretch{paused(15, 2), reading(60, 10, 10)}, -1},
		"a member skips":                            {skip, []stretch{paused(10, 2), reading(60, 10, 10)}, 16},
	} {
		if got := verifiedAfter(test.tracker, test.seen...); got != test.want {
			t.Errorf("%s: verified in second %d, want %d", name, got, test.want)
		}
	}
}

func TestAMemberThatJustGoesOnIsNeverVerified(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		offset := rapid.Int64Range(1, 50).Draw(t, "before")
		to := rapid.Int64Range(0, 100).Filter(func(to int64) bool { return to != offset }).Draw(t, "to")
		start := tracker{to: to, before: offset}
		var seen []stretch
		for _, step := range rapid.SliceOf(rapid.Int64Range(0, 9)).Draw(t, "steps") {
			seen = append(seen, reading(4, offset, offset+step))
			offset += step
		}
		if second := verifiedAfter(start, seen...); second >= 0 {
			t.Fatalf("verified in second %d", second)
		}
	})
}
