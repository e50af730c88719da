package consume

import (
	"cmp"
	"errors"
	"slices"

	"github.com/mqdual/mqdual/internal/suggest"
	"github.com/mqdual/mqdual/pkg/config"
)

// Status reports every consumer, in the order in which they were added.
func (r *Runner) Status() []Status {
	var all []Status
	for _, s := range r.find(func(s *slot) bool { return !s.retired }) {
		status := s.status()
		if closed(s.done) {
			status.State = Stopped
			status.Lag = nil
			status.Joined = false
		}
		all = append(all, status)
	}
	return all
}

// Selector picks consumers by name, by cluster or by both. An empty field matches any.
type Selector struct{ Name, Cluster string }

func (sel Selector) matches(s *slot) bool {
	return !s.retired && (sel.Name == "" || sel.Name == s.Name) && (sel.Cluster == "" || sel.Cluster == s.Cluster.Name)
}

// SetSuspended stops or resumes the calls of the sink. Running ones finish, and the consumer keeps its queues.
func (r *Runner) SetSuspended(which Selector, suspended bool) error {
	return r.adjust(which, nil, "suspended", suspended, func(s *scheduler) { s.suspended = suspended })
}

// SetConcurrency changes the number of workers. Running calls finish.
func (r *Runner) SetConcurrency(which Selector, workers int) error {
	return r.adjust(which, config.CheckConcurrency(workers), "concurrency", workers, func(s *scheduler) { s.concurrency = workers })
}

// SetRate changes the limit on messages per second. Zero removes it.
func (r *Runner) SetRate(which Selector, perSecond float64) error {
	return r.adjust(which, config.CheckRate(perSecond), "rate", perSecond, func(s *scheduler) { s.limits.all = newLimiter(perSecond) })
}

// SetTopicRate is SetRate for one topic's messages.
func (r *Runner) SetTopicRate(which Selector, topic string, perSecond float64) error {
	return r.adjust(which, config.CheckRate(perSecond), "topic-rates."+topic, perSecond, func(s *scheduler) {
		s.limits.topics[topic] = newLimiter(perSecond)
	})
}

// SetTagRate is SetRate for one tag's messages.
func (r *Runner) SetTagRate(which Selector, tag string, perSecond float64) error {
	return r.adjust(which, config.CheckRate(perSecond), "tag-rates."+tag, perSecond, func(s *scheduler) {
		s.limits.tags[tag] = newLimiter(perSecond)
		s.regroupByTag()
	})
}

// regroupByTag puts the waiting messages in their ready lists again, so that a tag that has just got a limit
// holds up no other.
func (s *scheduler) regroupByTag() {
	waiting := map[*ledger][]*entry{}
	for element := s.rotation.Front(); element != nil; element = element.Next() {
		pending := element.Value.(*readyList)
		waiting[pending.ledger] = append(waiting[pending.ledger], pending.ready...)
		pending.ready = nil
	}
	for l, entries := range waiting {
		slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.message.Offset, b.message.Offset) })
		for _, e := range entries {
			s.makeReady(l, e)
		}
	}
}

func (r *Runner) adjust(which Selector, invalid error, setting string, value any, change func(*scheduler)) error {
	if invalid != nil {
		return config.Errorf("%s: %v", setting, invalid)
	}
	selected := r.find(which.matches)
	for _, s := range selected {
		s.scheduler.update(func() { change(s.scheduler) })
		s.log.Info("setting changed", setting, value)
	}
	if len(selected) > 0 {
		return nil
	}
	var names, clusters []string
	for _, status := range r.Status() {
		names = append(names, status.Name)
		clusters = append(clusters, status.Cluster)
	}
	if which.Name == "" || slices.Contains(names, which.Name) {
		return config.Errorf("no such consumer runs on cluster %q%s", which.Cluster, suggest.Hint(which.Cluster, clusters))
	}
	return config.Errorf("unknown consumer %q%s", which.Name, suggest.Hint(which.Name, names))
}

// Replace stops some consumers cleanly and adds others, all or none, and waits for neither. An
// added consumer also stops the one of its name on its cluster. It starts once those that had its
// name or its group have stopped, and their sinks are closed. After an error, the added
// consumers' sinks are still the caller's to close.
func (r *Runner) Replace(stop []Selector, add ...Consumer) (err error) {
	var added []*slot
	defer func() {
		for i := 0; err != nil && i < len(added); i++ {
			added[i].stop()
			added[i].cancelHandlers()
			added[i].member.Close()
		}
	}()
	stop = slices.Clone(stop)
	for _, consumer := range add {
		s, err := r.newSlot(consumer)
		if err != nil {
			return err
		}
		added = append(added, s)
		stop = append(stop, Selector{s.Name, s.Cluster.Name})
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if closed(r.ending) {
		return errors.New("the run is ending")
	}
	for _, s := range r.slots {
		if slices.ContainsFunc(stop, func(which Selector) bool { return which.matches(s) }) {
			s.retired = true
			s.stop()
		}
	}
	for _, s := range added {
		replaced := slices.DeleteFunc(slices.Clone(r.slots), func(old *slot) bool {
			return !old.retired || old.Name != s.Name && (old.Group != s.Group || old.Cluster.Name != s.Cluster.Name)
		})
		r.slots = append(r.slots, s)
		if r.started {
			go r.runSlot(s, replaced)
		}
	}
	return nil
}
