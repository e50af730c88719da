package lag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// brokerMemory is how long a broker that has left the name servers is still missed. After that it
// counts as retired.
const brokerMemory = time.Hour

// Monitor looks at one cluster, and remembers enough to see trends. Use it from one goroutine.
type Monitor struct {
	options  Options
	reader   *cluster.Reader
	schedule *cluster.Schedule
	trends   trends
	// lastListed is when the name servers last listed each broker.
	lastListed map[string]time.Time
	// storeTimes are the last look's, where more looks are to come.
	storeTimes storeTimes
}

// NewMonitor opens no socket until the first look.
func NewMonitor(settings config.Cluster, options Options) (*Monitor, error) {
	reader, err := cluster.NewReader(settings)
	if err != nil {
		return nil, err
	}
	return &Monitor{
		options: options, reader: reader, schedule: reader.Schedule(), lastListed: map[string]time.Time{},
		trends: newTrends(options.Window, options.Settings.StallAfter),
	}, nil
}

// Close ends its connections.
func (m *Monitor) Close() { m.reader.Close() }

// Look reads the cluster once. What fails is in the result's Errors, beside all that did not.
func (m *Monitor) Look(ctx context.Context) *Cluster {
	c := newCluster(m.reader.Config().Name)
	s := &survey{Options: m.options, reader: m.reader, look: c, reported: map[string]bool{}}
	if err := m.findBrokers(ctx, s); err != nil {
		c.Errors = append(c.Errors, err.Error())
	}
	s.readCatalogs(ctx)
	s.chooseGroups()
	awaitCounts := s.countWaiting(ctx, m.schedule)
	s.readMembers(ctx)
	awaitCounts()
	s.readQueues(ctx)
	s.readAges(ctx, m.storeTimes)
	if m.options.Window > 0 {
		m.storeTimes = c.storeTimes()
	}
	for _, b := range s.brokers {
		c.Brokers = append(c.Brokers, Broker{Name: b.Name, Up: !b.givenUp && !b.stale})
	}
	for _, g := range c.Groups {
		s.total(g)
		g.State = g.stateNow()
	}
	m.trends.add(c)
	for _, g := range c.Groups {
		s.annotate(g)
	}
	s.reportDeniedAges()
	slices.Sort(c.Errors)
	slices.SortFunc(c.Groups, worstFirst)
	c.Took = time.Since(c.At)
	return c
}

// findBrokers includes the brokers that an earlier look saw: a name server forgets a dead broker
// at once, and its backlog must not vanish with it.
func (m *Monitor) findBrokers(ctx context.Context, s *survey) error {
	listed, err := m.reader.Brokers(ctx)
	if err != nil {
		return err
	}
	var addresses []string
	for _, broker := range listed {
		addresses = append(append(addresses, broker.Master), broker.Slaves...)
		m.lastListed[broker.Name] = s.look.At
		view := &brokerView{Broker: broker}
		if broker.Master == "" && len(broker.Slaves) > 0 {
			view.Master, view.stale = broker.Slaves[0], true
			s.fail("", fmt.Sprintf("the master of broker %s is down; its figures are stale, from the slave %s", broker.Name, view.Master))
		}
		s.brokers = append(s.brokers, view)
	}
	maps.DeleteFunc(m.lastListed, func(_ string, at time.Time) bool { return s.look.At.Sub(at) > brokerMemory })
	for name, at := range m.lastListed {
		if !at.Equal(s.look.At) {
			s.brokers = append(s.brokers, &brokerView{Broker: cluster.Broker{Name: name}, givenUp: true})
			s.fail("", fmt.Sprintf("broker %s is down: the name servers no longer list it", name))
		}
	}
	slices.SortFunc(s.brokers, func(a, b *brokerView) int { return cmp.Compare(a.Name, b.Name) })
	if len(listed) == 0 {
		return errors.New("no broker is registered with the name servers; check that the brokers are running")
	}
	expected := m.reader.Config().ExpectBrokers
	absent := slices.DeleteFunc(slices.Clone(expected), func(address string) bool { return slices.Contains(addresses, address) })
	if len(absent) == 0 {
		return nil
	}
	problem := "the name servers do not list " + words.List(absent) + " of expect-brokers"
	if len(absent) == len(expected) {
		return errors.New(problem + ", so this may be another cluster; check name-server")
	}
	s.look.Warnings = append(s.look.Warnings, problem+"; the backlog of a broker that is down is missing here")
	return nil
}

// Follow looks every interval, and hands over each look, until see returns false or ctx ends. A
// look that ctx cut short is dropped.
func (m *Monitor) Follow(ctx context.Context, interval time.Duration, see func(*Cluster) bool) {
	for {
		c := m.Look(ctx)
		if ctx.Err() != nil || !see(c) {
			return
		}
		// A slow broker gets at least as much rest as work.
		if cluster.Sleep(ctx, max(interval-time.Since(c.At), min(c.Took, interval))) != nil {
			return
		}
	}
}
