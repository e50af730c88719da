package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// Server is a name server or broker of a private cluster. Its Process can be stopped, killed,
// frozen and thawed.
type Server struct {
	*Process
	// Name is the broker's name, which a slave shares with its master. A name server has none.
	Name string
	// Address is where clients are told to connect.
	Address string

	command func() *exec.Cmd
	ready   func() bool
	slave   bool
}

// Restart starts the server again on the same ports and store, and returns once it serves. If it
// still runs, it is stopped cleanly first.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	if !s.Exited() {
		s.Stop(t)
	}
	must(t, s.start())
	must(t, s.await())
}

// Wipe kills a broker and starts it again at the same address, on an empty store.
func (s *Server) Wipe(t testing.TB) {
	t.Helper()
	s.Kill()
	must(t, os.RemoveAll(filepath.Join(s.command().Dir, "store")))
	s.Restart(t)
}

// Move stops a broker cleanly, and starts it again on its store at another address.
func (s *Server) Move(t testing.TB) {
	t.Helper()
	port, hold, err := reservePorts()
	must(t, err)
	t.Cleanup(func() { hold.Close() })
	path := filepath.Join(s.command().Dir, "server.properties")
	properties, err := os.ReadFile(path)
	must(t, err)
	// Of a repeated key, the last counts.
	must(t, os.WriteFile(path, fmt.Appendf(properties, "listenPort=%d\nhaListenPort=%d\n", port, port+1), 0o600))
	s.Address = fmt.Sprintf("127.0.0.1:%d", port)
	s.Restart(t)
}

// PidFile lies in a server's ROCKETMQ_HOME, and tells its process id to those who only attached to it.
const PidFile = "pid"

func (s *Server) start() error {
	cmd := s.command()
	process, err := spawn(cmd)
	if err != nil {
		return err
	}
	s.Process = process
	return writeFiles(cmd.Dir, map[string]string{PidFile: strconv.Itoa(s.Pid())})
}

func (s *Server) await() error {
	return s.until("its start on "+s.Address, func() bool {
		return slices.ContainsFunc(s.Stdout.Lines(), bootSuccess.MatchString) && s.ready()
	})
}

// FreeAddress is a loopback address that nothing else is given until the test ends.
func FreeAddress(t testing.TB) string {
	t.Helper()
	port, hold, err := reservePorts()
	must(t, err)
	t.Cleanup(func() { hold.Close() })
	return fmt.Sprintf("127.0.0.1:%d", port)
}

// reservePorts finds a port for a server, with those around it that a broker also binds. The
// listener holds the block against other testbeds, also while the server is down. Blocks lie below
// the ports that systems give to outgoing connections.
func reservePorts() (port int, hold net.Listener, err error) {
	const first, blocks, blockSize = 20000, 2400, 5
	listen := func(port int) (net.Listener, error) { return net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)) }
	for range 100 {
		base := first + blockSize*rand.IntN(blocks)
		hold, err = listen(base)
		if err != nil {
			continue
		}
		for next := base + 1; next < base+blockSize && err == nil; next++ {
			var probe net.Listener
			probe, err = listen(next)
			if err == nil {
				probe.Close()
			}
		}
		if err == nil {
			return base + 3, hold, nil
		}
		hold.Close()
	}
	return 0, nil, errors.Join(errors.New("no free ports"), err)
}
