//go:build linux

package chaos

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

func setting(variable string, standard int) int {
	if value, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		return value
	}
	return standard
}

// startClusters gives the 4.x cluster a second master. With replicated, both clusters have one, and
// their broker-a elects: by DLedger on 4.x, and by a controller on 5.x.
func startClusters(t *testing.T, replicated bool) []*testbed.Cluster {
	// Locks last a third of the stock minute, so that ordered consumers meet more of the faults.
	jvm := []string{"-Drocketmq.broker.rebalance.lockMaxLiveTime=20000"}
	v4, v5 := testbed.Options{Version: testbed.V4, JVM: jvm, Brokers: 2}, testbed.Options{Version: testbed.V5, JVM: jvm}
	if replicated {
		v4.Election, v5.Election, v5.Brokers = testbed.DLedger, testbed.Controller, 2
	}
	return []*testbed.Cluster{testbed.Start(t, v4), testbed.Start(t, v5)}
}

// TestChaos has each kind of fault once by default, but for failovers, whose replicas cost too much.
// `make chaos` sets CHAOS_FAULTS, and has them all many times.
func TestChaos(t *testing.T) {
	t.Parallel()
	replicated := os.Getenv("CHAOS_FAULTS") != ""
	kinds := faults(replicated)
	seed, count, messages := setting("CHAOS_SEED", 1), setting("CHAOS_FAULTS", len(kinds)), setting("CHAOS_MESSAGES", 20_000)
	w := newWorld(t, startClusters(t, replicated)...)
	for _, consumer := range consumers {
		w.addCopy(consumer)
		w.addCopy(consumer)
	}
	w.start(50)
	w.allow(1000, 0)
	w.settle()

	random, deck, dealt := rand.New(rand.NewPCG(uint64(seed), 0)), slices.Clone(kinds), map[string]int{}
	for i := range count {
		if len(deck) == 0 {
			for _, f := range kinds {
				deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
			}
		}
		card := random.IntN(len(deck))
		f := deck[card]
		deck = slices.Delete(deck, card, card+1)
		dealt[f.name]++
		// A third of the traffic comes just before the fault, so that it strikes mid-stream.
		before, after := messages*(3*i+1)/(3*count), messages*(i+1)/count
		w.allow(max(before, 1000), 50*time.Millisecond)
		lasting := time.Duration(200+random.IntN(1300)) * time.Millisecond
		f.inject(w, random, func() { w.allow(max(after, 1000), lasting) })
	}
	w.settle()
	for _, name := range slices.Sorted(maps.Keys(dealt)) {
		t.Logf("%3d x %s", dealt[name], name)
	}
	t.Logf("seed %d, %d faults", seed, count)
	w.judge()
}

func TestTheCheckerCatchesAPlantedEarlyCommit(t *testing.T) {
	t.Parallel()
	v4, _ := testbed.Pair(t)
	w := newWorld(t, v4)
	w.allow(400, 0) // Before the start, so that no queue misses its turn.
	w.start(50)
	queue := testbed.Queue(w.topic, 0)
	testbed.Eventually(t, "the traffic", func() bool { return v4.MaxOffset(t, queue) == 100 })
	v4.SetOffset(t, w.group(posting, v4), queue, 3)
	w.addCopy(posting)
	testbed.Eventually(t, "the verdict", func() bool { return len(w.checker.verdict()) > 0 && w.checker.missing(posting) == 3 })
	if verdict := w.checker.verdict()[0]; !strings.HasPrefix(verdict, "early commit") {
		t.Error(verdict)
	}
}

func TestTheCheckerCatchesBrokenKeyOrder(t *testing.T) {
	c := newChecker()
	c.watch(inOrder, true)
	for _, n := range []serial{1, 0, 1, keysPerQueue + 1} {
		c.record(inOrder, queueID{}, n, accepted)
	}
	if len(c.verdict()) > 0 || c.consumers[inOrder].duplicates != 1 {
		t.Fatalf("a sound order gave %v", c.verdict())
	}
	if c.record(inOrder, queueID{}, keysPerQueue+2, accepted); len(c.verdict()) != 1 {
		t.Fatalf("a skipped message gave %v", c.verdict())
	}
}
