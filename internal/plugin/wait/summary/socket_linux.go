package summary

import (
	"errors"
	"syscall"
)

// A socket is a connection that never blocks, raises no SIGPIPE, and is closed by exec.
//
// It uses neither package net, which would link cgo, nor the runtime's poller.
// Either would keep Go from ending a program in which all goroutines are asleep.
type socket struct {
	fd    int
	inode uint64
}

func dial(path string) (*socket, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var status syscall.Stat_t
	if err := errors.Join(syscall.Connect(fd, &syscall.SockaddrUnix{Name: path}), syscall.Fstat(fd, &status)); err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return &socket{fd, status.Ino}, nil
}

// send returns how many bytes of data fit into the socket's buffer.
func (s *socket) send(data []byte) (int, error) {
	// A daemon may close all its descriptors, and the number then goes to a file or connection of its own.
	var status syscall.Stat_t
	if err := syscall.Fstat(s.fd, &status); err != nil || status.Ino != s.inode {
		return 0, syscall.EBADF
	}
	n, err := syscall.SendmsgN(s.fd, data, nil, nil, syscall.MSG_NOSIGNAL)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOBUFS) {
		return 0, nil
	}
	return n, err
}
