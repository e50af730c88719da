package wire_test

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// crowd is a server that answers after a delay, and counts the most requests that it had at once.
type crowd struct {
	mu        sync.Mutex
	delay     time.Duration
	now, most int
}

func (c *crowd) answer(conn *wire.Conn, request *wire.Frame) *wire.Frame {
	c.mu.Lock()
	c.now++
	c.most = max(c.most, c.now)
	c.mu.Unlock()
	time.Sleep(c.delay)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now--
	return echo(conn, request)
}

func TestBulkRequestsFillTheLineAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &crowd{}
		client, _ := pipe(t, wire.Credentials{}, nil, server.answer)
		for _, line := range []struct {
			roundTrip time.Duration
			most      int
		}{{125 * time.Microsecond, 26}, {20 * time.Millisecond, 344}, {time.Millisecond, 40}} {
			time.Sleep(11 * time.Second)
			server.delay, server.most = line.roundTrip, 0
			calls := make([]*wire.Call, 1000)
			for i := range calls {
				calls[i] = client.StartBulk(wire.Frame{Body: []byte(strconv.Itoa(i))}, timeout)
			}
			for i, call := range calls {
				if reply, err := call.Wait(t.Context()); err != nil || string(reply.Body) != strconv.Itoa(i) {
					t.Fatalf("request %d: got %+v, %v", i, reply, err)
				}
			}
			if server.most != line.most {
				t.Errorf("at %s, the server had %d requests at once, want %d", line.roundTrip, server.most, line.most)
			}
		}
	})
}

func TestABusyServerDoesNotPassForAnEverLongerLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each = 2 * time.Millisecond
		var waiting atomic.Int64
		worker := make(chan struct{}, 1)
		client, _ := pipe(t, wire.Credentials{}, nil, func(conn *wire.Conn, request *wire.Frame) *wire.Frame {
			waiting.Add(1)
			worker <- struct{}{}
			time.Sleep(each)
			waiting.Add(-1)
			<-worker
			return echo(conn, request)
		})
		for range 30_000 {
			client.StartBulk(wire.Frame{}, time.Hour)
		}
		time.Sleep(55 * time.Second)
		// A round trip with 24 out takes 48 ms.
		if got := waiting.Load(); got < 24 || got > 24+48*16 {
			t.Errorf("the server has %d requests at once", got)
		}
		time.Sleep(time.Minute)
	})
}

func TestUnansweredBulkRequestsHoldUpNoOtherKindAndGiveTheirTurnsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ignored atomic.Int64
		client, _ := pipe(t, wire.Credentials{}, nil, func(conn *wire.Conn, request *wire.Frame) *wire.Frame {
			if request.Code == wire.Pull {
				ignored.Add(1)
				return nil
			}
			return echo(conn, request)
		})
		var calls []*wire.Call
		for i := range 100 {
			// The later a request is in the line, the sooner it times out.
			calls = append(calls, client.StartBulk(wire.Frame{Code: wire.Pull}, time.Duration(200-i)*time.Second))
		}
		last := client.StartBulk(wire.Frame{}, time.Hour)
		if _, err := client.Start(wire.Frame{}, time.Second).Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		for i, call := range calls {
			if _, err := call.Wait(t.Context()); !errors.Is(err, wire.ErrTimeout) {
				t.Fatalf("request %d: %v", i, err)
			}
		}
		if _, err := last.Wait(t.Context()); err != nil || ignored.Load() != 24 {
			t.Errorf("the last got %v, after %d others were sent", err, ignored.Load())
		}
	})
}
