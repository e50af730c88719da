package bench

import (
	"net"
	"testing"
	"time"

	"github.com/mqdual/mqdual/test/testbed"
)

// Distant returns the address of a name server through which a whole cluster is that much further
// away.
func Distant(t testing.TB, c *testbed.Cluster, roundTrip time.Duration) string {
	t.Helper()
	return c.Behind(t, roundTrip, func(client, broker net.Conn) {
		go copyLate(broker, client, roundTrip/2)
		copyLate(client, broker, roundTrip/2)
	})
}

// copyLate delays bytes without limiting their rate, as a long line does. It closes `to` at the end.
func copyLate(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	const depth = 4096
	line, spare := make(chan chunk, depth), make(chan []byte, depth+2)
	go func() {
		defer close(line)
		for {
			var buffer []byte
			select {
			case buffer = <-spare:
			default:
				buffer = make([]byte, 128<<10)
			}
			size, err := from.Read(buffer[:cap(buffer)])
			if err != nil {
				return
			}
			line <- chunk{buffer[:size], time.Now().Add(delay)}
		}
	}()
	for next := range line {
		time.Sleep(time.Until(next.due))
		if _, err := to.Write(next.data); err != nil {
			from.Close()
		}
		spare <- next.data
	}
	to.Close()
}
