package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxAddress is the longest path that fits a socket address on every system.
const maxAddress = 103

// Folders are where runs put their sockets by default. A run takes the first that it can use, and
// ctl looks in all.
func Folders(getenv func(string) string) []string {
	if runtime.GOOS == "windows" {
		return []string{filepath.Join(os.TempDir(), "mqdual")} // Windows gives each user their own.
	}
	var folders []string
	if session := getenv("XDG_RUNTIME_DIR"); session != "" {
		folders = append(folders, filepath.Join(session, "mqdual"))
	}
	own := "mqdual-" + strconv.Itoa(os.Geteuid())
	if temporary := getenv("TMPDIR"); temporary != "" {
		return append(folders, filepath.Join(temporary, own))
	}
	// A container with a read-only root can still write to /dev/shm.
	return append(folders, filepath.Join("/tmp", own), filepath.Join("/dev/shm", own))
}

// Socket is a listener that removes its file when it is closed.
type Socket struct {
	net.Listener
	Path   string
	remove func()
}

// Close may be called more than once.
func (s *Socket) Close() error {
	s.remove() // First, for once it is closed the path may be another run's.
	return s.Listener.Close()
}

// ListenIn makes a socket under a name that no other run has, in the first usable folder.
func ListenIn(folders []string) (*Socket, error) {
	var failures []error
	for _, folder := range folders {
		err := os.Mkdir(folder, 0o700)
		if err == nil || errors.Is(err, fs.ErrExist) {
			err = checkFolder(folder)
		}
		if err == nil {
			sweep(folder)
			// Containers that share the folder can have the same process id.
			name := fmt.Sprintf("%d-%.6s.sock", os.Getpid(), strings.ToLower(rand.Text()))
			var socket *Socket
			socket, err = Listen(filepath.Join(folder, name))
			if err == nil {
				return socket, nil
			}
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// Listen makes a socket at a path. It replaces one that a killed process left, and nothing else.
func Listen(path string) (*Socket, error) {
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket", path)
		}
		if !abandoned(path) {
			return nil, fmt.Errorf("%s is in use by another process", path)
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	listener, err := atAddress(path, func(address string) (net.Listener, error) {
		return (&net.ListenConfig{Control: restrictBeforeBinding}).Listen(context.Background(), "unix", address)
	})
	if err != nil {
		return nil, err
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(false)
	socket := &Socket{Listener: listener, Path: path, remove: sync.OnceFunc(func() { os.Remove(path) })}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// sweep removes the sockets of killed runs. It leaves a live process's alone: that may be bound
// and not yet listening.
func sweep(folder string) {
	for _, path := range socketsIn(folder) {
		owner, _, _ := strings.Cut(filepath.Base(path), "-")
		if pid, err := strconv.Atoi(owner); err == nil && (pid == os.Getpid() || !alive(pid)) && abandoned(path) {
			os.Remove(path)
		}
	}
}

func socketsIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // A folder that cannot be read shows no run.
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".sock") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

func abandoned(path string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	connection, err := dial(ctx, path)
	if err == nil {
		connection.Close()
	}
	return errors.Is(err, errRefused)
}

func dial(ctx context.Context, path string) (net.Conn, error) {
	return atAddress(path, func(address string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", address) })
}

// atAddress gives use a socket address for a path, and names the path in its error.
func atAddress[T any](path string, use func(address string) (T, error)) (result T, err error) {
	address := path
	if strings.HasPrefix(path, "@") {
		address = "./" + path // Otherwise it is an abstract socket, which anybody can use.
	}
	if len(address) > maxAddress && runtime.GOOS == "linux" {
		folder, err := os.Open(filepath.Dir(path))
		if err != nil {
			return result, err
		}
		defer folder.Close()
		address = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path))
	}
	if len(address) > maxAddress {
		return result, fmt.Errorf("%s is too long for a socket, which takes %d bytes", path, maxAddress)
	}
	result, err = use(address)
	if failure, ok := errors.AsType[*os.SyscallError](err); ok {
		err = &fs.PathError{Op: failure.Syscall, Path: path, Err: failure.Err}
	}
	return result, err
}

// Off is the socket path that asks for no socket.
const Off = "off"

// NamedPath returns the socket that the user has named, with a flag or in the environment, or "".
func NamedPath(flag string, getenv func(string) string) string {
	return cmp.Or(flag, getenv("MQDUAL_CONTROL"))
}
