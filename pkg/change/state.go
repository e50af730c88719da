package change

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/mqdual/mqdual/pkg/config"
)

// State is the folder that holds the journal and the locks.
type State string

// FindState is config.StateFolder.
func FindState(getenv func(string) string) (State, error) {
	folder, err := config.StateFolder(getenv)
	return State(folder), err
}

// locks keep out the other processes that use a state folder. They are never waited for, and end
// with release or with the process.
type locks struct {
	state State
	held  map[string]*flock.Flock
}

// lockSubject locks a subject, under whatever name another process knows the cluster.
func (l *locks) lockSubject(identity Identity, subject Subject) error {
	// One lock per broker, so that two views of a cluster collide even if a broker came or went between them.
	for _, broker := range identity.Brokers {
		if broker.Master == "" {
			continue
		}
		key := fmt.Sprintf("%s\n%s\n%s", broker, identity.Namespace, subject)
		if err := l.lock(key, subject.String()+" on "+identity.Cluster); err != nil {
			return err
		}
	}
	return nil
}

// lockEntry locks an entry's file, which two processes that resume different steps would both replace.
func (l *locks) lockEntry(kind, id string) error { return l.lock(id, kind+" "+id) }

func (l *locks) lock(key, what string) error {
	if l.held[key] != nil {
		return nil
	}
	folder := filepath.Join(string(l.state), "locks")
	if len(l.held) == 0 {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return unwritable(err)
		}
		l.held = map[string]*flock.Flock{}
	}
	digest := sha256.Sum256([]byte(key))
	lock := flock.New(filepath.Join(folder, fmt.Sprintf("%x", digest[:16])))
	locked, err := lock.TryLock()
	if err != nil {
		return unwritable(err)
	}
	if !locked {
		return Refuse("Wait until it has ended (it may be at its prompt), and run the command again.",
			"another mqdual on this machine is changing %s", what)
	}
	l.held[key] = lock
	return nil
}

func (l *locks) release() {
	for _, lock := range l.held {
		lock.Close()
	}
	l.held = nil
}

func unwritable(err error) error {
	return Refuse("Set MQDUAL_STATE to a writable folder.", "the change could not be recorded first: %v", err)
}
