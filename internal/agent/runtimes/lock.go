package runtimes

import (
	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
)

// A Lock is the global lock of a runtime. Its waits are estimated by sampling.
type Lock struct {
	// Name is its lock.name, and Title its name in messages and reports.
	Name, Title string
	// Find returns a reader for the lock of one process. It records any failure in the memory.
	Find func(*Target, *peek.Memory) LockReader
	// IsSampledUnderRun means that "otelstats run" samples it without --waits.
	IsSampledUnderRun bool
}

// A LockReader samples the lock of one process, many times a second.
type LockReader interface {
	// Sample returns the lock's current state. It records a failed read or check in m.
	Sample(m *peek.Memory) Contention
}

// Contention is the state of a lock at one instant.
type Contention struct {
	Waiters int
	// Holder is the code that holds the lock while others wait, if that is known.
	Holder Holder
	// Threads lists the threads that are inside the compiler, waiting or not, if the lock is a compiler's.
	Threads []Thread
}

// A Holder is the code that holds a lock. The zero value means that the holder is unknown.
type Holder struct {
	// Site is the application's innermost frame.
	callsite.Site
	// Innermost is the function that was running, if that is not the function of Site.
	Innermost string
}

// A Thread is a thread that is inside a compiler.
type Thread struct {
	ID int // the runtime's own number for it
	// KernelID is its thread ID in the process's own pid namespace, or 0 if that was not read.
	KernelID uint32
	State    ThreadState
	// Method is the name of the outermost method that it compiles, or "" if that was not read.
	Method string
}

// A ThreadState is what a thread does inside a compiler.
type ThreadState int

// The thread states.
const (
	MakingCode ThreadState = iota // outside the lock
	HoldingLock
	WaitingForLock
	WaitingForCode // that another thread is making
)

// IsWait reports whether the thread waits for another.
func (s ThreadState) IsWait() bool { return s == WaitingForLock || s == WaitingForCode }
