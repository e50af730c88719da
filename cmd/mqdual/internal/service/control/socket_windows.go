package control

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

const errRefused = windows.WSAECONNREFUSED

// checkFolder and restrictBeforeBinding have little to do: a socket inherits its folder's access list.
func checkFolder(folder string) error {
	_, err := os.Stat(folder)
	return err
}

func restrictBeforeBinding(string, string, syscall.RawConn) error { return nil }

func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	return err == nil && process.Release() == nil
}
