package testbed

import "syscall"

// Windows has no such signals, so sending one fails.
const (
	signalFreeze = syscall.Signal(-1)
	signalThaw   = syscall.Signal(-1)
)

func ownProcessGroup() *syscall.SysProcAttr { return nil }
