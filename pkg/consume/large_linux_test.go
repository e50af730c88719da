//go:build compat

package consume_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

func TestSlowLargeMessagesOnIdleQueuesStayWithinTheBuffer(t *testing.T) {
	t.Parallel()
	const queues, size = 48, 4<<20 - 1024
	body := strings.Repeat("x", size)
	kinds := map[string]testbed.Message{"plain": {Body: body}, "compressed": {Body: testbed.Deflate(body), SysFlag: testbed.Zlib}}
	for name, large := range kinds {
		t.Run(name, func(t *testing.T) {
			c, _ := testbed.Pair(t)
			topic, group := c.Topic(t, queues), testbed.Unique("G")
			run := testbed.Mqdual(t, "run", "-n", c.Flag(), "-g", group, "-t", topic, "--rate", "40", "-o", "table")
			run.WaitFor(t, "queues assigned")
			c.Send(t, topic, testbed.Numbered(queues, "")...)
			awaitCommitted(t, c, group, topic, queues)

			// The replies to all of its polls arrive at once.
			run.Freeze(t)
			for _, queue := range c.Queues(t, topic) {
				c.SendTo(t, queue, large)
			}
			run.Thaw(t)
			awaitCommitted(t, c, group, topic, 2*queues)
			if peak := peakMiB(t, run); peak > 150 {
				t.Errorf("it took %d MiB for %d MiB of messages", peak, queues*size>>20)
			}
		})
	}
}

func peakMiB(t *testing.T, process *testbed.Process) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid()))
	if err != nil {
		t.Fatal(err)
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kiB int
	if _, err := fmt.Sscan(peak, &kiB); err != nil {
		t.Fatal(err)
	}
	t.Logf("its peak was %d MiB", kiB>>10)
	return kiB >> 10
}
