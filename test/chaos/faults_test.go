//go:build linux

package chaos

import (
	"math/rand/v2"
	"net/http"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mqdual/mqdual/internal/filelock"
	"github.com/mqdual/mqdual/test/testbed"
)

// fault breaks something, calls during, and mends it.
type fault struct {
	name string
	// weight is its number of cards in the deck. Faults after which there is a long wait have few.
	weight int
	inject func(w *world, random *rand.Rand, during func())
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// loneMaster is the broker that never has a replica.
const loneMaster = "broker-b"

// faults include failovers where broker-a is replicated.
func faults(replicated bool) []fault {
	server := func(w *world, random *rand.Rand, broker bool) *testbed.Server {
		c := pick(random, w.clusters)
		if broker {
			return pick(random, c.Brokers)
		}
		return c.NameServers[0]
	}
	kill := func(broker bool) func(*world, *rand.Rand, func()) {
		return func(w *world, random *rand.Rand, during func()) {
			victim := server(w, random, broker)
			victim.Kill()
			during()
			w.restart(victim)
		}
	}
	freeze := func(victim func(*world, *rand.Rand) *testbed.Process) func(*world, *rand.Rand, func()) {
		return func(w *world, random *rand.Rand, during func()) {
			frozen := victim(w, random)
			frozen.Freeze(w.t)
			during()
			frozen.Thaw(w.t)
		}
	}
	killCopy := func(of ...string) func(*world, *rand.Rand, func()) {
		return func(w *world, random *rand.Rand, during func()) {
			consumer := pick(random, of)
			w.takeCopy(random, consumer).Kill()
			during()
			w.addCopy(consumer)
		}
	}
	all := []fault{
		{"kill -9 a consumer", 8, killCopy(posting, filing)},
		{"kill -9 an ordered consumer", 1, killCopy(inOrder)},
		{"kill -9 a broker", 2, kill(true)},
		{"kill -9 a master that has no slave, while members change", 2, killLoneMaster},
		{"kill -9 a name server", 2, kill(false)},
		{"freeze a broker", 4, freeze(func(w *world, random *rand.Rand) *testbed.Process { return server(w, random, true).Process })},
		{"freeze a name server", 2, freeze(func(w *world, random *rand.Rand) *testbed.Process { return server(w, random, false).Process })},
		{"freeze a consumer", 4, freeze(func(w *world, random *rand.Rand) *testbed.Process {
			return pick(random, w.copies[pick(random, consumers)])
		})},
		{"half-open connections", 1, func(w *world, _ *rand.Rand, during func()) {
			w.relay.cut()
			during()
		}},
		{"a member comes and one goes", 7, comeAndGo},
		{"a queue is added", 1, func(w *world, random *rand.Rand, during func()) {
			c := pick(random, w.clusters)
			c.CreateTopic(w.t, w.topic, int(w.queues[c].Load())+1)
			w.queues[c].Add(1)
			during()
		}},
		{"the sink fails", 4, func(w *world, _ *rand.Rand, during func()) {
			w.status.Store(http.StatusServiceUnavailable)
			during()
			w.status.Store(0)
		}},
		{"the disk is full", 4, fillDisk},
	}
	if replicated {
		all = append(all, fault{"fail over a replicated broker", 2, failOver})
	}
	return all
}

// restart returns once every broker has a master with all of the topic's queues. It sets the topic
// again, as an operator would have to: a replica can be elected before it has copied an added queue.
func (w *world) restart(server *testbed.Server) {
	server.Restart(w.t)
	for _, c := range w.clusters {
		testbed.Eventually(w.t, "the brokers to register", func() bool { return len(c.Masters(w.t)) == len(w.replicas[c]) })
		c.CreateTopic(w.t, w.topic, int(w.queues[c].Load()))
	}
}

// killLoneMaster makes the name servers forget one of two brokers, so that a new member sees only the other.
func killLoneMaster(w *world, random *rand.Rand, during func()) {
	var masters []*testbed.Server
	for _, c := range w.clusters {
		masters = append(masters, c.Brokers...)
	}
	victim := pick(random, slices.DeleteFunc(masters, func(s *testbed.Server) bool { return s.Name != loneMaster }))
	victim.Kill()
	comeAndGo(w, random, during)
	w.restart(victim)
}

func failOver(w *world, random *rand.Rand, during func()) {
	killed := pick(random, w.clusters).FailOver(w.t)
	during()
	w.restart(killed)
}

func (w *world) takeCopy(random *rand.Rand, consumer string) *testbed.Process {
	index := random.IntN(len(w.copies[consumer]))
	taken := w.copies[consumer][index]
	if taken.Exited() {
		w.t.Fatalf("a copy ended by itself: %s", taken)
	}
	w.copies[consumer] = slices.Delete(w.copies[consumer], index, index+1)
	return taken
}

func comeAndGo(w *world, random *rand.Rand, during func()) {
	consumer := pick(random, consumers)
	leaving := w.takeCopy(random, consumer)
	leaving.WaitFor(w.t, "cluster=") // From then on it handles the signal.
	w.addCopy(consumer)
	during()
	// 5 is an unconfirmed last commit, which an earlier fault may cause.
	if code := leaving.Stop(w.t); code != 0 && code != 5 {
		w.t.Errorf("a copy stopped with exit code %d: %s", code, leaving)
	}
}

// fillDisk limits the file's size, so that a write stops in the middle of a line and later ones fail.
func fillDisk(w *world, random *rand.Rand, during func()) {
	room := random.Int64N(20_000)
	w.reading.Lock()
	defer w.reading.Unlock()
	if info, err := os.Stat(w.file()); err == nil {
		room += info.Size()
	}
	limit := func(size uint64) {
		for _, p := range w.copies[filing] {
			if err := unix.Prlimit(p.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
				w.t.Errorf("%v: %s", err, p)
			}
		}
	}
	limit(uint64(room))
	during()
	limit(unix.RLIM_INFINITY)
	// A copy holds the file's lock until it has taken back a write that failed.
	if file, err := os.Open(w.file()); err == nil {
		defer file.Close()
		if err := filelock.Holding(file, func() error { return nil }); err != nil {
			w.t.Error(err)
		}
	}
}
