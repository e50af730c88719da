//go:build linux

package chaos

import (
	"net"
	"sync/atomic"
	"time"
)

// ghostLife is how long a broker keeps its end of a half-open connection. A real one takes two minutes.
const ghostLife = 10 * time.Second

// relay carries the consumers' connections to the brokers.
type relay struct{ epoch atomic.Int64 }

// cut makes every current connection half-open: bytes vanish, and neither end is told.
func (r *relay) cut() { r.epoch.Add(1) }

func (r *relay) carry(client, broker net.Conn) {
	epoch := r.epoch.Load()
	pass := func(to, from net.Conn) {
		for buffer := make([]byte, 64<<10); ; {
			size, err := from.Read(buffer)
			if r.epoch.Load() == epoch {
				_, _ = to.Write(buffer[:size]) // The other direction sees the end.
			}
			if err != nil {
				break
			}
		}
		if r.epoch.Load() != epoch {
			time.Sleep(ghostLife)
		}
		client.Close()
		broker.Close()
	}
	go pass(broker, client)
	pass(client, broker)
}
