package sim

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// Hook stands between a request and the server. It may sleep before or after calling serve, not
// call it, change its reply or make its own; nil sends no reply. Hooks run concurrently.
type Hook func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame

// Server is the network side of a name server or broker, where faults are injected.
type Server struct {
	Address string

	version5 bool
	handler  wire.Handler
	listener net.Listener

	mu       sync.Mutex
	hook     Hook
	down     bool
	resumed  chan struct{} // Not nil while stalled.
	conns    map[*wire.Conn]bool
	requests map[int]int
}

func listen(version5 bool, handler wire.Handler) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &Server{
		Address: listener.Addr().String(), version5: version5, handler: handler, listener: listener,
		conns: map[*wire.Conn]bool{}, requests: map[int]int{},
	}, nil
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.mu.Lock()
		if s.down {
			socket.Close()
		} else {
			conn := wire.NewConn(socket, wire.Credentials{}, s.answer)
			s.conns[conn] = true
			go s.forget(conn)
		}
		s.mu.Unlock()
	}
}

func (s *Server) forget(conn *wire.Conn) {
	<-conn.Closed()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, conn)
}

func (s *Server) answer(conn *wire.Conn, request *wire.Frame) *wire.Frame {
	s.mu.Lock()
	s.requests[request.Code]++
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		hook = func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame { return serve() }
	}
	if !s.awake(conn) {
		return nil
	}
	reply := hook(request, func() *wire.Frame { return s.handler(conn, request) })
	if reply == nil || !s.awake(conn) {
		return nil
	}
	// The copy lets a hook return one frame for many requests.
	return s.stamp(*reply, request.JSON)
}

// stamp gives a frame this release's version and header form.
func (s *Server) stamp(frame wire.Frame, json bool) *wire.Frame {
	frame.Version, frame.JSON = 407, json
	if s.version5 {
		frame.Version, frame.JSON = 515, true
	}
	return &frame
}

// awake waits out a stall. It reports false if the connection ends first.
func (s *Server) awake(conn *wire.Conn) bool {
	s.mu.Lock()
	resumed := s.resumed
	s.mu.Unlock()
	if resumed == nil {
		return true
	}
	select {
	case <-resumed:
		return true
	case <-conn.Closed():
		return false
	}
}

// SetHook replaces the hook. nil removes it.
func (s *Server) SetHook(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// On limits a hook to one request code.
func On(code int, hook Hook) Hook {
	return func(request *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		if request.Code == code {
			return hook(request, serve)
		}
		return serve()
	}
}

// Refuse is a hook that answers with an error and does nothing.
func Refuse(code int, remark string) Hook {
	return func(*wire.Frame, func() *wire.Frame) *wire.Frame { return refusal(code, "%s", remark) }
}

// Delay is a hook that serves at once and answers late.
func Delay(delay time.Duration) Hook {
	return func(_ *wire.Frame, serve func() *wire.Frame) *wire.Frame {
		defer time.Sleep(delay)
		return serve()
	}
}

// Requests counts the requests of one code that have arrived.
func (s *Server) Requests(code int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[code]
}

// Stall keeps the sockets open and answers nothing until Resume, like a frozen process.
func (s *Server) Stall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resumed == nil {
		s.resumed = make(chan struct{})
	}
}

// Resume ends a stall.
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resumed != nil {
		close(s.resumed)
		s.resumed = nil
	}
}

// DropConnections closes every client's socket.
func (s *Server) DropConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		conn.Close()
	}
}

// SetDown makes the server close every connection, old or new, or serve again. A broker that is
// down leaves the routes, and keeps its data.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	s.down = down
	s.mu.Unlock()
	if down {
		s.DropConnections()
	}
}

func (s *Server) isDown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.down
}

func (s *Server) close() {
	s.listener.Close()
	s.SetDown(true)
}

func refusal(code int, format string, args ...any) *wire.Frame {
	return &wire.Frame{Code: code, Remark: fmt.Sprintf(format, args...)}
}

func unsupported(request *wire.Frame) *wire.Frame {
	return refusal(wire.Unsupported, "request type %d not supported", request.Code)
}

// replyWith answers with a body of one member. The value is text, as RocketMQ's dialect is not JSON.
func replyWith(name string, value []byte) *wire.Frame {
	return &wire.Frame{Body: fmt.Appendf(nil, `{%q:%s}`, name, value)}
}
