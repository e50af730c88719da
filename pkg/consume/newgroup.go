package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// otherServersWait bounds the questions to brokers that must not hold up the others.
const otherServersWait = 2 * time.Second

// perhapsNotNewError is why a group without offsets cannot be called new. Asking again will not help.
type perhapsNotNewError struct{ cause error }

func (e *perhapsNotNewError) Error() string { return e.cause.Error() }

func (e *perhapsNotNewError) Unwrap() error { return e.cause }

// storedOffsets returns the group's offsets on a topic: with an error, those that could be read.
// A slave speaks for its dead master.
func (c *instance) storedOffsets(ctx context.Context, route cluster.Route) (map[cluster.Queue]int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found, err := cluster.Gather(route.Parts, func(part cluster.RoutePart) (offsets map[cluster.Queue]int64, err error) {
		if part.Broker.Master == "" {
			offsets, err = c.offsetsOnSlaves(ctx, route.Topic, part)
		} else {
			offsets, err = c.member.StoredOffsets(ctx, part.Broker, c.Group, part.Queues(route.Topic))
		}
		if len(offsets) > 0 {
			time.AfterFunc(startCommitPause, cancel) // The group is not new, whatever a slow broker says.
		}
		return offsets, err
	})
	return merge(found), err
}

// checkOtherBrokers fails unless the brokers that do not serve a topic also show the group as new on it.
// byRetryTopic says that the group's retry topic, and its offsets there, count as signs of an earlier run.
func (c *instance) checkOtherBrokers(ctx context.Context, route cluster.Route, byRetryTopic bool) (cluster.View, error) {
	view, err := c.member.View(ctx)
	if len(view.Missing) > 0 {
		return view, &perhapsNotNewError{view.Missing[0]}
	}
	if cluster.IsWithheld(err) {
		return view, nil // A proxy lists no brokers.
	}
	if !cluster.Usable(err) {
		return view, err
	}
	return view, c.checkNeverRan(ctx, view, route, byRetryTopic)
}

// checkNeverRan looks on a view's brokers for signs that the group has read a topic before.
func (c *instance) checkNeverRan(ctx context.Context, view cluster.View, route cluster.Route, byRetryTopic bool) error {
	// A group's first heartbeat makes its retry topic, which a broker saves at once. Offsets are saved only
	// every 5 s. This is asked before the offsets, because another copy commits its start before it joins.
	retryRoute, err := c.member.Route(ctx, c.retryTopic())
	if !cluster.Usable(err) && !cluster.LacksTopic(err) {
		return err
	}
	ranBefore := len(retryRoute.Parts) > 0

	tables, err := cluster.Gather(view.Brokers, func(broker cluster.Broker) (map[cluster.Queue]int64, error) {
		return c.allOffsetsOn(ctx, broker, route)
	})
	elsewhere := false
	for queue := range merge(tables) {
		switch {
		case queue.Topic == route.Topic && !slices.Contains(route.Queues(), queue):
			return &perhapsNotNewError{fmt.Errorf("it has an offset on %s, which can no longer be read", cluster.QueueName(queue))}
		case queue.Topic == c.retryTopic():
			ranBefore = true
		default:
			elsewhere = true
		}
	}
	if unknown, lasting := errors.AsType[*perhapsNotNewError](err); lasting {
		return unknown
	}
	// A 5.x broker deletes a topic's offsets with the topic, and any broker can lose its file of offsets.
	if byRetryTopic && ranBefore && !elsewhere && err == nil {
		return &perhapsNotNewError{errors.New("it has run before, and its offsets are gone, as when a topic is made anew or a broker loses them")}
	}
	return nil
}

// allOffsetsOn returns the group's offsets on any topic. Only a dead master that may have the route's
// topic makes its failure an *perhapsNotNewError: a live one has said by the route whether it does.
func (c *instance) allOffsetsOn(ctx context.Context, broker cluster.Broker, route cluster.Route) (map[cluster.Queue]int64, error) {
	read := func(ctx context.Context, server cluster.Broker) (map[cluster.Queue]int64, error) {
		all, err := c.member.AllOffsets(ctx, server)
		return all[c.Group], err
	}
	if broker.Master != "" {
		ctx, cancel := context.WithTimeout(ctx, otherServersWait)
		defer cancel()
		return read(ctx, broker)
	}
	offsets, err := askSlaves(ctx, broker, read)
	_, inRoute := route.Part(broker.Name)
	if err != nil && !inRoute {
		return nil, &perhapsNotNewError{err}
	}
	return offsets, err
}

// hasOffsets is also true where a dead broker may have some, or the group has lost them.
func (c *instance) hasOffsets(ctx context.Context, routes []cluster.Route) (bool, error) {
	for _, route := range routes {
		if _, ranBefore := c.member.RememberedStart(c.Group, route.Topic); ranBefore {
			return true, nil
		}
		stored, err := c.storedOffsets(ctx, route)
		if len(stored) == 0 && err == nil {
			_, err = c.checkOtherBrokers(ctx, route, false)
		}
		_, unknown := errors.AsType[*perhapsNotNewError](err)
		if len(stored) > 0 || unknown || len(route.Parts) > 1 && cluster.IsUnreachable(err) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}
