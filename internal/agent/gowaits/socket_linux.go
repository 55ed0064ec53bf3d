package gowaits

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// peerPID returns the ID of the process that has made a connection, or 0.
func peerPID(conn syscall.Conn) (pid int) {
	control(conn, func(fd int) {
		if peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

// hasBacklog reports whether a listener has a connection that it has not accepted.
func hasBacklog(listener syscall.Conn) (has bool) {
	control(listener, func(fd int) {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		has = n > 0
	})
	return has
}

// control calls f unless conn is closed.
func control(conn syscall.Conn, f func(fd int)) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}
