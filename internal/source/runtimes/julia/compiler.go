package julia

import (
	"encoding/binary"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/source/peek"
	"github.com/otelstatsgo/otelstats-go/internal/source/runtimes"
)

// A compiler tells which threads of one process are inside Julia's, and which of those wait for another.
type compiler struct {
	release release
	layout  layout
	library peek.Library
	engine  []peek.Variable // in memory; nil unless the release waits for LLVM
	tasks   tasks
}

// threadStates returns the address of each thread's state, by its index. A place that is not in use has 0.
func (c *compiler) threadStates(m *peek.Memory) []uint64 {
	const maxThreads = 4096
	count := m.Uint32(c.library.Loaded(c.layout.threadCount.Address))
	table := m.Uint64(c.library.Loaded(c.layout.threads.Address))
	if !m.Expect(count <= maxThreads) || table == 0 {
		return nil
	}
	states := make([]uint64, count)
	_, _ = binary.Decode(m.Read(make([]byte, 8*count), table), binary.NativeEndian, states) // The size is right.
	return states
}

// Look implements [runtimes.LockReader].
func (c *compiler) Look(m *peek.Memory) (now runtimes.Contention) {
	owner, states := m.Uint64(c.library.Loaded(c.layout.lock.Address)), c.threadStates(m)
	for index, state := range states {
		if state == 0 {
			continue
		}
		task := m.Uint64(state + c.layout.currentTask)
		if task == 0 { // The thread is starting, or has ended.
			continue
		}
		depth := m.Byte(task + c.layout.compilerDepth)
		if depth == 0 {
			continue
		}
		m.Expect(uint16(m.Uint32(state+c.layout.threadIndex)) == uint16(index))
		thread := runtimes.Thread{ID: index + 1} // as Threads.threadid has it
		if depth&c.release.wantsLock != 0 && owner != 0 && owner != task {
			thread.State = runtimes.WaitingToStart
		}
		now.Threads = append(now.Threads, thread)
	}
	for i := range now.Threads {
		thread := &now.Threads[i]
		mayWaitForLLVM := c.release.waitsForLLVM && len(now.Threads) > 1 && thread.State == runtimes.Compiling
		if mayWaitForLLVM && c.sleepsOnEngine(m, states[thread.ID-1]) {
			thread.State = runtimes.WaitingForOthers
		}
		if thread.State != runtimes.Compiling {
			now.Waiters++
		}
	}
	return now
}

func (c *compiler) sleepsOnEngine(m *peek.Memory, state uint64) bool {
	futex, found := c.tasks.futexOf(c.kernelID(m, state))
	m.Expect(found)
	return slices.ContainsFunc(c.engine, func(v peek.Variable) bool { return futex-v.Address < v.Size })
}

// kernelID returns the id by which a thread knows itself. The caller must check that there is such a thread.
func (c *compiler) kernelID(m *peek.Memory, state uint64) uint64 {
	const tidAt = 0x2d0 // in glibc's struct pthread, on x86-64
	return uint64(m.Uint32(m.Uint64(state+c.layout.systemID) + tidAt))
}
