package lockwait

import (
	"context"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// An RWMutex is a [sync.RWMutex] whose waits are measured. It has the same fairness, the same
// memory ordering and the same response to misuse. The zero value is an unlocked mutex.
//
// Readers are not tracked one by one: that would double their cost and hide races between them from the
// race detector. A wait for readers tells how many there were, and the function of the last one to leave.
//
// An RWMutex must not be copied after first use.
type RWMutex struct {
	// Name is as for [Mutex].
	Name string `json:"-" xml:"-" yaml:"-" toml:"-"`

	rw sync.RWMutex
	watch
}

// Lock locks m for writing, waiting if need be.
func (m *RWMutex) Lock() {
	if m.awaited() || !m.rw.TryLock() {
		m.lockSlow(context.Background(), &m.rw, m.Name)
	}
}

// LockTraced is like Lock, and ties the acquisition to the span in ctx, as [Mutex.LockTraced] does.
func (m *RWMutex) LockTraced(ctx context.Context) {
	if m.awaited() || !m.rw.TryLock() {
		m.lockSlow(ctx, &m.rw, m.Name)
	}
	m.holder = ctx
}

// TryLock locks m for writing if it can without waiting, and reports whether it did.
func (m *RWMutex) TryLock() bool {
	if !m.rw.TryLock() {
		return false
	}
	if m.awaited() {
		m.acquired = emit.Now()
	}
	return true
}

// Unlock unlocks m for writing. It is a fatal error if m is not locked for writing.
func (m *RWMutex) Unlock() {
	if c := m.contention.Load(); c != nil && m.needsRelease(c) {
		m.unlockSlow(c, &m.rw)
		return
	}
	if m.holder != nil {
		m.holder = nil
	}
	m.rw.Unlock()
}

// RLock locks m for reading, waiting if need be. As with [sync.RWMutex], it must not be used recursively.
func (m *RWMutex) RLock() {
	if !m.rw.TryRLock() {
		m.rlockSlow(context.Background())
	} else if m.awaited() {
		m.contention.Load().readerEntered()
	}
}

// RLockTraced is like RLock, and makes a slow wait a child of the span in ctx. Cancelling ctx has no effect.
func (m *RWMutex) RLockTraced(ctx context.Context) {
	if !m.rw.TryRLock() {
		m.rlockSlow(ctx)
	} else if m.awaited() {
		m.contention.Load().readerEntered()
	}
}

// TryRLock locks m for reading if it can without waiting, and reports whether it did.
func (m *RWMutex) TryRLock() bool {
	if !m.rw.TryRLock() {
		return false
	}
	if m.awaited() {
		m.contention.Load().readerEntered()
	}
	return true
}

// RUnlock undoes one RLock. It is a fatal error if m is not locked for reading.
func (m *RWMutex) RUnlock() {
	if c := m.contention.Load(); c != nil && c.waiting.Load() >= oneWriter {
		c.readerLeaving(m.acquired)
	}
	m.rw.RUnlock()
}

// RLocker returns a [sync.Locker] whose Lock and Unlock call m.RLock and m.RUnlock.
func (m *RWMutex) RLocker() sync.Locker { return (*rlocker)(m) }

type rlocker RWMutex

func (r *rlocker) Lock()   { (*RWMutex)(r).RLock() }
func (r *rlocker) Unlock() { (*RWMutex)(r).RUnlock() }

func (m *RWMutex) rlockSlow(ctx context.Context) {
	recorder := emit.Waits.Load()
	if recorder == nil {
		m.rw.RLock()
		return
	}
	start := emit.Now()
	c, series := m.prepare(recorder, m.Name)
	slot := c.beginWait(series, oneReader, start)
	m.rw.RLock()
	end := c.endWait(slot, oneReader)
	// RUnlock cannot tell readers apart, so the record cannot be put off until then.
	if !c.enqueue(ctx, series, emit.Shared, start, end, 0) {
		series.Count(emit.Shared, end-start)
	}
}
