package lag

import (
	"fmt"
	"math"
	"time"

	"github.com/mqdual/mqdual/internal/words"
)

// WorkersNeeded is how many batches must be in hand at once to keep up with a rate.
func WorkersNeeded(perSecond float64, batch int, perBatch time.Duration) int {
	const roundingError = 1e-9
	return int(math.Ceil(perSecond/float64(batch)*perBatch.Seconds() - roundingError))
}

// memberCapacity is what a group's members say of their workers and batches. A figure that none gives is 0.
type memberCapacity struct {
	// members counts those that hold a queue, and workers their workers.
	members, workers, batch int
	perBatch                time.Duration
	orderly                 bool
}

func (e explainer) memberCapacity() memberCapacity {
	w := memberCapacity{batch: 1}
	var timed, batchTimes time.Duration
	everyCount := true
	for _, member := range e.online.Members {
		if member.Info == nil {
			continue
		}
		held := 0
		for q := range queuesOf(e.Topics) {
			if _, holds := member.Info.Queues[q.key()]; holds {
				held++
			}
		}
		if held == 0 && e.online.Divides() {
			continue
		}
		workers := member.Info.Workers()
		if member.Info.Orderly() && (workers == 0 || workers > held) {
			workers = held // In order, a queue has one batch in hand at a time.
		}
		w.members++
		w.workers += workers
		everyCount = everyCount && workers > 0
		w.batch = max(w.batch, member.Info.Batch())
		w.orderly = w.orderly || member.Info.Orderly()
		if member.Info.BatchTime > 0 {
			timed++
			batchTimes += member.Info.BatchTime
		}
	}
	if !everyCount {
		w.workers = 0
	}
	if timed > 0 {
		w.perBatch = batchTimes / timed
	}
	return w
}

// capacity explains a group that works and does not gain on its backlog.
func (e explainer) capacity() {
	produce := known(e.Produce)
	consume := known(e.Consume)
	if consume == 0 || produce == 0 || e.State != Growing && (e.State != Behind || !e.inTrouble()) {
		return
	}
	rates := fmt.Sprintf("%s messages/s come in and %s/s are consumed", Rate(produce), Rate(consume))
	growing := where(queuesOf(e.Topics), func(q *Queue) bool { return q.State == Growing })
	if hot, queues := hottest(growing), e.widestTopic(); hot != nil && queues > 1 && *hot.Produce > 0.75*produce {
		e.add("queue-hot", "one queue gets most of the messages",
			"More members will not help. Spread the producer's keys, or give that member more workers.",
			e.lag("--queues", "--for", "30s"), rates, fmt.Sprintf("%s alone gets %s/s", hot.Name(), Rate(*hot.Produce)))
		return
	}
	w := e.memberCapacity()
	evidence := []string{rates}
	if w.perBatch == 0 && w.workers > 0 {
		// With a backlog all workers are busy, so the rate shows how long a batch takes.
		w.perBatch = time.Duration(float64(w.workers*w.batch) / consume * float64(time.Second))
		evidence = append(evidence, "the members report no batch time yet, so it is estimated from that rate")
	}
	members := int(math.Ceil(float64(w.members) * produce / consume))
	if w.perBatch > 0 {
		// The sum is done with the figures as they are shown.
		if produce >= 10 {
			produce = math.Round(produce)
		}
		if w.perBatch >= 10*time.Millisecond {
			w.perBatch = w.perBatch.Round(time.Millisecond)
		}
		needed := WorkersNeeded(produce, w.batch, w.perBatch)
		line := fmt.Sprintf("%s/s in batches of %d at %s each needs %s",
			Rate(produce), w.batch, w.perBatch.Round(time.Microsecond), words.Count(needed, "worker"))
		if w.workers > 0 {
			line += fmt.Sprintf("; the group has %d", w.workers)
			members = max(members, (needed*w.members+w.workers-1)/w.workers)
		}
		evidence = append(evidence, line)
	}
	e.add("capacity", "too little capacity", e.scalingAdvice(w, max(members, w.members+1)), e.lag("--for", "1m"), evidence...)
}

func (e explainer) scalingAdvice(w memberCapacity, members int) string {
	queues := e.widestTopic()
	switch {
	case w.members == 0:
		return "Add members or workers. The members cannot be asked how many they have."
	case w.orderly && w.workers >= queues:
		return fmt.Sprintf("More members will not help: in order, each queue has one worker. The topic needs about %s, not %d.",
			words.Count(int(math.Ceil(float64(queues)*known(e.Produce)/known(e.Consume))), "queue"), queues)
	case members <= queues || !e.online.Divides():
		return fmt.Sprintf("More members will help: run at least %d, not %d. So will more workers in each, or larger batches.",
			members, w.members)
	}
	return fmt.Sprintf("More members alone will not do: it takes %d, and the topic has %s. It needs more queues, or each member more workers.",
		members, words.Count(queues, "queue"))
}

func hottest(queues []*Queue) (hot *Queue) {
	for _, q := range queues {
		if hot == nil || *q.Produce > *hot.Produce {
			hot = q
		}
	}
	return hot
}
