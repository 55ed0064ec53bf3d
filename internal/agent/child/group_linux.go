package child

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A group is the process group in which the wrapper was started.
// If a move fails, the worst result is a signal that arrives twice, so errors are not reported.
type group struct {
	id     int
	leader bool // of the session, which cannot move
	// isParents means that the group is that of a script, or another program, which has started us.
	// Any shell then waits for that program, and not for us.
	isParents bool
}

func currentGroup() group {
	session, _ := unix.Getsid(0)
	parents, _ := unix.Getpgid(unix.Getppid())
	id := unix.Getpgrp()
	return group{id: id, leader: session == unix.Getpid(), isParents: parents == id && id != unix.Getpid()}
}

func (g group) childAttributes() *syscall.SysProcAttr {
	attrs := &syscall.SysProcAttr{Setpgid: g.leader}
	if g.leader {
		// The descriptor stays open: the child needs it, and there is only ever one.
		if tty, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
			attrs.Foreground, attrs.Ctty = true, tty
		}
	}
	return attrs
}

// hasTerminal reports whether there is a controlling terminal, and so perhaps a shell with job control.
func hasTerminal() bool {
	tty, err := os.Open("/dev/tty")
	return err == nil && tty.Close() == nil
}

// leave moves this process out of the group.
func (g group) leave() {
	switch {
	case g.leader:
	case g.isParents:
		// In another group of its session, we would count as the group's shell. If it has no other, the
		// program's end would leave it newly orphaned, and the kernel would hang up all its members if any is stopped.
		_, _ = unix.Setsid()
	case g.id != unix.Getpid():
		_ = unix.Setpgid(0, 0)
	default:
		// Our pid is taken as this group's id, so another process must found one for us to join.
		founder := exec.Command("/proc/self/exe", "--version")
		founder.Args[0], founder.SysProcAttr = os.Args[0], &syscall.SysProcAttr{Setpgid: true}
		if founder.Start() == nil {
			_ = unix.Setpgid(0, founder.Process.Pid)
			_ = founder.Process.Kill()
			_ = founder.Wait()
		}
	}
}

func (g group) rejoin() {
	if !g.leader && !g.isParents {
		_ = unix.Setpgid(0, g.id)
	}
}
