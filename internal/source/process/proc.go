package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// An ID names one process for good, though its pid may be used again.
type ID struct {
	PID   int
	Start uint64 // in clock ticks since boot
}

// A status is the state of a process at one time.
type status struct {
	ID
	parent int
	zombie bool
}

// isGone reports whether err means that the process has ended.
func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) }

func allPIDs() ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	pids := make([]int, len(all))
	for i, p := range all {
		pids[i] = p.PID
	}
	return pids, nil
}

func statusOf(pid int) (status, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return status{}, err
	}
	stat, err := p.Stat()
	if err != nil {
		return status{}, err
	}
	return status{ID{pid, stat.Starttime}, stat.PPID, stat.State == "Z" || stat.State == "X"}, nil
}

// Executable returns the base name of the program that a process runs.
func Executable(pid int) (string, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return "", err
	}
	target, err := p.Executable()
	if err != nil {
		return "", err
	}
	if target == "" { // as of a kernel thread, or of a process that is exiting
		return "", fs.ErrNotExist
	}
	return filepath.Base(strings.TrimSuffix(target, " (deleted)")), nil
}

// started returns about when the process began, never much later than it did.
// The start time that procfs gives is good only to a second, which would let in the perf map of an earlier process.
func (id ID) started() time.Time {
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go supports
	now := time.Now()
	data, _ := os.ReadFile(filepath.Join(procfs.DefaultMountPoint, "uptime")) // without it, the result is the zero time
	var uptime float64
	if _, err := fmt.Sscan(string(data), &uptime); err != nil {
		return time.Time{}
	}
	return now.Add(time.Duration(id.Start)*tick - time.Duration(uptime*float64(time.Second)) - 3*tick)
}

// tmpOf returns where a running process would write its perf map, even if it is in a container.
func tmpOf(pid int) (folder string, known bool) {
	folder = filepath.Join(procfs.DefaultMountPoint, strconv.Itoa(pid), "root", "tmp")
	theirs, err := os.Lstat(folder)
	if err != nil {
		return "", false
	}
	if ours, err := os.Lstat("/tmp"); err == nil && os.SameFile(theirs, ours) {
		return "/tmp", true // which is still there after the process
	}
	return folder, theirs.IsDir() // a link could lead out of its root
}

// ownPID returns the pid by which a process knows itself, or failing that the one that we know it by.
func ownPID(pid int) int {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return pid
	}
	status, err := p.NewStatus()
	if err != nil || len(status.NSpids) == 0 {
		return pid
	}
	return int(status.NSpids[len(status.NSpids)-1])
}
