package lockwait

import (
	"context"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A Mutex is a [sync.Mutex] whose waits are measured. It has the same fairness, the same
// memory ordering and the same response to misuse. The zero value is an unlocked mutex.
//
// A Mutex must not be copied after first use.
type Mutex struct {
	// Name identifies the lock in metrics and spans; locks with one name share their series.
	// If empty, the lock is named after the first code to wait for it: "package.Type" in a method,
	// "package.Function" elsewhere. Name must not change after first use.
	// Its tags keep it out of the encodings of a struct that embeds the lock.
	Name string `json:"-" xml:"-" yaml:"-" toml:"-"`

	mu sync.Mutex
	watch
}

// Lock locks m, waiting if need be.
func (m *Mutex) Lock() {
	if m.awaited() || !m.mu.TryLock() {
		m.lockSlow(context.Background(), &m.mu, m.Name)
	}
}

// LockTraced is like Lock, and ties the acquisition to the span in ctx: a slow wait becomes
// its child, and those who then wait for this holder link to it. Cancelling ctx has no effect.
// Its Value method may be called under the lock, and so must not take it.
func (m *Mutex) LockTraced(ctx context.Context) {
	if m.awaited() || !m.mu.TryLock() {
		m.lockSlow(ctx, &m.mu, m.Name)
	}
	m.holder = ctx
}

// TryLock locks m if it can without waiting, and reports whether it did.
func (m *Mutex) TryLock() bool {
	if !m.mu.TryLock() {
		return false
	}
	if m.awaited() {
		m.acquired = emit.Now()
	}
	return true
}

// Unlock unlocks m. As with [sync.Mutex], any goroutine may call it,
// and it is a fatal error if m is not locked.
func (m *Mutex) Unlock() {
	if c := m.contention.Load(); c != nil && m.needsRelease(c) {
		m.unlockSlow(c, &m.mu)
		return
	}
	if m.holder != nil {
		m.holder = nil
	}
	m.mu.Unlock()
}
