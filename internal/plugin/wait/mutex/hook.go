package mutex

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// Install enables the instrumentation of sync for good, if this build has it. It must be called before
// the first engine starts. While no engine runs, the instrumentation only ends the waits in progress.
func Install() { install() }

var install = sync.OnceFunc(func() {
	if hook.Present() {
		h := newSyncHook(goroutine.Record)
		hook.InstallSync(h, (*hook.Table)(unsafe.Pointer(h.table)))
	}
})

// syncHook is what the patched sync package calls. It implements [hook.Sync].
//
// It does not see an uncontended acquisition. But such a holder has held the lock through
// all the waits that follow, so the first goroutine to park stamps the start of that hold.
type syncHook struct {
	place   func() *unsafe.Pointer // of the calling goroutine's waiter
	table   *table
	subject wait.Subject // shared by all sync locks
	holders atomic.Pointer[holder]
}

func newSyncHook(place func() *unsafe.Pointer) *syncHook {
	h := &syncHook{place: place, table: new(table)}
	h.subject.Holders = h
	return h
}

// A waiter is a goroutine's state in the slow paths of sync.
type waiter struct {
	wait.Record
	// isWriter is true inside RWMutex.Lock, whose wait continues after the wait for the inner Mutex.
	isWriter bool
	// isMuted is true inside a lockwait lock, which reports the wait itself.
	isMuted bool
	readers int32 // that the writer waits for
	stamp   stamp // that it has set as a reader, or 0
	holds   *holder
}

// self returns the calling goroutine's waiter.
func (h *syncHook) self() *waiter { return waiterAt(h.place()) }

func waiterAt(place *unsafe.Pointer) *waiter {
	if *place == nil {
		w := new(waiter)
		w.Register()
		*place = unsafe.Pointer(w)
	}
	return (*waiter)(*place)
}

// mute disables or enables syncHook's reporting of the calling goroutine's waits.
func mute(isMuted bool) {
	if hook.Present() {
		waiterAt(goroutine.Record()).isMuted = isMuted
	}
}

func modeOf(shared bool) wait.Mode {
	if shared {
		return wait.Shared
	}
	return wait.Exclusive
}

// begin starts a wait unless the goroutine has one. It returns the time, or 0 if the lock's holds are not to be timed.
func (h *syncHook) begin(w *waiter, lock uintptr, mode wait.Mode) (now time.Duration) {
	e := wait.Running()
	if e == nil || w.isMuted {
		return 0
	}
	now = e.Now()
	if !w.IsWaiting() {
		span, isOwn := goroutine.Current()
		if isOwn {
			return 0
		}
		stack := callsite.Capture()
		w.Begin(e, &wait.Arrival{Key: lock, Subject: &h.subject, Mode: mode, Start: now, Stack: stack, Span: span})
	}
	return max(now, 0) // A bubble's clock stands still while a goroutine waits for a mutex.
}

// Park implements [hook.Sync].
func (h *syncHook) Park(lock uintptr, shared bool) {
	w := h.self()
	now, en := h.begin(w, lock, modeOf(shared)), h.table.entryOf(lock)
	if w.isMuted && en.quiet.Load() != en.lock {
		en.quiet.Store(en.lock)
	}
	if now == 0 {
		return
	}
	// A quiet lock's unlocks have not been observed, so any stamp that it has is out of date.
	wasQuiet := en.wake()
	if index, old := en.find(); wasQuiet || old.state() < held {
		next := en.stamp(held, now)
		if en.replace(index, old, next) && shared {
			w.stamp = next
		}
	}
}

// Acquired implements [hook.Sync].
func (h *syncHook) Acquired(lock uintptr, isAwaited bool) {
	w, e := (*waiter)(*h.place()), wait.Running()
	switch {
	case w != nil && w.IsWaiting():
		if !w.isWriter { // A writer still has to wait for the readers.
			h.end(e, w, lock, isAwaited)
		}
	case e != nil && (w == nil || !w.isMuted):
		h.beginHold(e, lock, e.Now(), isAwaited)
	}
}

// end ends the wait of a goroutine that now holds a lock exclusively.
func (h *syncHook) end(e *wait.Engine, w *waiter, lock uintptr, isAwaited bool) {
	now, who := e.Now(), w.Party()
	if w.End(&wait.Outcome{End: now, Readers: int64(w.readers)}) == wait.Admitted {
		now = e.Now() // Waking the engine can deschedule this goroutine, and that time is not part of its hold.
	}
	w.readers = 0
	if s := h.beginHold(e, lock, now, isAwaited); s != 0 {
		h.recordHolder(w, lock, s, who)
	}
}

// beginHold reports for how long a lock has been free. If others wait, it stamps the hold, and returns that stamp.
func (h *syncHook) beginHold(e *wait.Engine, lock uintptr, now time.Duration, isAwaited bool) (next stamp) {
	en := h.table.entryOf(lock)
	index, old := en.find()
	if e != nil && !wait.IsFake(now) {
		if old.state() == free {
			e.AddFreeTime(lock, old.since(now), now)
		}
		if isAwaited {
			next = en.stamp(held, now)
			en.wake()
		}
	}
	if !en.replace(index, old, next) { // The last holder's call of Released may have come between.
		index, old = en.find()
		en.replace(index, old, next)
	}
	return next
}

// ReaderAcquired implements [hook.Sync].
func (h *syncHook) ReaderAcquired(lock uintptr) {
	w := h.self()
	if !w.IsWaiting() {
		return
	}
	if w.stamp != 0 { // If the stamp is still there, it was set too late for the writer's unlock.
		en := h.table.entryOf(lock)
		if index, found := en.find(); found == w.stamp {
			en.replace(index, found, 0)
		}
		w.stamp = 0
	}
	w.End(&wait.Outcome{End: wait.Running().Now()})
}

// WriterArrives implements [hook.Sync].
func (h *syncHook) WriterArrives() { h.self().isWriter = true }

// AwaitReaders implements [hook.Sync].
func (h *syncHook) AwaitReaders(lock uintptr, readers int32) {
	w := h.self()
	if now := h.begin(w, lock, wait.Exclusive); now != 0 {
		w.readers = readers
		en := h.table.entryOf(lock)
		index, old := en.find()
		en.replace(index, old, en.stamp(heldShared, now))
	}
}

// WriterAcquired implements [hook.Sync].
func (h *syncHook) WriterAcquired(lock uintptr, isAwaited bool) {
	w := h.self()
	if w.isWriter = false; w.IsWaiting() {
		h.end(wait.Running(), w, lock, isAwaited)
	}
}

// Released implements [hook.Sync]. It never parks or yields.
func (h *syncHook) Released(lock uintptr, shared, toReaders bool) {
	// The lock is free already, so its stamp is read first, before the next holder can replace that.
	en := h.table.entryOf(lock)
	index, old := en.find()
	e := wait.Running()
	now := e.Now()
	if e == nil || wait.IsFake(now) {
		en.replace(index, old, 0)
		return
	}
	var next stamp
	isBusy := en.isBusy(now)
	if isBusy {
		en.quiet.Store(en.lock)
	} else if !toReaders {
		next = en.stamp(free, now)
	}
	en.replace(index, old, next)
	if old.state() < held {
		return
	}
	start := old.since(now)
	if !isBusy {
		en.countHold(max(now-start, 0), now)
	}
	if wait.MayBeSampled(start, now) {
		span, _ := goroutine.Current()
		hold := wait.EndingHold(modeOf(shared), span, start, now)
		e.AddHold(lock, 0, &hold)
	}
}
