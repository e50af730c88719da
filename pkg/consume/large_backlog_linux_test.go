//go:build compat

package consume_test

import (
	"strings"
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

func TestSlowLargeCompressedMessagesBehindSmallOnesStayWithinTheBuffer(t *testing.T) {
	t.Parallel()
	const queues, small = 128, 64
	c, _ := testbed.Pair(t)
	topic, group := c.Topic(t, queues), testbed.Unique("G")
	large := testbed.Message{Body: testbed.Deflate(strings.Repeat("x", 4<<20-1024)), SysFlag: testbed.Zlib}
	c.Send(t, topic, testbed.Numbered(queues*small, "")...)
	for _, queue := range c.Queues(t, topic) {
		c.SendTo(t, queue, large)
	}
	run := testbed.Mqdual(t, "run", "-n", c.Flag(), "-g", group, "-t", topic, "--from", "earliest", "--rate", "1000", "-o", "table")
	awaitCommitted(t, c, group, topic, queues*(small+1))
	if peak := peakMiB(t, run); peak > 200 {
		t.Errorf("it took %d MiB", peak)
	}
}
