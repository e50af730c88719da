// Command measure runs a program and reports on descriptor 3, first its id and start time, then
// its end time, CPU time and peak memory. Linux counts a parent's memory into its child's peak,
// so the parent has to be as small as this one.
package main

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
)

func main() {
	const reportDescriptor = 3
	syscall.CloseOnExec(reportDescriptor)
	report := os.NewFile(reportDescriptor, "report")
	runtime.LockOSThread() // The death signal is tied to the thread.
	start := time.Now()
	child, err := os.StartProcess(os.Args[1], os.Args[1:], &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Sys: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
	})
	check(err)
	fmt.Fprintln(report, child.Pid, start.UnixNano())
	state, err := child.Wait()
	check(err)
	fmt.Fprintln(report, time.Now().UnixNano(), int64(state.UserTime()+state.SystemTime()), state.SysUsage().(*syscall.Rusage).Maxrss)
	os.Exit(state.ExitCode())
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "measure:", err)
		os.Exit(127)
	}
}
