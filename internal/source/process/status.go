package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
)

// An identity names one process for good, though its pid may be used again.
type identity struct {
	pid   int
	start uint64 // in clock ticks since boot
}

// A status is the state of a process at one time.
type status struct {
	identity
	parent         int
	zombie, kernel bool
	// forked says that it has not called exec. It then has the stack address of the process that it is a copy of.
	forked   bool
	stack    uint64
	activity activity
}

// An activity changes whenever a process maps, unmaps or first touches memory, as it must to compile.
type activity struct{ minorFaults, majorFaults, mapped, resident uint64 }

// status reads a process's stat file. Package procfs does that too, but at over twice the cost, for thousands of them.
func (h *Host) status(pid int) (status, error) {
	data, err := os.ReadFile(h.folder(pid) + "/stat")
	if err != nil {
		return status{}, err
	}
	s, err := parseStatus(data)
	if err != nil {
		return status{}, fmt.Errorf("%s/stat: %w", h.folder(pid), err)
	}
	s.pid = pid
	return s, nil
}

var errNoStatus = errors.New("it is cut short")

// parseStatus reads all but the pid. The fields are numbered as in proc_pid_stat(5).
func parseStatus(line []byte) (status, error) {
	const state, parent, flags, minorFaults, majorFaults, start, mapped, resident, stack = 3, 4, 9, 10, 12, 22, 23, 24, 28
	const forkedFlag, kernelFlag = 0x40, 0x200000

	var fields [stack + 1][]byte
	next := state
	afterName := line[bytes.LastIndexByte(line, ')')+1:] // The name can hold any character.
	for field := range bytes.FieldsSeq(afterName) {
		fields[next] = field
		if next++; next == len(fields) {
			break
		}
	}
	if next <= start {
		return status{}, errNoStatus
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(string(fields[field]), 10, 64) // zero if it is missing
		return n
	}
	return status{
		identity: identity{start: number(start)},
		parent:   int(number(parent)),
		zombie:   fields[state][0] == 'Z' || fields[state][0] == 'X',
		kernel:   number(flags)&kernelFlag != 0,
		forked:   number(flags)&forkedFlag != 0,
		stack:    number(stack),
		activity: activity{number(minorFaults), number(majorFaults), number(mapped), number(resident)},
	}, nil
}
