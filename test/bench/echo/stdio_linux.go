package main

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stdio reads and writes without telling the Go runtime, which would park and
// wake its threads around each request, at several times the cost of answering it.
var stdio rawStdio

type rawStdio struct{}

func (rawStdio) Read(p []byte) (int, error) {
	input := unix.PollFd{Events: unix.POLLIN}
	patience := unix.NsecToTimespec(int64(50 * time.Millisecond))
	for {
		ready, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&input)), 1, uintptr(unsafe.Pointer(&patience)), 0, 0, 0) //nolint:gosec // as ppoll takes them
		switch {
		case errno == syscall.EINTR:
		case ready == 1 && input.Revents == unix.POLLIN:
			return transfer(syscall.SYS_READ, syscall.Stdin, p)
		default:
			// The runtime ticks until it knows that the process is idle.
			return os.Stdin.Read(p)
		}
	}
}

func (rawStdio) Write(p []byte) (int, error) {
	n, _ := transfer(syscall.SYS_WRITE, syscall.Stdout, p) // a lasting error comes again below
	if n == len(p) {
		return n, nil
	}
	rest, err := os.Stdout.Write(p[n:])
	return n + rest, err
}

func transfer(call uintptr, fd int, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p))) //nolint:gosec // as read and write take them
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil //nolint:gosec // at most len(p)
}
