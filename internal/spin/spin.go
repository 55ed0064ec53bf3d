// Package spin provides a lock for code that runs inside sync.Mutex, and so cannot use one.
package spin

import (
	"runtime"
	"sync/atomic"
)

// A Lock guards a few instructions that never block. The zero value is unlocked.
type Lock struct {
	held atomic.Bool
}

// Lock acquires l. If that takes long, the holder has been preempted, so Lock yields to it.
func (l *Lock) Lock() {
	const loadsBeforeYield = 1 << 11 // about a microsecond
	for !l.poll(loadsBeforeYield) {
		runtime.Gosched()
	}
}

// LockWithoutYielding tries to acquire l for some tens of microseconds, and reports whether it did.
// It is for a goroutine that may be pinned to its processor, where yielding is a fatal error.
func (l *Lock) LockWithoutYielding() bool {
	return l.poll(1 << 17)
}

// Unlock releases l.
func (l *Lock) Unlock() {
	l.held.Store(false)
}

func (l *Lock) poll(loads int) bool {
	for range loads {
		if !l.held.Load() && l.held.CompareAndSwap(false, true) {
			return true
		}
	}
	return false
}
