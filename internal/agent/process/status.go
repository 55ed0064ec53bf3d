package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

// An identity names one process permanently, though its pid may be used again.
type identity struct {
	pid   int
	start uint64 // in clock ticks since boot
}

// A status is the state of a process at one time.
type status struct {
	identity
	// thread is the id under which it is read: its pid, unless its first thread has ended.
	thread          int
	parent, threads int
	cpu             uint64 // in clock ticks
	zombie, kernel  bool
	stopped         bool // by a signal, or by a debugger
	// forked means that it has not called exec. It then has the stack address of the process that it is a copy of.
	forked   bool
	stack    uint64
	activity activity
}

// An activity changes whenever a process maps, unmaps or first touches memory, as it must to compile.
type activity struct{ minorFaults, majorFaults, mapped, resident uint64 }

// status reads a process's stat file. Package procfs does that too, but takes over twice as long.
func (h *Host) status(pid int) (status, error) {
	s, err := h.threadStatus(pid)
	if err != nil || !s.zombie || s.threads <= 1 {
		return s, err
	}
	// Only its first thread has ended. The kernel shows the process's memory through any other.
	entries, _ := os.ReadDir(h.dir(pid) + "/task")
	for _, entry := range entries {
		thread, _ := strconv.Atoi(entry.Name())
		if other, err := h.threadStatus(thread); err == nil && !other.zombie {
			other.identity, other.forked = s.identity, s.forked
			return other, nil
		}
	}
	return s, nil
}

func (h *Host) threadStatus(pid int) (status, error) {
	var buffer [1 << 10]byte
	data, err := readStart(h.dir(pid)+"/stat", buffer[:])
	if err != nil {
		return status{}, err
	}
	s, err := parseStatus(data)
	if err != nil {
		return status{}, fmt.Errorf("%s/stat: %w", h.dir(pid), err)
	}
	s.pid, s.thread = pid, pid
	return s, nil
}

// readStart returns as much of a file in /proc as fits the buffer.
// Package os would make three times as many system calls.
func readStart(path string, buffer []byte) ([]byte, error) {
	file, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer syscall.Close(file)
	n, err := syscall.Read(file, buffer)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return buffer[:n], nil
}

// readOnlyCode returns the kernel's count of the kilobytes that a process can run but not write, outside its
// executable. It is zero if that is not known.
func (h *Host) readOnlyCode(pid int) uint64 {
	var buffer [2 << 10]byte
	data, _ := readStart(h.dir(pid)+"/status", buffer[:])
	_, rest, _ := bytes.Cut(data, []byte("\nVmLib:"))
	number, _, isWhole := bytes.Cut(rest, []byte("kB"))
	kilobytes, err := strconv.ParseUint(string(bytes.TrimSpace(number)), 10, 64)
	if !isWhole || err != nil {
		return 0
	}
	return kilobytes
}

var errNoStatus = errors.New("it is truncated")

// parseStatus reads all but the pid. The fields are numbered as in proc_pid_stat(5).
func parseStatus(line []byte) (status, error) {
	const state, parent, flags, minorFaults, majorFaults = 3, 4, 9, 10, 12
	const userTime, systemTime, threads, start, mapped, resident, stack = 14, 15, 20, 22, 23, 24, 28
	const forkedFlag, kernelFlag = 0x40, 0x200000

	var fields [stack + 1][]byte
	// The name can hold any character. With bytes.FieldsSeq, line would escape to the heap.
	rest := line[bytes.LastIndexByte(line, ')')+1:]
	for field := state; field <= stack; field++ {
		fields[field], rest, _ = bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	}
	if len(fields[start]) == 0 {
		return status{}, errNoStatus
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(string(fields[field]), 10, 64) // zero if it is missing
		return n
	}
	return status{
		identity: identity{start: number(start)},
		parent:   int(number(parent)),
		threads:  int(number(threads)),
		cpu:      number(userTime) + number(systemTime),
		zombie:   fields[state][0] == 'Z' || fields[state][0] == 'X',
		stopped:  fields[state][0] == 'T' || fields[state][0] == 't',
		kernel:   number(flags)&kernelFlag != 0,
		forked:   number(flags)&forkedFlag != 0,
		stack:    number(stack),
		activity: activity{number(minorFaults), number(majorFaults), number(mapped), number(resident)},
	}, nil
}
