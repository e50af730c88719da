package cluster

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// SilentNameServer is a name server that gave no answer, and may know a broker that the others do
// not. Nothing says which brokers to expect of it: the cluster has no pins, and this machine has
// never had its list.
type SilentNameServer struct{ Address string }

func (s *SilentNameServer) Error() string {
	return fmt.Sprintf("name server %s did not answer, and may know brokers that the others do not. "+
		"Try again when it answers, take it out of the list, or pin all the brokers in expect-brokers", s.Address)
}

// AllowSilentNameServers makes every later call go by the name servers that answer, and leave the
// others to Notes. It is for writes, which one silent name server must not block.
func (r *Reader) AllowSilentNameServers() { r.nameServers.silenceAllowed.Store(true) }

// doubtSilent returns a *SilentNameServer for each of a view's silent name servers that may know more.
// failures are the errors of those whose calls have ended.
func (r *Reader) doubtSilent(view View, failures map[string]error, seen seenBrokers) (doubts []*SilentNameServer) {
	if len(r.config.ExpectBrokers) > 0 || r.nameServers.silenceAllowed.Load() {
		return nil
	}
	for _, address := range view.Silent {
		if !seen.knows(address) && !isDown(failures[address]) {
			doubts = append(doubts, &SilentNameServer{address})
		}
	}
	return doubts
}

// windowsConnectionRefused is WSAECONNREFUSED, which is not syscall.ECONNREFUSED there.
const windowsConnectionRefused = syscall.Errno(10061)

// isDown reports whether nothing runs at an address. A name server keeps its brokers only in memory,
// so one that is down knows none.
func isDown(err error) bool {
	lookup, unresolved := errors.AsType[*net.DNSError](err)
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, windowsConnectionRefused) || unresolved && lookup.IsNotFound
}
