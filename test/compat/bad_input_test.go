//go:build unix

package compat

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/mqdual/mqdual/test/testbed"
)

// within checks the peak memory. On Linux that is at least this process's own, hence the wide limit.
func (c *command) within(mebibytes int64) {
	c.user.Helper()
	peak := int64(c.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) >> 10 //nolint:unconvert // It is narrower on some systems.
	if runtime.GOOS == "darwin" {
		peak >>= 10
	}
	if c.user.Logf("mqdual %s took %d MiB", c.line, peak); peak > mebibytes {
		c.user.Errorf("want at most %d MiB", mebibytes)
	}
}

// oversized is a server that announces a frame of 2 GiB, and goes on to send it.
func oversized(t *testing.T) string {
	return testbed.Serve(t, func(client net.Conn) {
		defer client.Close()
		if _, err := client.Read(make([]byte, 4096)); err != nil {
			return
		}
		_, err := client.Write([]byte{0x7F, 0xFF, 0xFF, 0xFF, 0, 0, 0, 2})
		for filler := make([]byte, 64<<10); err == nil; {
			_, err = client.Write(filler)
		}
	})
}

// The timeout is an hour, so a command that waits for it and not for the first bytes fails the test.
func TestServerThatIsNoNameServerIsNamedAtOnce(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(web.Close)
	for address, cause := range map[string]string{
		web.Listener.Addr().String(): `it answers "HTTP/1.1"; check the address`,
		oversized(t):                 "over the limit of 128 MiB",
	} {
		u := newUser(t, fmt.Sprintf("clusters: {odd: {name-server: %q, timeout: 1h}}", address))
		for _, line := range []string{
			"run -g G -t T --until-drained --give-up-after 1ms", "lag", "reset --cluster odd -g G -t T --to earliest",
			"peek -t T", "reconcile odd/T odd/U", "dlq list -g G", "lint --live",
		} {
			u.start(line).ends(3, "odd", address, cause).within(300)
		}
		u.start("init --stdout -n odd="+address).ends(3, "odd", address, cause).within(300)
	}
}

// bombs are bodies of 128 MiB in each compression.
func bombs(t *testing.T) []testbed.Message {
	var messages []testbed.Message
	for sysFlag, compressor := range map[int]func(io.Writer) io.WriteCloser{
		0x301: func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		0x101: func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		0x201: func(w io.Writer) io.WriteCloser {
			encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // The options are valid.
			return encoder
		},
	} {
		var body bytes.Buffer
		w, zeros := compressor(&body), make([]byte, 1<<20)
		for range 128 {
			if _, err := w.Write(zeros); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		messages = append(messages, testbed.Message{Body: body.String(), SysFlag: sysFlag})
	}
	return messages
}

func TestDecompressionBombsAreReportedInBoundedMemory(t *testing.T) {
	t.Parallel()
	c, _ := testbed.Pair(t)
	topic, other, group, bodies := c.Topic(t, 9), c.Topic(t, 1), c.Group(t), bombs(t)
	for i, queue := range c.Queues(t, topic) {
		c.SendTo(t, queue, bodies[i%len(bodies)])
		c.SendTo(t, queue, testbed.Message{Body: fmt.Sprint("behind-", i)})
	}
	u := newUser(t, testbed.YAML(c)+"    timeout: 1m\n")
	const cause = "over the limit of 64 MiB"
	run := u.start("run --from earliest --until-drained -g", group, "-t", topic).ends(1, cause, "9 dead")
	if run.within(300); len(run.Stdout.Lines()) != 9 {
		t.Errorf("want the 9 messages behind the bombs: %s", run.Process)
	}
	letters := testbed.Queue("%DLQ%"+group, 0)
	testbed.Eventually(t, "the bombs to be kept as dead letters", func() bool { return c.MaxOffset(t, letters) == 9 && c.Queues(t, letters.Topic) != nil })
	u.start("peek --from earliest -t", topic).ends(3, cause, "behind-0", "behind-8").within(300)
	u.start("reconcile --grace 0s v4/"+topic, "v4/"+other).ends(3, cause).within(300)
	u.start("dlq export -g", group).ends(3, cause).within(300)
}
