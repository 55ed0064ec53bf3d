package locks

import (
	"context"
	"runtime"
)

// The monitor reads a stuck lock's Watch.holder, and cannot take the lock to do so.
//
// It reads only while someone waits, and while someone waits, each read and write takes the holderGuard bit.
// With nobody waiting, the holder writes without it, because two atomic operations would double the cost of
// LockTraced. A monitor could meet such a write only if the holder stood still, between finding no waiter and
// its next instruction, until a later waiter had become stuck. That write changes nil to a context or back, so
// even half of it is no more than a nil pointer, which the monitor survives.
//
// The race detector cannot know of that distance in time, so under it every write takes the guard.

// noHolder is the holder of a lock that is free, or that was taken without a context.
var noHolder context.Context

// SetHolder keeps ctx as the context of the goroutine that has just acquired the lock.
func (w *Watch) SetHolder(ctx context.Context) {
	w.Marked = true
	if raceDetector || w.Awaited() {
		w.setHolderGuarded(ctx)
		return
	}
	w.holder = ctx
}

// SetFirstHolder is SetHolder after [LockAtOnce], which has shown that nobody waits.
func (w *Watch) SetFirstHolder(ctx context.Context) {
	w.Marked, w.holder = true, ctx
}

// ClearHolder forgets the holder's context before an unlock, for a Watch that is not [Watch.Busy].
func (w *Watch) ClearHolder() {
	if w.Marked {
		w.Marked, w.holder = false, nil
	}
}

func (w *Watch) setHolderGuarded(ctx context.Context) {
	for !w.tryGuard() {
		runtime.Gosched()
	}
	w.holder = ctx
	w.unguard()
}

// peekHolder returns the holder's context, or nil. It does not wait: a lock that is changing hands is not stuck.
func (w *Watch) peekHolder() context.Context {
	if !w.tryGuard() {
		return nil
	}
	defer w.unguard()
	return w.holder
}

func (w *Watch) tryGuard() bool { return w.state.Or(holderGuard)&holderGuard == 0 }
func (w *Watch) unguard()       { w.state.Add(-holderGuard) }
