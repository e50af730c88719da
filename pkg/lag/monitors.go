package lag

import (
	"context"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

// Monitors look at several clusters side by side, so that a slow one delays no other.
type Monitors []*Monitor

// NewMonitors opens no socket until the first look.
func NewMonitors(clusters []config.Cluster, options Options) (Monitors, error) {
	var monitors Monitors
	for _, settings := range clusters {
		monitor, err := NewMonitor(settings, options)
		if err != nil {
			monitors.Close()
			return nil, err
		}
		monitors = append(monitors, monitor)
	}
	return monitors, nil
}

// Close ends their connections.
func (ms Monitors) Close() {
	for _, monitor := range ms {
		monitor.Close()
	}
}

// Config returns the settings of the monitor's cluster.
func (m *Monitor) Config() config.Cluster { return m.reader.Config() }

// Inquiry adds to a look what only the members can tell, as Explain and FindOwners do.
type Inquiry func(ctx context.Context, monitor *Monitor, look *Cluster)

// Follow sends every look at every cluster, and closes the channel once ctx has ended. inquire may be nil.
func (ms Monitors) Follow(ctx context.Context, interval time.Duration, inquire Inquiry) <-chan *Cluster {
	return ms.each(ctx, func(monitor *Monitor, send func(*Cluster) bool) {
		monitor.Follow(ctx, interval, func(look *Cluster) bool {
			if inquire != nil {
				inquire(ctx, monitor, look)
			}
			return send(look)
		})
	})
}

// Measurement says how Measure comes to its one result for each cluster.
type Measurement struct {
	// Interval is the most time between two looks within the monitors' Window.
	Interval time.Duration
	// WholeWindow also goes on looking at a cluster whose first look is not WorthWatching.
	WholeWindow bool
	Inquire     Inquiry
}

// Measure sends one final look at each cluster, and closes final when all have come or ctx has
// ended. With a Window, that look ends the window, and the one that began it is sent on first.
func (ms Monitors) Measure(ctx context.Context, how Measurement) (first, final <-chan *Cluster) {
	firstLooks := make(chan *Cluster, len(ms))
	return firstLooks, ms.each(ctx, func(monitor *Monitor, send func(*Cluster) bool) {
		look := monitor.Look(ctx)
		if monitor.options.Window > 0 {
			firstLooks <- look
			if how.WholeWindow || look.WorthWatching() {
				look = monitor.lookThroughWindow(ctx, look.At, how.Interval)
			}
		}
		if ctx.Err() == nil && how.Inquire != nil {
			how.Inquire(ctx, monitor, look)
		}
		if ctx.Err() == nil {
			send(look)
		}
	})
}

// lookThroughWindow looks until a whole window has passed since start, and returns the last look.
func (m *Monitor) lookThroughWindow(ctx context.Context, start time.Time, interval time.Duration) *Cluster {
	end := start.Add(m.options.Window)
	for {
		_ = cluster.Sleep(ctx, min(interval, m.options.Window/4, time.Until(end))) // Once ctx has ended, the look fails at once.
		look := m.Look(ctx)
		if ctx.Err() != nil || !look.At.Before(end) {
			return look
		}
	}
}

// Inquire runs an inquiry on each of the looks, side by side. No monitor may be in other use.
func (ms Monitors) Inquire(ctx context.Context, looks Looks, inquire Inquiry) {
	var asking sync.WaitGroup
	for _, monitor := range ms {
		if i, found := looks.find(monitor.Config().Name); found {
			asking.Go(func() { inquire(ctx, monitor, looks[i]) })
		}
	}
	asking.Wait()
}

// CheckMatched is Options.CheckMatched, and returns nil until there is a look at every cluster.
func (ms Monitors) CheckMatched(looks Looks) error {
	if len(ms) == 0 || len(looks) < len(ms) {
		return nil
	}
	return ms[0].options.CheckMatched(looks)
}

// each runs a job for every cluster, side by side. The channel closes when all have ended.
func (ms Monitors) each(ctx context.Context, job func(monitor *Monitor, send func(*Cluster) bool)) <-chan *Cluster {
	looks := make(chan *Cluster, len(ms))
	send := func(look *Cluster) bool {
		select {
		case looks <- look:
			return true
		case <-ctx.Done():
			return false
		}
	}
	var running sync.WaitGroup
	for _, monitor := range ms {
		running.Go(func() { job(monitor, send) })
	}
	go func() {
		running.Wait()
		close(looks)
	}()
	return looks
}
