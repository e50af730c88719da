package wire

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// direct reads and writes a plain TCP socket without telling Go's scheduler. These calls never
// block, but on a busy machine they last long enough for it to hand their processor to another
// thread, which doubles a drain's context switches.
func direct(socket net.Conn) io.ReadWriter {
	if tcp, plain := socket.(*net.TCPConn); plain {
		if raw, err := tcp.SyscallConn(); err == nil {
			return directSocket{raw}
		}
	}
	return socket
}

type directSocket struct{ raw syscall.RawConn }

func (s directSocket) Read(buffer []byte) (int, error) {
	size, err := transfer(s.raw.Read, syscall.SYS_READ, "read", buffer)
	if size == 0 && err == nil && len(buffer) > 0 {
		err = io.EOF
	}
	return size, err
}

func (s directSocket) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var size int
		size, err = transfer(s.raw.Write, syscall.SYS_WRITE, "write", data[written:])
		written += size
	}
	return written, err
}

// transfer makes one system call, once the socket is ready for it.
func transfer(whenReady func(try func(fd uintptr) bool) error, call uintptr, name string, data []byte) (int, error) {
	size := uintptr(0)
	errno := syscall.EINTR
	for errno == syscall.EINTR {
		err := whenReady(func(fd uintptr) bool {
			size, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
			return errno != syscall.EAGAIN
		})
		if err != nil {
			return 0, err
		}
	}
	if errno != 0 {
		return 0, os.NewSyscallError(name, errno)
	}
	return int(size), nil
}
