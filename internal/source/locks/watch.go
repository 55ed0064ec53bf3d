package locks

import (
	"context"
	"math"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A Locker is the exclusive side of a *sync.Mutex or *sync.RWMutex.
type Locker interface {
	Lock()
	TryLock() bool
	Unlock()
}

// A Lock describes a lockwait lock to the slow paths.
type Lock struct {
	Inner   Locker
	Name    string   // as the program gave it
	Readers *Readers // nil for a Mutex
}

// address is the lock's key in the table. It is the one that the hook sees too.
func (l Lock) address() uintptr { return reflect.ValueOf(l.Inner).Pointer() }

// A Watch is what a lockwait lock adds to its sync twin. The zero value is ready.
//
// It holds what each acquisition of a busy lock writes, so that this shares the lock's own cache line.
type Watch struct {
	state atomic.Int32 // oneWaiter for each parked goroutine, plus holderGuard

	// These are written and read only under the exclusive lock.
	Marked   bool          // some other field is set, so an unlock must look further
	parked   bool          // the holder is in the table
	polled   uint16        // the nanoseconds that the holder waited without parking, to be counted after it unlocks
	acquired time.Duration // when the holder got the lock, if it took the slow path

	holder context.Context // nil unless the lock is held with a context; see holder.go
	name   atomic.Pointer[lockName]
}

// The parts of Watch.state.
const (
	holderGuard = 1 << iota
	oneWaiter
)

// Awaited reports whether anyone is parked on the lock.
func (w *Watch) Awaited() bool { return w.state.Load() != 0 }

// Busy reports whether the holder must unlock through [Watch.Release].
func (w *Watch) Busy() bool {
	if raceDetector && w.holder != nil {
		return true
	}
	return int64(w.acquired)|int64(w.state.Load()) != 0 // one branch in place of two
}

// Took notes an acquisition by TryLock. Without its time, a waiter that
// is slow to wake would blame the new holder for the time that the lock was free.
func (w *Watch) Took() {
	if w.Awaited() {
		w.Marked, w.acquired = true, emit.Now()
	}
}

// Acquire locks l when it is held, or when others wait for it.
func (w *Watch) Acquire(ctx context.Context, l Lock) {
	holder := w.acquire(ctx, l)
	w.Marked = true
	if holder != nil {
		w.SetHolder(holder)
	}
}

// acquire returns the context to keep as the holder's.
func (w *Watch) acquire(ctx context.Context, l Lock) context.Context {
	recorder := emit.Running().Waits
	if recorder == nil {
		l.Inner.Lock()
		return ctx
	}
	start := emit.Now()
	if l.Inner.TryLock() {
		w.acquired = start
		return ctx
	}
	name := w.nameFor(l, emit.Exclusive)
	end, locked := poll(l.Inner.TryLock, start)
	if locked && end-start < min(recorder.Shortest(), math.MaxUint16) {
		w.acquired, w.polled = end, uint16(max(end-start, 1))
		return ctx
	}

	r, own := requestOf(ctx)
	var waiter *waiter
	if !own {
		waiter = w.join(l, name, emit.Exclusive, start, r)
	}
	readersBefore := l.Readers.writerArrives()
	if !locked {
		l.Inner.Lock()
	}
	readers := l.Readers.writerLeaves() - readersBefore
	end = emit.Now()
	w.acquired = end
	if own {
		return ctx
	}
	verdict := w.leave(waiter, end, readers)
	w.parked = true
	if span := r.spanToMark(verdict); span != nil {
		return &unreported{ctx, span, name, end - start}
	}
	return ctx
}

// poll tries a lock for about as long as sync would spin, and returns when it got it, if it did.
//
// Most waits for a busy lock end this soon. Announcing one would cost more than it lasts, and
// part of that under the lock. A starving waiter still comes first, since it makes TryLock fail.
func poll(try func() bool, start time.Duration) (end time.Duration, locked bool) {
	const maxTime = 2 * time.Microsecond
	const maxTries = 64 // for a clock that is coarse, or fake
	if !parallel.Load() {
		return 0, false
	}
	for range maxTries {
		end = emit.Now()
		if try() {
			return end, true
		}
		if end-start > maxTime {
			break
		}
	}
	return 0, false
}

// parallel says whether a holder can run while another goroutine polls. The monitor keeps it current.
var parallel atomic.Bool

// nameFor returns the name of l, for the calling goroutine that is about to wait for it.
func (w *Watch) nameFor(l Lock, mode emit.Mode) string {
	if l.Name != "" {
		return l.Name
	}
	known := w.name.Load()
	if known != nil && known.final {
		return known.text
	}
	var stack goroutine.Stack
	stack.Capture()
	var found *lockName
	if hooked {
		found, _ = nameOf(stack.PCs(), mode)
	} else {
		found = trueName(callsite.Caller(slices.Clone(stack.PCs())).Owner())
	}
	if known == nil || found.final {
		w.name.CompareAndSwap(known, found)
	}
	return w.name.Load().text
}

// join adds the calling goroutine to the waiters of l.
func (w *Watch) join(l Lock, name string, mode emit.Mode, start time.Duration, r request) *waiter {
	lock := l.address()
	s := shardOf(lock)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.locks[lock]
	if c == nil {
		c = s.add(lock)
	}
	c.watch, c.name.text = w, name
	waiter := s.newWaiter(mode, start, r)
	c.join(waiter)
	w.state.Add(oneWaiter)
	return waiter
}

// leave ends the wait of a goroutine that has just acquired the lock.
func (w *Watch) leave(waiter *waiter, end time.Duration, readers int64) emit.Verdict {
	c := waiter.of
	s := c.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	w.state.Add(-oneWaiter)
	if waiter.mode == emit.Exclusive {
		c.recordLastReader()
	}
	waiter.readers = readers
	return c.leave(waiter, end)
}

// Release unlocks l, having recorded the hold for those who wait. Then it counts the holder's own wait.
func (w *Watch) Release(l Lock) {
	holder, polled := w.holder, time.Duration(w.polled)
	if w.Awaited() {
		now := emit.Now()
		if w.parked || now-w.acquired >= minHold {
			w.endHold(holder, l, now)
		}
		l.Readers.admitted(now)
	}
	w.Marked, w.parked, w.polled, w.acquired = false, false, 0, 0
	if holder != nil {
		w.setHolderGuarded(noHolder)
	}
	l.Inner.Unlock()

	if polled != 0 {
		w.countPolled(l, polled)
	}
	if u, ok := holder.(*unreported); ok {
		emit.MarkUnreported(u.span, u.lock, emit.Exclusive, u.waited)
	}
}

func (w *Watch) endHold(holder context.Context, l Lock, now time.Duration) {
	r, _ := requestOf(holder)
	lock := l.address()
	s := shardOf(lock)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.locks[lock]; c != nil {
		c.recordLastReader()
		c.released(emit.Exclusive, w.acquired, now, r)
		c.endHold()
	}
}

func (w *Watch) countPolled(l Lock, waited time.Duration) {
	recorder := emit.Running().Waits
	if _, own := goroutine.Current(); own || recorder == nil {
		return
	}
	name := l.Name
	if name == "" {
		name = w.name.Load().text
	}
	countUnparked(l, seriesKey{name, emit.Exclusive}, waited, recorder)
}

// countUnparked counts a wait that was over before it was announced.
func countUnparked(l Lock, key seriesKey, waited time.Duration, recorder *emit.WaitRecorder) {
	s := shardOf(l.address())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog.addWait(finishedWait{seriesKey: key, duration: max(waited, 1)}, recorder)
}
