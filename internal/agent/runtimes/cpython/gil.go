package cpython

import (
	"encoding/binary"
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
)

// The fields of struct _gil_runtime_state.
const (
	gilHolderAt      = 8
	gilLockedAt      = 16
	gilSwitchesAt    = 24
	gilMutexAt       = 80
	gilSwitchMutexAt = 168
	gilSize          = gilSwitchMutexAt + 40
)

// collector is the holder while the garbage collector runs, whichever function's allocation triggered it.
var collector = runtimes.Holder{Site: callsite.Site{Function: "(garbage collector)"}}

var glibc = regexp.MustCompile(`^libc(\.so\.6|-2\.\d+\.so)$`)

// A gil reads the GIL of the main interpreter.
type gil struct {
	*interpreter
	at     uint64
	stacks stackReader
}

func findGIL(t *runtimes.Target, m *peek.Memory) runtimes.LockReader {
	in := findInterpreter(t, m, 12, runtimes.Unsupported("only CPython 3.12 to 3.15 are known"))
	if m.Err() == nil {
		m.Fail(checkGlibc(t.Dir))
	}
	g := &gil{interpreter: in, at: m.Uint64(in.address + in.gilPointer), stacks: stackReader{interpreter: in}}
	if g.at == 0 {
		m.Fail(runtimes.ErrNotRunning)
	}
	m.Expect(g.at == in.address+in.gil && in.gilHolder-in.gil == gilHolderAt && in.gilLocked-in.gil == gilLockedAt)
	g.Sample(m)
	return g
}

// checkGlibc returns an error unless a process with a running interpreter uses glibc.
// It reads the mappings itself, since the target's may be from before the dynamic linker had loaded libc.
func checkGlibc(dir string) error {
	list, err := mappings.Of(dir)
	if err == nil && !runtimes.HasFile(list, glibc) {
		return runtimes.Unsupported("its waiters can be counted only with glibc")
	}
	return err
}

// Sample implements [runtimes.LockReader]. It makes a single read unless a thread waits.
func (g *gil) Sample(m *peek.Memory) (c runtimes.Contention) {
	order, state := binary.NativeEndian, m.Read(make([]byte, gilSize), g.at)
	locked := order.Uint32(state[gilLockedAt:])
	c.Waiters = waitersWith(m, state[gilMutexAt:])
	if !m.Expect(locked <= 1) || locked == 0 {
		return c
	}
	// A thread that was forced to drop the GIL sleeps until another has taken it, and only then queues again.
	// On a busy machine it gets no CPU to queue with, but it is waiting all the same.
	if c.Waiters += waitersWith(m, state[gilSwitchMutexAt:]); c.Waiters == 0 {
		return c
	}
	racy := m.Attempt()
	holder := collector
	if racy.Uint32(g.address+g.collector+g.collecting) == 0 {
		holder = g.stacks.holder(racy, order.Uint64(state[gilHolderAt:]))
	}
	hasChangedHands := racy.Uint64(g.at+gilSwitchesAt) != order.Uint64(state[gilSwitchesAt:])
	if racy.Err() == nil && !hasChangedHands {
		c.Holder = holder
	}
	return c
}

// waitersWith returns the number of threads that are in pthread_cond_wait with a mutex. glibc counts them and the
// owner in the mutex's __nusers, whose offset is the same in every release, unlike the condition variable's own count.
func waitersWith(m *peek.Memory, mutex []byte) int {
	const lockAt, recursionAt, ownerAt, usersAt, maxThreads = 0, 4, 8, 12, 1 << 16
	word := func(at int) uint32 { return binary.NativeEndian.Uint32(mutex[at:]) }
	if !m.Expect(word(lockAt) <= 2 && word(recursionAt) == 0 && word(usersAt) <= maxThreads) {
		return 0
	}
	users := int(word(usersAt))
	if word(ownerAt) != 0 && users > 0 {
		users--
	}
	return users
}
