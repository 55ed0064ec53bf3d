package julia

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/prometheus/procfs"
)

// tasks reads the kernel's view of the threads of one process.
type tasks struct {
	dir string
	// dirs holds each thread's directory in /proc, by its ID in its own pid namespace, which differs in a container.
	dirs map[uint32]string
}

// futexOf returns the address on which a thread sleeps, or 0 if it does something else.
func (t *tasks) futexOf(id uint32) (address uint64, found bool) {
	const futexCall = 202 // on x86-64
	if t.dirs[id] == "" {
		t.list()
	}
	if t.dirs[id] == "" {
		return 0, false
	}
	line, err := os.ReadFile(t.dirs[id] + "/syscall")
	if err != nil {
		delete(t.dirs, id)
		return 0, false
	}
	var call int
	if _, err := fmt.Sscan(string(line), &call, &address); err != nil || call != futexCall {
		return 0, true
	}
	return address, true
}

func (t *tasks) list() {
	t.dirs = make(map[uint32]string)
	dir := filepath.Join(t.dir, "task")
	files, err := procfs.NewFS(dir)
	if err != nil {
		return
	}
	threads, _ := files.AllProcs() // After a failure, futexOf finds no thread.
	for _, thread := range threads {
		id := uint64(thread.PID)
		if status, err := thread.NewStatus(); err == nil && len(status.NSpids) > 0 {
			id = status.NSpids[len(status.NSpids)-1]
		}
		t.dirs[uint32(id)] = filepath.Join(dir, strconv.Itoa(thread.PID))
	}
}
