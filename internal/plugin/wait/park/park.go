// Package park provides a lock for code that runs inside sync.Mutex, and so cannot use one.
package park

import (
	"sync/atomic"
	_ "unsafe" // for go:linkname
)

// The states of a Lock.
const (
	free int32 = iota
	held
	contended // held, and a goroutine may be parked
)

// polls is how often a goroutine checks a held lock before it parks.
// That takes about as long as a running holder needs to finish.
const polls = 1024

// A Lock guards a short critical section, which must not block, yield or panic. A goroutine that does
// not get the lock quickly parks, so waiters use no CPU time while the OS has descheduled the holder.
//
// The holder cannot be preempted. An instrumented program stops its goroutines at exit, and one
// that stopped inside a critical section would block the final message to "otelstats run".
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
	procPin()
	if l.state.CompareAndSwap(free, held) || l.poll() {
		return
	}
	for l.state.Swap(contended) != free {
		procUnpin()
		<-l.wake
		procPin()
	}
}

// TryLock acquires l if it is free or soon becomes so, and reports whether it did. It never parks or yields.
func (l *Lock) TryLock() bool {
	procPin()
	if l.poll() {
		return true
	}
	procUnpin()
	return false
}

func (l *Lock) poll() bool {
	for range polls {
		if l.state.Load() == free && l.state.CompareAndSwap(free, held) {
			return true
		}
	}
	return false
}

// Unlock releases l, which the calling goroutine must hold. It never parks or yields.
func (l *Lock) Unlock() {
	if l.state.Swap(free) == contended {
		select {
		case l.wake <- struct{}{}:
		default: // An earlier wake-up is still pending.
		}
	}
	procUnpin()
}

// procPin disables preemption until procUnpin. The runtime promises to keep both for outside callers.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()
