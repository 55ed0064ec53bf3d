//go:build ignore

// This file is added to package internal/sync in an instrumented build.

package sync

import (
	"sync/atomic"
	"unsafe"
)

// Hooks is notified of the slow paths of Mutex and RWMutex. A lock is known by its address,
// which an RWMutex shares with the Mutex inside it. It mirrors hook.Sync.
type Hooks = interface {
	// Park is called before each time that a goroutine parks for a Mutex or a read lock.
	Park(lock uintptr, shared bool)
	// Acquired is called when a goroutine gets a Mutex after parking, or ahead of others who wait.
	Acquired(lock uintptr, isAwaited bool)
	// ReaderAcquired is called when a reader that has parked runs again.
	ReaderAcquired(lock uintptr)
	// WriterArrives is called before a writer takes the slow path of the Mutex that orders the writers.
	WriterArrives()
	// AwaitReaders is called before a writer parks for the readers to leave.
	AwaitReaders(lock uintptr, readers int32)
	// WriterAcquired is called when a writer that did not get its RWMutex at once has it.
	WriterAcquired(lock uintptr, isAwaited bool)
	// Released is called by an unlock that may wake someone, before it does. Of readers, only the last calls it.
	Released(lock uintptr, shared, toReaders bool)
}

// A Table mirrors hook.Table. The engine writes a lock's address into
// the first word of its line while the lock changes hands too fast to time.
type Table = [1 << 10][8]atomic.Uint64

type installed struct {
	Hooks
	table *Table
}

// Installed is nil until an engine first runs, and then never changes.
var Installed atomic.Pointer[installed]

// Install sets Installed.
func Install(hooks Hooks, table *Table) {
	Installed.Store(&installed{hooks, table})
}

// LockIndex is the table of lock names. The linker sets it.
var LockIndex string

// LockAtOnce is the fast path of Lock alone.
func (m *Mutex) LockAtOnce() bool {
	return atomic.CompareAndSwapInt32(&m.state, 0, mutexLocked)
}

// IsAwaited reports, to the holder, whether anyone waits.
func (m *Mutex) IsAwaited() bool { return atomic.LoadInt32(&m.state) != mutexLocked }

func (m *Mutex) address() uintptr { return uintptr(unsafe.Pointer(m)) }

func (m *Mutex) isQuiet() bool {
	hooks, address := Installed.Load(), uint64(m.address())
	return hooks == nil || hooks.table[address*0x9e3779b97f4a7c15>>54][0].Load() == address
}

// isTimed reports whether the hook is to see an acquisition that did not park. On a quiet lock that is left to a
// waiter that has been woken, which will park again if the hold is long.
func (m *Mutex) isTimed() bool {
	state := atomic.LoadInt32(&m.state)
	return state != mutexLocked && (state&mutexWoken == 0 || !m.isQuiet())
}

func (m *Mutex) hookPark() {
	if hooks := Installed.Load(); hooks != nil {
		hooks.Park(m.address(), false)
	}
}

func (m *Mutex) hookAcquired() {
	if hooks := Installed.Load(); hooks != nil {
		hooks.Acquired(m.address(), m.IsAwaited())
	}
}

func (m *Mutex) hookReleased() {
	if hooks := Installed.Load(); hooks != nil {
		hooks.Released(m.address(), false, false)
	}
}
