package locks

import (
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/nametable"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// syncHooks is what the patched sync package calls. Its twin is in internal/gobuild/added, and says when.
// The two must be identical. They can come from different releases, so a change needs a new version of patchedSync.
type syncHooks = interface {
	Park(lock uintptr, shared bool, wait any) any
	Acquired(wait any)
	Overtook(lock uintptr)
	AwaitReaders(lock uintptr, readers int32)
	WriterAcquired(lock uintptr)
	Released(lock uintptr, shared bool)
}

// patchedSync is the method that the patch adds to the type behind [sync.RWMutex.RLocker].
// That type has no name outside package sync, so no type of the program's gains a method.
type patchedSync interface {
	OtelstatsHookV1() (encodedNames string, install func(syncHooks))
}

var patch, hooked = new(sync.RWMutex).RLocker().(patchedSync)

// Hooked reports whether this binary's sync package has the hook.
func Hooked() bool { return hooked }

// installHook switches the hook on for good. With no plugin running, it only sees the waits in progress to their ends.
var installHook = sync.OnceValue(func() (err error) {
	if !hooked {
		return nil
	}
	names, install := patch.OtelstatsHookV1()
	nameTable, err = nametable.Decode(names)
	install(hook{})
	return err
})

type hook struct{}

// Park is called before each time that a goroutine parks. The result stands for its wait, and is passed in again.
func (hook) Park(lock uintptr, shared bool, wait any) any {
	if w, again := wait.(*waiter); again {
		s := shardOf(lock)
		s.mu.Lock()
		defer s.mu.Unlock()
		if w.of.heldSince == 0 {
			w.of.beginHold(emit.Now())
		}
		return w
	}
	mode := emit.Exclusive
	if shared {
		mode = emit.Shared
	}
	r, now, measured := beginSyncWait()
	if !measured {
		return nil
	}
	s := shardOf(lock)
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.joinSync(lock, mode, now, r); w != nil {
		return w
	}
	return nil
}

// beginSyncWait reports whether the calling goroutine's wait is to be measured, and if so its request and start.
func beginSyncWait() (r request, now time.Duration, measured bool) {
	recorder := emit.Running().Waits
	if recorder == nil || recorder.InBubble() {
		return request{}, 0, false
	}
	r, own := requestOf(NoContext)
	return r, emit.Now(), !own
}

// joinSync adds the calling goroutine to a sync lock's waiters. It returns nil for
// the lock inside a lockwait type, which has added the goroutine already.
func (s *shard) joinSync(lock uintptr, mode emit.Mode, now time.Duration, r request) *waiter {
	c := s.locks[lock]
	if c == nil {
		c = s.add(lock)
	} else if c.watch != nil {
		return nil
	}
	w := s.newWaiter(mode, now, r)
	if !c.name.final {
		name, inRWLock := nameOf(w.stack.PCs(), mode)
		if name.final || c.waiting == 0 {
			c.name = *name
		}
		c.isRW = inRWLock || mode == emit.Shared
	}
	c.join(w)
	if c.heldSince == 0 {
		c.beginHold(now)
	}
	return w
}

// Acquired is called when a goroutine that has parked gets its Mutex or its read lock.
func (hook) Acquired(wait any) {
	now := emit.Now()
	w := wait.(*waiter)
	c := w.of
	s := c.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.isRW && w.mode == emit.Exclusive {
		// This was the Mutex that orders an RWMutex's writers. The same wait goes on, for the readers.
		c.writer = w
		c.beginHold(now)
		return
	}
	c.leave(w, now)
}

// Overtook is called when a goroutine gets a Mutex in the slow path without parking, as ahead of a waiter that has
// been woken but is not yet running. Busy locks do that all the time, so it is timed only where holds have been long.
func (hook) Overtook(lock uintptr) {
	s := shardOf(lock)
	if s.timedLocks.Load() == 0 {
		return
	}
	now := emit.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.locks[lock]; c != nil && c.timesNext && emit.SameClock(c.first.start, now) {
		c.beginHold(now)
	}
}

// AwaitReaders is called before a writer parks until the readers have left. New readers are kept out by now.
func (hook) AwaitReaders(lock uintptr, readers int32) {
	r, now, measured := beginSyncWait()
	if !measured {
		return
	}
	s := shardOf(lock)
	s.mu.Lock()
	defer s.mu.Unlock()
	var w *waiter
	if c := s.locks[lock]; c != nil {
		w = c.writer
	}
	if w == nil {
		w = s.joinSync(lock, emit.Exclusive, now, r)
	}
	if w != nil {
		w.readers = int64(readers)
		w.of.writer = w
		w.of.beginHold(now)
	}
}

// WriterAcquired is called when a writer that may have parked gets its RWMutex.
func (hook) WriterAcquired(lock uintptr) {
	s := shardOf(lock)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.locks[lock]; c != nil && c.writer != nil {
		w := c.writer
		c.writer = nil
		c.leave(w, emit.Now())
	}
}

// Released is called by an unlock that finds waiters, before it wakes any. Of readers, only the last calls it.
//
// It must never yield: sync.Pool unlocks a Mutex while its goroutine is pinned to a processor.
func (hook) Released(lock uintptr, shared bool) {
	s := shardOf(lock)
	if s.openHolds.Load() == 0 {
		return
	}
	if !s.mu.LockWithoutYielding() {
		s.missedUnlock.Store(int64(emit.Now()))
		return
	}
	defer s.mu.Unlock()
	c := s.locks[lock]
	if c == nil || c.heldSince == 0 {
		return
	}
	mode := emit.Exclusive
	if shared {
		mode = emit.Shared
	}
	// If an unlock was missed, it may have been this lock's, and the time before it somebody else's.
	start := max(c.heldSince, time.Duration(s.missedUnlock.Load()))
	r, _ := requestOf(NoContext)
	end := emit.Now()
	c.released(mode, start, end, r)
	c.endHold()
	c.timeNextHold(end-start >= minHold)
}
