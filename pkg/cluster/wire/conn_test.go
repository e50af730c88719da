package wire_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

const timeout = time.Minute

func echo(_ *wire.Conn, request *wire.Frame) *wire.Frame {
	return &wire.Frame{Fields: request.Fields, Body: request.Body}
}

// pipe joins two connections in memory. In a synctest bubble their timeouts take no real time.
func pipe(t *testing.T, credentials wire.Credentials, clientHandler, serverHandler wire.Handler) (client, server *wire.Conn) {
	near, far := net.Pipe()
	client, server = wire.NewConn(near, credentials, clientHandler), wire.NewConn(far, wire.Credentials{}, serverHandler)
	t.Cleanup(client.Close)
	t.Cleanup(server.Close)
	return client, server
}

func isClosed(conn *wire.Conn) bool {
	select {
	case <-conn.Closed():
		return true
	default:
		return false
	}
}

func TestRepliesInAnyOrderAndRequestsFromBothSides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lastFirst := func(conn *wire.Conn, request *wire.Frame) *wire.Frame {
			time.Sleep(time.Second - time.Duration(request.Opaque)*time.Millisecond)
			return echo(conn, request)
		}
		client, server := pipe(t, wire.Credentials{}, lastFirst, lastFirst)
		calls := map[string]*wire.Call{}
		for i := range 100 {
			// Both sides count their requests from 1, so only the flag tells a reply from a request.
			for side, conn := range map[string]*wire.Conn{"client": client, "server": server} {
				body := side + strconv.Itoa(i)
				calls[body] = conn.Start(wire.Frame{Body: []byte(body)}, timeout)
			}
		}
		for body, call := range calls {
			if reply, err := call.Wait(t.Context()); err != nil || string(reply.Body) != body {
				t.Fatalf("%s: got %+v, %v", body, reply, err)
			}
		}
	})
}

func TestHalfOpenConnectionIsClosedAtTheFirstTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe() // Nothing reads the far end, so even the write blocks.
		defer far.Close()
		conn, start := wire.NewConn(near, wire.Credentials{}, nil), time.Now()
		longPoll := conn.Start(wire.Frame{}, time.Hour)
		for _, call := range []*wire.Call{conn.Start(wire.Frame{}, time.Second), longPoll} {
			if _, err := call.Wait(t.Context()); !errors.Is(err, wire.ErrTimeout) || time.Since(start) != time.Second || !isClosed(conn) {
				t.Errorf("got %v after %s", err, time.Since(start))
			}
		}
	})
}

func TestOneUnansweredCallLeavesALiveConnectionOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := pipe(t, wire.Credentials{}, nil, func(conn *wire.Conn, request *wire.Frame) *wire.Frame {
			time.Sleep(time.Duration(request.Code) * time.Second)
			return echo(conn, request)
		})
		late := client.Start(wire.Frame{Code: 2}, time.Second)
		client.Start(wire.Frame{}, time.Second)
		if _, err := late.Wait(t.Context()); !errors.Is(err, wire.ErrTimeout) {
			t.Errorf("got %v", err)
		}
		// The late reply arrives meanwhile, and must not be taken for this one.
		if reply, err := client.Start(wire.Frame{Code: 3, Body: []byte("own")}, timeout).Wait(t.Context()); err != nil || string(reply.Body) != "own" {
			t.Errorf("got %+v, %v", reply, err)
		}
	})
}

func TestClosingFailsCallsAtOnce(t *testing.T) {
	client, _ := pipe(t, wire.Credentials{}, nil, func(conn *wire.Conn, _ *wire.Frame) *wire.Frame {
		conn.Close()
		return nil
	})
	for range 2 {
		if _, err := client.Start(wire.Frame{}, timeout).Wait(t.Context()); !errors.Is(err, wire.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRequestsWithoutAHandlerAreUnsupported(t *testing.T) {
	client, _ := pipe(t, wire.Credentials{}, nil, nil)
	if reply, err := client.Start(wire.Frame{Code: 999}, timeout).Wait(t.Context()); err != nil || reply.Code != wire.Unsupported {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestSignatureCoversSortedValuesTokenAndBody(t *testing.T) {
	// The signed text is that of RFC 2202's second HMAC-SHA1 case: "what do ya want for nothing?".
	client, _ := pipe(t, wire.Credentials{AccessKey: "what ", SecurityToken: "do ", SecretKey: "Jefe"}, nil, echo)
	request := wire.Frame{Fields: wire.Fields{wire.Text("topic", "want "), wire.Text("empty", ""), wire.Text("group", "ya ")}, Body: []byte("for nothing?")}
	reply, err := client.Start(request, timeout).Wait(t.Context())
	if err != nil || reply.Fields.Get("Signature") != "7/zfauXrL6LSdBbV8YTfnCWafHk=" {
		t.Errorf("got %+v, %v", reply, err)
	}
}

// listen serves on loopback, and counts the connections.
func listen(t *testing.T, serve func(net.Conn)) (address string, accepted *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	accepted = new(atomic.Int32)
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			accepted.Add(1)
			go serve(socket)
		}
	}()
	return listener.Addr().String(), accepted
}

func newPool(t *testing.T, settings *tls.Config) *wire.Pool {
	pool := wire.NewPool(wire.Options{Timeout: timeout, TLS: settings})
	t.Cleanup(pool.Close)
	return pool
}

func TestPoolSharesAConnectionAndDialsAgain(t *testing.T) {
	address, accepted := listen(t, func(socket net.Conn) { wire.NewConn(socket, wire.Credentials{}, echo) })
	pool := newPool(t, nil)
	for round := range int32(2) {
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if _, err := pool.Call(t.Context(), address, wire.Frame{}); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		conn, err := pool.Conn(t.Context(), address)
		if err != nil || accepted.Load() != round+1 {
			t.Fatalf("%d connections in round %d, %v", accepted.Load(), round, err)
		}
		conn.Close()
	}
	pool.Close()
	if _, err := pool.Call(t.Context(), address, wire.Frame{}); err == nil {
		t.Error("a closed pool made a call")
	}
}

func TestHTTPServerIsNamedAsSuch(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	// An HTTP server answers only once it has seen the end of a line.
	_, err := newPool(t, nil).Call(t.Context(), server.Listener.Addr().String(), wire.Frame{Body: []byte("\n")})
	if !errors.Is(err, wire.ErrMalformed) || !strings.Contains(err.Error(), "HTTP/1.1") {
		t.Errorf("got %v", err)
	}
}

func TestTLSIsVerifiedAndAStuckHandshakeDelaysNoOtherAddress(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // Only for its certificate.
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	good, _ := listen(t, func(socket net.Conn) { wire.NewConn(tls.Server(socket, issuer.TLS), wire.Credentials{}, echo) })
	stuck, _ := listen(t, func(socket net.Conn) { _, _ = io.Copy(io.Discard, socket) })

	pool := newPool(t, &tls.Config{RootCAs: roots})
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := pool.Call(brief, stuck, wire.Frame{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("stuck: got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), timeout/2)
	defer cancel()
	if _, err := pool.Call(ctx, good, wire.Frame{}); err != nil {
		t.Errorf("trusted: got %v", err)
	}
	_, err := newPool(t, &tls.Config{RootCAs: x509.NewCertPool()}).Call(ctx, good, wire.Frame{})
	if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
		t.Errorf("untrusted: got %v", err)
	}
}
