package dedupe

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/test/testbed"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func numbered(from, to int) (keys []Digest) {
	for i := from; i < to; i++ {
		keys = append(keys, digestOf(fmt.Sprint(i)))
	}
	return keys
}

func storeAt(path string, now *time.Time) *Embedded {
	store := NewEmbedded(path)
	store.now = func() time.Time { return *now }
	return store
}

// looking is a claim that holds nothing.
var looking = Claim{Terms: Terms{TTL: time.Hour}}

var noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)

func TestProcessesThatShareAFileAgreeWithAMap(t *testing.T) {
	t.Parallel()
	dir, keys := t.TempDir(), numbered(0, 300)
	rapid.Check(t, func(r *rapid.T) {
		path, now, marks := filepath.Join(dir, "keys"), noon, map[Digest]time.Time{}
		stores := []*Embedded{storeAt(path, &now), storeAt(path, &now)}
		defer func() { check(t, os.Remove(path)) }()
		live := func(key Digest) bool { return marks[key].After(now.Add(-looking.TTL)) }
		for range 12 {
			store := stores[rapid.IntRange(0, 1).Draw(r, "process")]
			now = now.Add(time.Duration(rapid.IntRange(0, 40).Draw(r, "minutes")) * time.Minute)
			switch rapid.SampledFrom([]string{"mark", "mark", "mark", "sweep", "sweep", "double", "restart", "forget"}).Draw(r, "step") {
			case "mark":
				some := keys[rapid.IntRange(0, 200).Draw(r, "first"):][:rapid.IntRange(1, 100).Draw(r, "count")]
				check(t, store.Settle(t.Context(), looking, some, nil))
				for _, key := range some {
					marks[key] = now
				}
			case "sweep":
				check(t, store.use(func(f *keyFile) error { return f.sweep(now.Add(-looking.TTL).UnixMilli()) }))
			case "double":
				check(t, store.use((*keyFile).double))
			case "restart":
				check(t, store.Close())
			case "forget":
				since, want := now.Add(-time.Duration(rapid.IntRange(0, 90).Draw(r, "ago"))*time.Minute), 0
				for key, at := range marks {
					if !at.Before(since) && live(key) {
						delete(marks, key)
						want++
					}
				}
				if count, err := store.Forget(t.Context(), looking.Terms, since); count != want || err != nil {
					r.Fatalf("forgot %d, want %d: %v", count, want, err)
				}
			}
		}
		for _, store := range stores {
			marked, err := store.Claim(t.Context(), looking, keys)
			check(t, err)
			check(t, store.Close())
			for i, key := range keys {
				if marked[i] != live(key) {
					r.Fatalf("key %d: marked is %t", i, marked[i])
				}
			}
		}
	})
}

func TestFileGrowsWithItsKeysAndReusesTheRoomOfExpiredOnes(t *testing.T) {
	t.Parallel()
	const each = 2*journalSlots + 1000
	path, now := filepath.Join(t.TempDir(), "keys"), noon
	store := storeAt(path, &now)
	defer store.Close()
	for round := range 3 {
		now = now.Add(2 * looking.TTL)
		keys := numbered(round*each, (round+1)*each)
		check(t, store.Settle(t.Context(), looking, keys, nil))
		marked, err := store.Claim(t.Context(), looking, slices.Concat(keys[:3000], keys[each-2000:], numbered(round*each-10, round*each)))
		if check(t, err); slices.Index(marked, false) != 5000 || slices.Contains(marked[5000:], true) {
			t.Fatalf("round %d: the first unmarked key is at %d", round, slices.Index(marked, false))
		}
		if len(store.file.journal) > journalSlots {
			t.Fatalf("%d keys are in memory", len(store.file.journal))
		}
	}
	info, err := os.Stat(path)
	if check(t, err); info.Size() > tableStart+100*each {
		t.Errorf("%d live keys take %d bytes", each, info.Size())
	}
}

// sample is a file of format 1, with keys 0 to 99 in its table and 100 to 109 in its journal.
func sample(t testing.TB) []byte {
	t.Helper()
	return testbed.Sample(t, "dedupe/v1.keys.gz")
}

func marksIn(t *testing.T, data []byte) ([]bool, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys")
	check(t, os.WriteFile(path, data, 0o600))
	store := storeAt(path, &noon)
	defer store.Close()
	return store.Claim(t.Context(), looking, numbered(0, 120))
}

func TestFileOfFormat1IsRead(t *testing.T) {
	t.Parallel()
	marked, err := marksIn(t, sample(t))
	if check(t, err); slices.Index(marked, false) != 110 || slices.Contains(marked[110:], true) {
		t.Errorf("marks: %v", marked)
	}
}

func TestFileOfAnotherKindIsRefused(t *testing.T) {
	t.Parallel()
	later := sample(t)
	later[len(magic)]++
	for want, data := range map[string][]byte{"upgrade mqdual": later, "no dedupe store": []byte("my notes")} {
		if _, err := marksIn(t, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// However a file is damaged or cut short, it never claims a key that was not marked.
func FuzzDamagedFile(f *testing.F) {
	whole := sample(f)
	f.Add([]byte{0xFF, 0xFF}, uint32(32), uint32(0))
	f.Add([]byte{9}, uint32(36), uint32(700))
	f.Fuzz(func(t *testing.T, damage []byte, at, cut uint32) {
		data := slices.Clone(whole)
		copy(data[at%64:], damage[:min(len(damage), 64)])
		if marked, err := marksIn(t, data[:len(data)-int(cut)%len(data)]); err == nil && slices.Contains(marked[110:], true) {
			t.Errorf("marks: %v", marked)
		}
	})
}
