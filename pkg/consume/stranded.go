package consume

import (
	"context"
	"fmt"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
)

// strandedError is messages that the group has not read, in queues that no member can pull.
type strandedError struct {
	topic  string
	part   cluster.RoutePart
	count  int64
	queues int
}

func (e *strandedError) Error() string {
	where := fmt.Sprintf("%s on broker %s has %s", e.topic, e.part.Broker.Name, words.Count(e.count, "unread message"))
	if !e.part.Readable() {
		return fmt.Sprintf("%s, and its perm is %d, which forbids reading; set it to 6 with mqadmin updateTopicPerm", where, e.part.Perm)
	}
	return fmt.Sprintf("%s beyond its %s; raise readQueueNums to %d", where, words.Count(e.part.ReadQueues, "read queue"), e.queues)
}

// checkStranded fails with a *strandedError if a broker has such messages of a topic.
func (c *instance) checkStranded(ctx context.Context, topic string, part cluster.RoutePart) error {
	ranges, err := c.member.RangesBeyond(ctx, part.Broker, topic, len(part.Queues(topic)))
	if err != nil {
		return err
	}
	stranded := &strandedError{topic: topic, part: part}
	for queue, held := range ranges {
		committed, err := c.member.ResumeOffset(ctx, part.Broker, c.Group, queue)
		if err != nil {
			return err
		}
		unread := min(unreadUpTo(held.Max, committed), held.Max-held.Min)
		if unread > 0 {
			stranded.count += unread
			stranded.queues = max(stranded.queues, queue.QueueId+1)
		}
	}
	if stranded.count > 0 {
		return stranded
	}
	return nil
}
