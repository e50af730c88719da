package change

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/mqdual/mqdual/pkg/config"
)

// State is the folder that holds the journals and locks.
type State string

// FindState is config.StateFolder.
func FindState(getenv func(string) string) (State, error) {
	folder, err := config.StateFolder(getenv)
	return State(folder), err
}

// Lock keeps other processes that use this folder from writing to a group, under whatever name
// they know the cluster. It never waits. The lock ends with unlock, or with the process.
func (s State) Lock(identity Identity, group string) (unlock func(), err error) {
	folder := filepath.Join(string(s), "locks")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, unwritable(err)
	}
	var held []*flock.Flock
	unlock = func() {
		for _, lock := range held {
			lock.Close()
		}
	}
	// One lock per broker, so that two views of a cluster collide even if a broker came or went between them.
	for _, broker := range identity.Brokers {
		if broker.Master == "" {
			continue
		}
		key := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", broker, identity.Namespace, group))
		lock := flock.New(filepath.Join(folder, fmt.Sprintf("%x", key[:16])))
		locked, err := lock.TryLock()
		if locked {
			held = append(held, lock)
			continue
		}
		unlock()
		if err != nil {
			return nil, unwritable(err)
		}
		return nil, &Refusal{
			Reason: fmt.Sprintf("another mqdual on this machine is changing group %s on %s", group, identity.Cluster),
			Next:   "Wait until it has ended (it may be at its prompt), and run the command again.",
		}
	}
	return unlock, nil
}

func unwritable(err error) error {
	return &Refusal{
		Reason: "the change could not be recorded first: " + err.Error(),
		Next:   "Set MQDUAL_STATE to a writable folder.",
	}
}
