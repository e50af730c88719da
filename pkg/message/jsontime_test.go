package message

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestTimesAreWrittenAsTheStandardLibraryDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		midnight := (random.Int64N(60_000) - 10_000) * millisPerDay
		for _, millis := range []int64{midnight - 1, midnight, midnight + random.Int64N(millisPerDay), midnight + millisPerDay, midnight} {
			want := time.UnixMilli(millis).UTC().Format(`"2006-01-02T15:04:05.000Z"`)
			if got := string(appendTime(nil, millis)); got != want {
				t.Fatalf("%d gives %s, want %s", millis, got, want)
			}
		}
	}
}
