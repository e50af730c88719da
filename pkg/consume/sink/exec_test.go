package sink_test

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume/sink"
	"github.com/mqdual/mqdual/test/testbed"
)

// obedient is a worker that does what each body says, and logs what it has read.
const obedient = `echo "started as $ROLE" >&2
while read -r line; do
  body=${line##*:\"}; body=${body%??}
  echo "read $body" >&2
  case $body in
    bad) echo "reject no such order" ;;
    away) echo "down the database is away" ;;
    crash) exit 3 ;;
    hang) sleep 600 ;;
    chat) echo "ok, working on it" ;;
    twice) printf 'ok\nok\n' ;;
    last) echo ok; exit ;;
    *) printf '\nOK\r\n' ;;
  esac
done
echo "input closed" >&2`

func newExec(t *testing.T, order config.Order, timeout time.Duration, command ...string) (*sink.Exec, *testbed.Output) {
	t.Helper()
	log := &testbed.Output{}
	settings := config.ExecSink{Command: command, Timeout: timeout, Env: map[string]config.Secret{"ROLE": "tester"}}
	workers, err := sink.NewExec(settings, order, slog.New(slog.NewTextHandler(log, nil)))
	must(t, err)
	t.Cleanup(func() { must(t, workers.Close()) })
	return workers, log
}

func TestWorkerLivesOnAndAnswersForEachMessage(t *testing.T) {
	t.Parallel()
	workers, log := newExec(t, config.OrderNone, testbed.Timeout, "sh", "-c", obedient)
	result := workers.Deliver(t.Context(), batchOf("a", "bad", "b", "away", "c"))
	if wantOutcomes(t, result, "ok rejected ok down ok"); !strings.Contains(result.Error(), "no such order") {
		t.Errorf("the reason is missing from %q", result)
	}
	must(t, workers.Deliver(t.Context(), batchOf("d")))
	must(t, workers.Close())
	if strings.Count(log.String(), "started as tester") != 1 || !strings.Contains(log.String(), "input closed") {
		t.Errorf("want one worker that ends by itself:\n%s", log)
	}
}

func TestWorkerInQueueOrderNeverSeesWhatFollowsAFailure(t *testing.T) {
	t.Parallel()
	workers, log := newExec(t, config.OrderQueue, testbed.Timeout, "sh", "-c", obedient)
	wantOutcomes(t, workers.Deliver(t.Context(), batchOf("a", "bad", "later")), "ok rejected untried")
	if must(t, workers.Close()); !strings.Contains(log.String(), "read bad") || strings.Contains(log.String(), "read later") {
		t.Errorf("the worker read:\n%s", log)
	}
}

func TestWorkerThatFailsIsReplacedAndItsAnswersStand(t *testing.T) {
	t.Parallel()
	for body, cause := range map[string]string{"crash": "exit status 3", "chat": "working on it"} {
		workers, _ := newExec(t, config.OrderNone, testbed.Timeout, "sh", "-c", obedient)
		result := workers.Deliver(t.Context(), batchOf("a", "bad", body, "b"))
		if wantOutcomes(t, result, "ok rejected down untried"); !strings.Contains(result.Error(), cause) {
			t.Errorf("%q is missing from %q", cause, result)
		}
		must(t, workers.Deliver(t.Context(), batchOf("b")))
	}
}

func TestWorkerThatHangsIsKilledAndReplaced(t *testing.T) {
	t.Parallel()
	workers, _ := newExec(t, config.OrderNone, 300*time.Millisecond, "sh", "-c", obedient)
	// The second message is more than a pipe holds, so the write hangs too.
	wantOutcomes(t, workers.Deliver(t.Context(), batchOf("hang", strings.Repeat("x", 2<<20))), "down untried")
	testbed.Eventually(t, "a new worker", func() bool { return workers.Deliver(t.Context(), batchOf("a")) == nil })
}

func TestWorkerMayEndBetweenMessages(t *testing.T) {
	t.Parallel()
	workers, log := newExec(t, config.OrderNone, testbed.Timeout, "sh", "-c", obedient)
	must(t, workers.Deliver(t.Context(), batchOf("last")))
	testbed.Eventually(t, "a new worker", func() bool { return workers.Deliver(t.Context(), batchOf("a")) == nil })
	if must(t, workers.Close()); strings.Count(log.String(), "started") != 2 {
		t.Errorf("want two workers:\n%s", log)
	}
}

func TestWorkerThatAnswersTooOftenIsFoundOut(t *testing.T) {
	t.Parallel()
	workers, _ := newExec(t, config.OrderNone, testbed.Timeout, "sh", "-c", obedient)
	must(t, workers.Deliver(t.Context(), batchOf("twice")))
	testbed.Eventually(t, "the extra answer to show", func() bool {
		result := workers.Deliver(t.Context(), batchOf("a"))
		return result != nil && strings.Contains(result.Error(), "no answer was due")
	})
}

func TestWorkerWithLongAnswersCannotDeadlockALargeBatch(t *testing.T) {
	t.Parallel()
	workers, _ := newExec(t, config.OrderNone, testbed.Timeout, "sh", "-c", `while read -r line; do echo "reject $line"; done`)
	batch := batchOf(slices.Repeat([]string{strings.Repeat("x", 200)}, 1000)...)
	wantOutcomes(t, workers.Deliver(t.Context(), batch), strings.Repeat("rejected ", len(batch)))
}

func TestPythonExample(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("python3")
	testbed.Require(t, err)
	path := filepath.Join(t.TempDir(), "paid.log")
	workers, _ := newExec(t, config.OrderNone, testbed.Timeout, "python3", "../../../examples/worker.py", path)
	wantOutcomes(t, workers.Deliver(t.Context(), batchOf(`{"n":1}`, "订单", "\xff\xfe\xfd", `{"n":2}`)), "ok rejected rejected ok")
	if written, _ := os.ReadFile(path); strings.Count(string(written), `"order": {"n": `) != 2 {
		t.Errorf("the worker wrote %q", written)
	}
}
