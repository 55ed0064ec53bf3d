package child

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A group is the process group in which the wrapper was started.
// If a move fails, the worst result is a signal that arrives twice, so errors are not reported.
type group struct {
	id     int
	leader bool // of the session, which cannot move
	// isOrphaned says that no shell is there to control the group, as under cron or systemd.
	isOrphaned bool
}

func currentGroup() group {
	session, _ := unix.Getsid(0)
	g := group{id: unix.Getpgrp(), leader: session == unix.Getpid()}
	g.isOrphaned = g.id != unix.Getpid() && !g.hasParentIn(session)
	return g
}

// hasParentIn reports whether our nearest ancestor outside the group is in a session.
func (g group) hasParentIn(session int) bool {
	for pid := unix.Getppid(); ; {
		ancestor, err := procfs.NewProc(pid)
		if err != nil {
			return false
		}
		stat, err := ancestor.Stat()
		if err != nil || stat.PGRP != g.id {
			return err == nil && stat.Session == session
		}
		pid = stat.PPID
	}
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

// isJob reports whether a shell on a terminal may have started the group.
func (g group) isJob() bool {
	tty, err := os.Open("/dev/tty")
	return err == nil && tty.Close() == nil && !g.leader
}

// leave moves this process out of the group.
func (g group) leave() {
	switch {
	case g.leader:
	case g.isOrphaned:
		// In another group of its session, we would count as the group's shell. At the program's end the kernel would
		// then find the group newly orphaned, and hang up all its members if any is stopped.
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
	if !g.leader && !g.isOrphaned {
		_ = unix.Setpgid(0, g.id)
	}
}

// suspend follows the program into a job-control stop, since the shell watches us, not it.
// It returns when the job is continued.
func (g group) suspend(pid int) {
	if g.leader { // there is no shell, and without us the kernel would have ignored the stop
		_ = unix.Kill(-pid, unix.SIGCONT)
		return
	}
	if g.isOrphaned { // Whoever has stopped the program will continue it, but not us.
		return
	}
	g.rejoin()
	raise(unix.SIGSTOP)
	g.leave()
	var info unix.Siginfo
	const anyChange = unix.WCONTINUED | unix.WEXITED | unix.WSTOPPED
	err := unix.Waitid(unix.P_PID, pid, &info, anyChange|unix.WNOHANG|unix.WNOWAIT, nil)
	if err != nil || info.Signo == 0 {
		_ = unix.Kill(pid, unix.SIGCONT) // we alone were continued
	}
}
