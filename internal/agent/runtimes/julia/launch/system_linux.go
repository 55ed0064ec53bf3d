package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// monotonicStart returns when the monotonic clock showed zero.
func monotonicStart() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Every kernel has that clock.
	return time.Now().Round(0).Add(-time.Duration(now.Nano()))
}

// suitsDump reports whether a directory has ample space, and lets a file be mapped as code, as LLVM does.
func suitsDump(dir string) bool {
	const minFree = 64 << 20
	var system unix.Statfs_t
	if unix.Statfs(dir, &system) != nil {
		return false
	}
	return system.Flags&unix.ST_NOEXEC == 0 && system.Bavail*uint64(system.Bsize) >= minFree
}

// isFull reports whether a directory's file system has no space left.
func isFull(dir string) bool {
	var system unix.Statfs_t
	return unix.Statfs(dir, &system) == nil && system.Blocks > 0 && system.Bavail == 0
}

// punchHole releases the disk space of a part of a file. The file keeps its length, so that its writer can continue.
func punchHole(path string, start, end int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, end-start)
}

// newMemoryFile returns an in-memory file, and a second descriptor of it for the program to inherit.
// Package child closes that descriptor, like any other inherited one, once the program has started.
func newMemoryFile(name string) (file *os.File, inherited int, err error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, 0, err
	}
	file = os.NewFile(uintptr(fd), "/proc/self/fd/"+strconv.Itoa(fd))
	const firstAfterShells = 10 // A shell script may use any lower descriptor.
	if inherited, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD, firstAfterShells); err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, inherited, nil
}

// limitsAtExit waits until a child has ended, and returns the limits that it had then. It does not reap the child.
func limitsAtExit(pid int) (limits, error) {
	for errors.Is(unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
	}
	var size, files, addresses, data unix.Rlimit
	if err := cmp.Or(
		unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &size), unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &files),
		unix.Prlimit(pid, unix.RLIMIT_AS, nil, &addresses), unix.Prlimit(pid, unix.RLIMIT_DATA, nil, &data),
	); err != nil {
		return limits{}, fmt.Errorf("reading Julia's resource limits: %w", err)
	}
	return limits{fileSize: size.Cur, openFiles: files.Cur, memory: min(addresses.Cur, data.Cur)}, nil
}
