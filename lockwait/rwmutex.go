package lockwait

import (
	"context"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/mutex"
)

// An RWMutex is a [sync.RWMutex] whose waits are measured. It has the same memory ordering and the same response to
// misuse. Fairness differs in one way: after recent heavy contention, a reader that meets a writer yields up to four
// times before it parks, so that new readers do not sustain a convoy. The zero value is an unlocked mutex.
//
// Readers are not tracked individually: that would double their overhead and hide races between them from the race
// detector. A wait for readers reports their number, and names the last one to unlock as the holder. It links to
// that reader's span in an instrumented build, or with otelstats.WrapTracerProvider.
//
// An RWMutex must not be copied after first use.
type RWMutex struct {
	// Name is as for [Mutex]. Embedding the lock promotes it.
	Name string `json:"-" xml:"-" yaml:"-" toml:"-"`

	rw      sync.RWMutex
	tracker mutex.Tracker
	readers mutex.Readers
}

// Lock locks m for writing, waiting if need be.
func (m *RWMutex) Lock() {
	if m.tracker.HasWaiters() || !m.rw.TryLock() {
		m.lockSlow(mutex.NoContext)
	}
}

// LockTraced is like Lock, and associates the acquisition with the span in ctx, as [Mutex.LockTraced] does.
func (m *RWMutex) LockTraced(ctx context.Context) {
	if m.tracker.HasWaiters() || !m.rw.TryLock() {
		m.lockSlow(ctx)
		return
	}
	m.tracker.SetHolder(ctx)
}

// TryLock locks m for writing if it can without waiting, and reports whether it did.
func (m *RWMutex) TryLock() bool {
	if !m.rw.TryLock() {
		return false
	}
	m.tracker.TryLocked(&m.readers)
	return true
}

// Unlock unlocks m for writing. It is a fatal error if m is not locked for writing.
func (m *RWMutex) Unlock() {
	if m.tracker.Busy() {
		m.unlockSlow()
		return
	}
	m.tracker.ClearHolder()
	m.rw.Unlock()
}

// RLock locks m for reading, waiting if need be. As with [sync.RWMutex], it must not be used recursively.
func (m *RWMutex) RLock() {
	if m.readers.MustTry() {
		m.rlockPastWriter(mutex.NoContext)
	} else if !mutex.RLockFast(&m.rw) {
		m.rlockSlow(mutex.NoContext)
	}
}

// RLockTraced is like RLock, and makes a slow wait a child of the span in ctx. Canceling ctx has no effect.
func (m *RWMutex) RLockTraced(ctx context.Context) {
	if m.readers.MustTry() {
		m.rlockPastWriter(ctx)
	} else if !mutex.RLockFast(&m.rw) {
		m.rlockSlow(ctx)
	}
}

// TryRLock locks m for reading if it can without waiting, and reports whether it did.
func (m *RWMutex) TryRLock() bool {
	if !m.rw.TryRLock() {
		return false
	}
	if m.readers.WriterWaits() {
		m.readers.Entered()
	}
	return true
}

// RUnlock undoes one RLock. It is a fatal error if m is not locked for reading.
func (m *RWMutex) RUnlock() {
	if m.readers.WriterWaits() {
		m.readerLeaving()
	}
	m.rw.RUnlock()
}

// RLocker returns a [sync.Locker] whose Lock and Unlock call m.RLock and m.RUnlock.
func (m *RWMutex) RLocker() sync.Locker { return (*rlocker)(m) }

type rlocker RWMutex

func (r *rlocker) Lock()   { (*RWMutex)(r).RLock() }
func (r *rlocker) Unlock() { (*RWMutex)(r).RUnlock() }

// The slow paths are kept out of line, so that the fast ones need almost no stack frame.

//go:noinline
func (m *RWMutex) lockSlow(ctx context.Context) { m.tracker.Acquire(ctx, m.describe()) }

//go:noinline
func (m *RWMutex) unlockSlow() { m.tracker.Release(m.describe()) }

//go:noinline
func (m *RWMutex) rlockPastWriter(ctx context.Context) {
	m.tracker.AcquireShared(ctx, m.describe(), &m.rw)
}

//go:noinline
func (m *RWMutex) rlockSlow(ctx context.Context) { m.tracker.FinishShared(ctx, m.describe(), &m.rw) }

//go:noinline
func (m *RWMutex) readerLeaving() { m.readers.Leaving() }

func (m *RWMutex) describe() mutex.Lock {
	return mutex.Lock{Inner: &m.rw, Name: m.Name, Readers: &m.readers}
}
