package julia

import (
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// A compiler samples which threads of one process are inside Julia's compiler, and which of them wait for another.
type compiler struct {
	release release
	layout  layout
	tasks   tasks
	// These are the addresses of the runtime's variables.
	lock, threads, threadCount, inferFunction uint64
	// engine holds the condition variable and the mutex on which a thread waits for LLVM, if the release has them.
	engine []peek.Variable
}

// threadStates returns the address of each thread's state, by its index. An unused index has 0.
func (c *compiler) threadStates(m *peek.Memory) []uint64 {
	const maxThreads = 4096
	count, table := m.Uint32(c.threadCount), m.Uint64(c.threads)
	if !m.Expect(count <= maxThreads) || table == 0 {
		return nil
	}
	return m.Uint64s(table, uint64(count))
}

// A compilingThread is a thread that is inside the compiler.
type compilingThread struct {
	runtimes.Thread
	state, task uint64
	timing      byte // its task's reentrant_timing
}

// Sample implements [runtimes.LockReader].
func (c *compiler) Sample(m *peek.Memory) (now runtimes.Contention) {
	owner, threads := m.Uint64(c.lock), c.compilingThreads(m)
	// A thread that is alone waits for no other thread's code, and every compilation is its own.
	needsDetail := c.release.waitsForLLVM && len(threads) > 1
	for _, t := range threads {
		if c.release.waitsForLLVM {
			t.KernelID = c.kernelID(m, t.state)
		}
		lockBits := t.timing & c.release.wantsLock
		switch {
		case t.task == owner:
			t.State = runtimes.HoldingLock
		case lockBits != 0 && owner != 0:
			t.State = runtimes.WaitingForLock
		case needsDetail && c.sleepsOnEngine(m, t.KernelID):
			t.State = runtimes.WaitingForCode
		}
		if t.State.IsWait() {
			now.Waiters++
		}
		if needsDetail {
			t.Method = c.methodOf(m.Attempt(), t.task, int(lockBits>>1))
		}
		now.Threads = append(now.Threads, t.Thread)
	}
	return now
}

func (c *compiler) compilingThreads(m *peek.Memory) (threads []compilingThread) {
	for index, state := range c.threadStates(m) {
		if state == 0 {
			continue
		}
		task := m.Uint64(state + c.layout.currentTask)
		if task == 0 { // The thread is starting, or has ended.
			continue
		}
		if timing := m.Byte(task + c.layout.compilerDepth); timing != 0 {
			m.Expect(uint16(m.Uint32(state+c.layout.threadIndex)) == uint16(index))
			threads = append(threads, compilingThread{runtimes.Thread{ID: index + 1}, state, task, timing})
		}
	}
	return threads
}

func (c *compiler) sleepsOnEngine(m *peek.Memory, thread uint32) bool {
	futex, found := c.tasks.futexOf(thread)
	m.Expect(found)
	return slices.ContainsFunc(c.engine, func(v peek.Variable) bool { return futex-v.Address < v.Size })
}

// kernelID returns a thread's ID in its own pid namespace. The caller must check that there is such a thread.
func (c *compiler) kernelID(m *peek.Memory, state uint64) uint32 {
	const tidAt = 0x2d0 // in glibc's struct pthread, on x86-64
	return m.Uint32(m.Uint64(state+c.layout.systemID) + tidAt)
}
