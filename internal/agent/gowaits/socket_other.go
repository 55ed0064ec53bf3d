//go:build !linux

package gowaits

import "syscall"

// No program connects, since "otelstats run" needs Linux.

func peerPID(syscall.Conn) int     { return 0 }
func hasBacklog(syscall.Conn) bool { return false }
