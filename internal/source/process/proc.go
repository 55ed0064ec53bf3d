package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// An ID names one process for good, though its pid may be used again.
type ID struct {
	PID   int
	Start uint64 // in clock ticks since boot
}

// A State is the state of a process at one time.
type State struct {
	ID
	Parent int
	Zombie bool
}

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Gone reports whether err means that the process has ended.
func Gone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) }

// Stat returns the state of a process.
func Stat(pid int) (State, error) {
	data, err := os.ReadFile(path(pid, "stat"))
	if err != nil {
		return State{}, err
	}
	return parseStat(pid, data)
}

func parseStat(pid int, data []byte) (State, error) {
	const state, parent, start = 0, 1, 19 // the fields after the name, which may hold anything
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) > start {
		ppid, err1 := strconv.Atoi(fields[parent])
		ticks, err2 := strconv.ParseUint(fields[start], 10, 64)
		if err1 == nil && err2 == nil {
			return State{ID{pid, ticks}, ppid, fields[state] == "Z" || fields[state] == "X"}, nil
		}
	}
	return State{}, fmt.Errorf("%s is malformed: %.60q", path(pid, "stat"), data)
}

// Executable returns the base name of the program that a process runs.
func Executable(pid int) (string, error) {
	target, err := os.Readlink(path(pid, "exe"))
	return filepath.Base(strings.TrimSuffix(target, " (deleted)")), err
}

// Started returns about when the process began, never much later than it did.
func (id ID) Started() time.Time {
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go supports
	now := time.Now()
	data, _ := os.ReadFile("/proc/uptime") // without it, the result is the zero time
	var uptime float64
	if _, err := fmt.Sscan(string(data), &uptime); err != nil {
		return time.Time{}
	}
	return now.Add(time.Duration(id.Start)*tick - time.Duration(uptime*float64(time.Second)) - 3*tick)
}

// PerfMap returns where the process would write its perf map, even if it is in a container.
func PerfMap(pid int) string {
	inner := strconv.Itoa(pid)
	status, _ := os.ReadFile(path(pid, "status")) // without it, the pid is taken as it is
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "NSpid:" {
			inner = fields[len(fields)-1]
		}
	}
	folder := path(pid, "root/tmp")
	theirs, err1 := os.Stat(folder)
	ours, err2 := os.Stat("/tmp")
	if err1 != nil || err2 == nil && os.SameFile(theirs, ours) {
		folder = "/tmp" // which is still there after the process
	}
	return folder + "/perf-" + inner + ".map"
}
