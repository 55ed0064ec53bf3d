package child

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Child is a running program.
type Child struct {
	PID int

	process *os.Process
	exit    chan Exit

	group group
	// isStopping is set from when a stop signal is forwarded until SIGCONT is.
	isStopping atomic.Bool
	// isSuspended is set from when this process stops itself until it has received the SIGCONT that woke it.
	isSuspended atomic.Bool
}

// Start starts a program with this process's files and the given environment, and from then on passes it all signals.
// This process gives up the files that it inherited, but for stderr, so that the program alone decides when they close.
func Start(command, env []string) (*Child, error) {
	c := &Child{exit: make(chan Exit, 1), group: currentGroup()}
	signals := make(chan os.Signal, 64)
	signal.Notify(signals, forwarded()...)
	// Orphans come to us even if we are not pid 1, so a server that daemonises can still be found.
	// Without that, it is only missed.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Pdeathsig comes when the starting thread ends
		err := c.spawn(command, env)
		if errors.Is(err, unix.ENOEXEC) {
			err = c.spawn(inShell(command), env)
		}
		if started <- err; err == nil {
			c.exit <- c.wait()
		}
	}()
	if err := <-started; err != nil {
		signal.Stop(signals)
		return nil, err
	}
	go func() {
		for s := range signals {
			c.forward(s)
		}
	}()
	releaseFiles()
	// A message of ours must neither stop us in the background, nor kill us in a closed pipe.
	signal.Ignore(unix.SIGTTOU, unix.SIGPIPE)
	return c, nil
}

// inShell is for a script without #!, which a shell would run.
func inShell(command []string) []string {
	return append([]string{"/bin/sh", "-c", `exec "$@"`, "sh"}, command...)
}

func (c *Child) forward(s os.Signal) {
	switch s {
	case unix.SIGTSTP, unix.SIGTTIN:
		c.isStopping.Store(true)
	case unix.SIGCONT:
		c.isStopping.Store(false)
		if c.isSuspended.Swap(false) {
			return
		}
	}
	_ = c.process.Signal(s) // fails only once the program has ended
}

func (c *Child) spawn(command, env []string) error {
	cmd := exec.Command(command[0], command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) { // the user's PATH has that directory, and a shell would use it
		cmd.Err = nil
	}
	cmd.Env = env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = c.group.childAttributes()
	cmd.SysProcAttr.Pdeathsig = unix.SIGKILL // the one signal that cannot be passed on
	if err := cmd.Start(); err != nil {
		return err
	}
	c.PID, c.process = cmd.Process.Pid, cmd.Process
	c.group.leave()
	return nil
}

// releaseFiles closes what was inherited. If it fails, a pipe only stays open for longer.
func releaseFiles() {
	if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		_ = errors.Join(unix.Dup3(int(null.Fd()), 0, 0), unix.Dup3(int(null.Fd()), 1, 0), null.Close())
	}
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// Go opens all its own files with close-on-exec.
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// forwarded lists the signals that someone may mean for the program, but for those that it inherits as ignored.
func forwarded() (signals []os.Signal) {
	for _, s := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGTERM, unix.SIGTSTP, unix.SIGTTIN, unix.SIGCONT, unix.SIGWINCH, unix.SIGPWR,
	} {
		if !signal.Ignored(s) {
			signals = append(signals, s)
		}
	}
	const firstRealTime, lastRealTime = 35, 64 // the C library keeps those below
	for s := syscall.Signal(firstRealTime); s <= lastRealTime; s++ {
		signals = append(signals, s)
	}
	return signals
}

// Wait returns when the program has ended. Call it once.
func (c *Child) Wait() Exit { return <-c.exit }

func (c *Child) wait() Exit {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return Exit{Code: 1}
		case pid != c.PID: // an orphan, which has now been reaped
		case status.Stopped():
			c.followStop(status.StopSignal())
		case status.Signaled():
			c.group.rejoin()
			return Exit{128 + int(status.Signal()), status.Signal()}
		default:
			c.group.rejoin()
			return Exit{Code: status.ExitStatus()}
		}
	}
}

// followStop stops this process along with the program, if our parent is waiting to see that.
// Otherwise whoever stopped the program will continue it, or will send us a SIGCONT to forward.
func (c *Child) followStop(by syscall.Signal) {
	switch g := c.group; {
	case g.leader:
		if by != unix.SIGSTOP { // There is no shell, and without us the kernel would have ignored the stop.
			_ = unix.Kill(-c.PID, unix.SIGCONT)
		}
	case !g.isParents && (hasTerminal() || c.isStopping.Load()):
		g.rejoin()
		if c.isStillStopped() {
			c.isSuspended.Store(true)
			raise(unix.SIGSTOP)
		}
		g.leave()
		if c.isStillStopped() { // We alone were continued, and not the whole group.
			_ = unix.Kill(c.PID, unix.SIGCONT)
		}
	}
}

// isStillStopped reports whether the program's state is unchanged since wait saw it stop.
func (c *Child) isStillStopped() bool {
	var info unix.Siginfo
	const anyChange = unix.WCONTINUED | unix.WEXITED | unix.WSTOPPED
	err := unix.Waitid(unix.P_PID, c.PID, &info, anyChange|unix.WNOHANG|unix.WNOWAIT, nil)
	return err != nil || info.Signo == 0
}
