package cluster

import (
	"strings"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// IsDisconnected reports whether a broker could not pass a question on to a member that it lists,
// because that member's connection has closed.
func IsDisconnected(err error) bool {
	return replied(err, wire.SystemError) && strings.Contains(err.Error(), "RemotingSendRequestException")
}
