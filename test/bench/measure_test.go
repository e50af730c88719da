package bench

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestMeasureReportsTheChildAlone(t *testing.T) {
	t.Parallel()
	ballast := strings.Repeat("x", 100<<20)
	usage := Measure(t, exec.Command("sh", "-c", "echo a; sleep 0.1; echo b; exit 3"))
	if usage.Code != 3 || usage.Stdout != "a\nb\n" || usage.FirstLine <= 0 || usage.LastLine < 100*time.Millisecond || usage.PeakMB <= 0 || usage.PeakMB > 50 {
		t.Errorf("got %+v", usage)
	}
	runtime.KeepAlive(ballast)
}

func TestDistantClusterDelaysItsBrokers(t *testing.T) {
	t.Parallel()
	const roundTrip = 30 * time.Millisecond
	_, near := simtest.Start(t, sim.Options{})
	far := testbed.Attach(t, near.Version, Distant(t, near, roundTrip))
	queue := testbed.Queue(near.Topic(t, 1), 0)
	near.SendTo(t, queue, testbed.Numbered(3, "")...)
	broker, start := far.Masters(t)[testbed.BrokerA], time.Now()
	reply := far.Call(t, broker, testbed.PullRequest("G", queue, 0, "*"))
	if took := time.Since(start); took < roundTrip || reply.Fields.Get("nextBeginOffset") != "3" {
		t.Errorf("got %v after %s", reply.Fields, took)
	}
}
