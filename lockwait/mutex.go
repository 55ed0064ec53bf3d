package lockwait

import (
	"context"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/mutex"
)

func init() { mutex.LockwaitIsLinked = true }

// A Mutex is a [sync.Mutex] whose waits are measured. It has the same fairness, the same
// memory ordering and the same response to misuse. The zero value is an unlocked mutex.
//
// A Mutex must not be copied after first use.
type Mutex struct {
	// Name identifies the lock in metrics and spans; locks with one name share their series.
	// It must not change after first use.
	//
	// If it is empty, an instrumented build names the lock "package.Type.field" or
	// "package.variable". Any other build names it after the first code to wait for it:
	// "package.Type" in a method, and "package.Function" elsewhere.
	//
	// Embedding the lock promotes Name, which can then hide or clash with another field or method of
	// that name. Use a named field if so. The tags keep it out of the embedding struct's encodings.
	Name string `json:"-" xml:"-" yaml:"-" toml:"-"`

	mu      sync.Mutex
	tracker mutex.Tracker
}

// Lock locks m, waiting if need be. If the goroutine's span is known, through
// otelstats.WrapTracerProvider, a slow wait appears under that span, as with [Mutex.LockTraced].
func (m *Mutex) Lock() {
	if !mutex.LockFast(&m.mu) {
		m.lockSlow(mutex.NoContext)
	}
}

// LockTraced is like Lock, and associates the acquisition with the span in ctx: a slow wait becomes
// its child, and later waits for this holder link to it. Canceling ctx has no effect.
//
// The lock keeps ctx until it is unlocked. The context's Value method may
// be called under the lock or from another goroutine, and must not take the lock.
func (m *Mutex) LockTraced(ctx context.Context) {
	if mutex.LockFast(&m.mu) {
		m.tracker.SetHolder(ctx)
	} else {
		m.lockSlow(ctx)
	}
}

// TryLock locks m if it can without waiting, and reports whether it did.
func (m *Mutex) TryLock() bool {
	if !m.mu.TryLock() {
		return false
	}
	m.tracker.TryLocked(nil)
	return true
}

// Unlock unlocks m. As with [sync.Mutex], any goroutine may call it,
// and it is a fatal error if m is not locked.
func (m *Mutex) Unlock() {
	if m.tracker.Marked || !mutex.UnlockFast(&m.mu) {
		m.unlockSlow()
	}
}

func (m *Mutex) lockSlow(ctx context.Context) {
	if m.tracker.HasWaiters() || !m.mu.TryLock() {
		m.tracker.Acquire(ctx, m.describe())
	} else if ctx != mutex.NoContext {
		m.tracker.SetHolder(ctx)
	}
}

func (m *Mutex) unlockSlow() {
	if m.tracker.Busy() {
		m.release()
		return
	}
	m.tracker.ClearHolder()
	m.mu.Unlock()
}

// release is kept out of line, so that the unlock after LockTraced needs almost no stack frame.
//
//go:noinline
func (m *Mutex) release() { m.tracker.Release(m.describe()) }

func (m *Mutex) describe() mutex.Lock {
	return mutex.Lock{Inner: &m.mu, Name: m.Name}
}
