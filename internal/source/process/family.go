package process

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
)

// A Family is some processes and their descendants. One that has been seen stays in it, even if its parent ends.
// The zero value has no members.
type Family struct {
	members   map[int]ID
	strangers map[int]bool // so that a scan need not read every process on the host
	scans     int
}

// Add makes a running process a member.
func (f *Family) Add(id ID) {
	if f.members == nil {
		f.members = make(map[int]ID)
	}
	f.members[id.PID] = id
	clear(f.strangers)
}

// Scan returns the members that are alive now.
func (f *Family) Scan() ([]ID, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	pids := make([]int, 0, len(names))
	for _, name := range names {
		if name[0] >= '0' && name[0] <= '9' {
			pid, _ := strconv.Atoi(name) // the kernel's names are well-formed
			pids = append(pids, pid)
		}
	}
	return f.update(pids, Stat), nil
}

func (f *Family) update(pids []int, stat func(int) (State, error)) []ID {
	const recheckEvery = 8 // scans, since a stranger's pid may have passed to a descendant
	f.scans++
	members, strangers := make(map[int]ID, len(f.members)), make(map[int]bool, len(f.strangers))
	children := make(map[int][]ID)
	var queue []ID
	for _, pid := range pids {
		if strangers[pid] = true; f.strangers[pid] && (pid+f.scans)%recheckEvery != 0 {
			continue
		}
		switch p, err := stat(pid); {
		case err != nil || p.Zombie:
		case f.members[pid] == p.ID:
			queue = append(queue, p.ID)
		default:
			children[p.Parent] = append(children[p.Parent], p.ID)
		}
	}
	for i := 0; i < len(queue); i++ {
		id := queue[i]
		members[id.PID], queue = id, append(queue, children[id.PID]...)
		delete(strangers, id.PID)
		delete(children, id.PID)
	}
	f.members, f.strangers = members, strangers
	return slices.Collect(maps.Values(members))
}
