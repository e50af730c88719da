package cluster

import "github.com/mqdual/mqdual/pkg/cluster/wire"

// ErrClosed says that a connection ended before the reply came. A server that enforces TLS does
// that to a client without it.
var ErrClosed = wire.ErrClosed
