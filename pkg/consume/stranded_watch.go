package consume

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// strandedInterval is how often queues that cannot be pulled are looked at while the route stays the same.
const strandedInterval = 30 * time.Second

// watchStranded keeps up a trouble for as long as a topic has unread messages that no member can pull.
func (c *instance) watchStranded(ctx context.Context, topic string) {
	tries := c.troubles.attempts("unreadable queues of " + topic)
	defer tries.stop()
	var checked cluster.Route
	var due time.Time
	for cluster.Sleep(ctx, time.Second) == nil {
		route := c.route(topic)
		if time.Now().Before(due) && reflect.DeepEqual(route, checked) {
			continue
		}
		checked = route
		due = time.Now().Add(strandedInterval)
		_, err := cluster.Gather(route.Parts, func(part cluster.RoutePart) (struct{}, error) {
			return struct{}{}, c.checkStranded(ctx, topic, part)
		})
		// A broker that fails is the trouble of those that read it.
		if stranded, found := errors.AsType[*strandedError](err); found {
			tries.fail(stranded)
		} else {
			tries.succeed()
		}
	}
}
