package consume_test

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// One consumer keeps every batch, beside one whose memory is recycled. The race detector sees any
// write to a message that is read meanwhile.
func TestAMessageNeverChangesWhileItMayBeUsed(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		topic := c.Topic(t, 2)
		want := sendDistinct(t, c, topic, 3000)
		intact := func(m *message.Message) bool {
			return string(m.Body) == want[m.Properties.Get(message.PropertyKeys)] && m.Tag() == "A"
		}

		var mu sync.Mutex
		var kept [][]*message.Message
		keeper := consumerOf(c, topic, nil)
		keeper.Tuning, keeper.Timeout = config.Tuning{Batch: 5}, consume.NoTimeout
		keeper.Sink = consume.BatchHandler(func(_ context.Context, batch []*message.Message) error {
			mu.Lock()
			defer mu.Unlock()
			kept = append(kept, batch)
			return nil
		})
		countKept := func() int {
			mu.Lock()
			all := slices.Concat(kept...)
			mu.Unlock()
			return len(slices.DeleteFunc(all, func(m *message.Message) bool { return !intact(m) }))
		}

		var borrowed atomic.Int64
		borrower := keeper
		borrower.Group, borrower.SinkKeepsNothing, borrower.Buffer.Bytes = testbed.Unique("G"), true, 4<<20
		borrower.Sink = consume.Handler(func(_ context.Context, m *message.Message) error {
			if m.Offset%50 == 3 {
				time.Sleep(20 * time.Millisecond) // Its neighbours finish, and later replies arrive.
			}
			if intact(m) {
				borrowed.Add(1)
			}
			return nil
		})

		r := start(t, consume.Options{UntilDrained: true, GiveUpAfter: testbed.Timeout}, keeper, borrower)
		testbed.Eventually(t, "the drain", func() bool {
			runtime.GC()
			countKept()
			return !slices.ContainsFunc(r.Status(), func(s consume.Status) bool {
				if s.Oldest != nil && !intact(s.Oldest) {
					t.Error("the status shows a message that has changed")
				}
				return s.State != consume.Stopped
			})
		})
		if err := r.wait(t); err != nil {
			t.Fatal(err)
		}
		equal(t, "intact messages that were kept", countKept(), len(want))
		equal(t, "intact messages that were borrowed", int(borrowed.Load()), len(want))
	})
}

// sendDistinct returns the bodies by key. Some are compressed, and some of those so large that their
// reply makes several batches.
func sendDistinct(t *testing.T, c *testbed.Cluster, topic string, count int) map[string]string {
	bodies, messages := map[string]string{}, make([]testbed.Message, count)
	for i := range messages {
		key, size := strconv.Itoa(i), 1000
		if i%1000 == 7 {
			size = 1 << 20
		}
		bodies[key] = strings.Repeat(key+",", size)[:size]
		if messages[i] = (testbed.Message{Body: bodies[key], Tag: "A", Keys: []string{key}}); i%1000%7 == 0 {
			messages[i].Body, messages[i].SysFlag = testbed.Deflate(bodies[key]), testbed.Zlib
		}
	}
	c.Send(t, topic, messages...)
	return bodies
}
