//go:build unix

package control

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

const errRefused = syscall.ECONNREFUSED

// checkFolder refuses a folder in which somebody else could put a socket.
func checkFolder(folder string) error {
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not a folder that only this user can write to", folder)
	}
	return nil
}

// restrictBeforeBinding leaves no moment in which others could connect. Only Linux honours it;
// elsewhere the umask covers that moment.
func restrictBeforeBinding(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(descriptor uintptr) { _ = syscall.Fchmod(int(descriptor), 0o600) })
}

func alive(pid int) bool { return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }
