// Package park provides a lock for code that runs inside sync.Mutex, and so cannot use one.
package park

import "sync/atomic"

// The states of a Lock.
const (
	free int32 = iota
	held
	contended // held, and a goroutine may be parked
)

// polls is how often a goroutine checks a held lock before it parks.
// That takes about as long as a running holder needs to finish.
const polls = 1024

// A Lock guards a few instructions that never block. A goroutine that does not
// get the lock quickly parks, so waiters use no CPU time while the holder is descheduled.
//
// Locks must be created during package initialization. That keeps their
// channels out of testing/synctest bubbles, so that any goroutine may use them.
type Lock struct {
	state atomic.Int32
	wake  chan struct{}
}

// Init prepares l for use.
func (l *Lock) Init() { l.wake = make(chan struct{}, 1) }

// Lock acquires l.
func (l *Lock) Lock() {
	if !l.state.CompareAndSwap(free, held) {
		l.lockSlow()
	}
}

func (l *Lock) lockSlow() {
	if l.TryLock() {
		return
	}
	for l.state.Swap(contended) != free {
		<-l.wake
	}
}

// TryLock acquires l if it is free or soon becomes so, and reports whether it did. It never parks or yields.
func (l *Lock) TryLock() bool {
	for range polls {
		if l.state.Load() == free && l.state.CompareAndSwap(free, held) {
			return true
		}
	}
	return false
}

// Unlock releases l. It never parks or yields.
func (l *Lock) Unlock() {
	if l.state.Swap(free) == contended {
		l.wakeOne()
	}
}

func (l *Lock) wakeOne() {
	select {
	case l.wake <- struct{}{}:
	default: // An earlier wake-up is still pending.
	}
}
