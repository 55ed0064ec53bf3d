package mutex

import (
	"context"
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// LockwaitIsLinked is true if the program links package lockwait, which sets it during initialization.
var LockwaitIsLinked bool

// A Locker is the exclusive side of a *sync.Mutex or *sync.RWMutex.
type Locker interface {
	Lock()
	TryLock() bool
	Unlock()
}

// A Lock describes a lockwait lock to the slow paths.
type Lock struct {
	Inner   Locker
	Name    string   // as set by the program
	Readers *Readers // nil for a Mutex
}

// A Tracker is the state that a lockwait lock adds to the sync lock inside it. The zero value is ready.
//
// It holds what each contended acquisition writes, so that those writes share the lock's own cache line.
type Tracker struct {
	waiters atomic.Int32 // that have a record

	// Only the exclusive holder uses these.
	Marked bool   // An unlock must do more than unlock the inner lock.
	isFree bool   // The lock was last seen to be released, and not acquired.
	polled uint16 // the nanoseconds that the holder waited without parking, to be counted after it unlocks
	// since is when the lock last changed hands while anyone waited. An unobserved hold began
	// after that, and nobody has waited in between, so since can serve as its start.
	since  time.Duration
	holder heldContext

	contention atomic.Pointer[contention] // nil until the first wait
}

// contention is the part of a lock's state that is allocated at its first wait.
type contention struct {
	wait.Subject
	isNamed bool // No waiter can provide a better name.
	tracker *Tracker
	// holder is the exclusive holder, if that had to wait and others still do.
	holder atomic.Pointer[waitedHolder]
}

type waitedHolder struct {
	wait.Party
	goroutine uint64
}

// key differs from the inner lock's address, under which syncHook may keep its own stamps.
func (t *Tracker) key() uintptr { return uintptr(unsafe.Pointer(t)) }

// HasWaiters reports whether any goroutine is parked on the lock.
func (t *Tracker) HasWaiters() bool { return t.waiters.Load() != 0 }

// Busy reports whether the holder must unlock through [Tracker.Release].
func (t *Tracker) Busy() bool {
	return int32(t.polled)|t.waiters.Load() != 0 // one branch in place of two
}

// SetHolder retains ctx as the context of the goroutine that has just acquired the lock.
func (t *Tracker) SetHolder(ctx context.Context) {
	t.Marked = true
	t.holder.set(ctx)
}

// ClearHolder drops the holder's context before an unlock, for a Tracker that is not [Tracker.Busy].
func (t *Tracker) ClearHolder() {
	if t.Marked {
		t.Marked = false
		t.holder.clear()
	}
}

// TryLocked records an acquisition by TryLock. Without its time, a waiter that is slow
// to wake would attribute the time in which the lock was free to the new holder.
func (t *Tracker) TryLocked(readers *Readers) {
	if t.HasWaiters() {
		e := wait.Running()
		t.beginHold(e, readers, e.Now())
	}
}

// beginHold records that the calling goroutine has acquired the lock.
func (t *Tracker) beginHold(e *wait.Engine, readers *Readers, now time.Duration) {
	if readers != nil {
		readers.writerAcquired(e, t.key(), now)
	} else if t.isFree {
		e.AddFreeTime(t.key(), t.since, now)
	}
	t.Marked, t.isFree, t.since = true, false, now
}

// Acquire locks l when it is held, or when others wait for it.
func (t *Tracker) Acquire(ctx context.Context, l Lock) {
	if holder := t.acquire(ctx, l); holder != nil {
		t.SetHolder(holder)
	}
}

// acquire returns the context to retain as the holder's.
func (t *Tracker) acquire(ctx context.Context, l Lock) context.Context {
	e := wait.Running()
	if e == nil {
		l.Inner.Lock()
		return ctx
	}
	start := e.Now()
	if l.Inner.TryLock() {
		t.beginHold(e, l.Readers, start)
		return ctx
	}
	state := t.stateFor(l, wait.Exclusive)
	end, locked := poll(e, l.Inner.TryLock, start)
	if locked && end-start < min(e.MinSpanDuration(), math.MaxUint16) {
		t.beginHold(e, l.Readers, end)
		t.polled = uint16(max(end-start, 1))
		return ctx
	}
	span, isOwn := spanOf(ctx, e)
	if isOwn {
		if !locked {
			l.Inner.Lock()
		}
		t.beginHold(e, l.Readers, e.Now())
		return ctx
	}

	record := t.beginWait(e, state, wait.Exclusive, start, span)
	readersBefore := l.Readers.addWriters(+1)
	if !locked {
		mute(true)
		l.Inner.Lock()
		mute(false)
	}
	readers := l.Readers.addWriters(-1) - readersBefore
	end = e.Now()
	t.beginHold(e, l.Readers, end)
	if t.waiters.Load() > 1 {
		t.contention.Load().holder.Store(&waitedHolder{record.Party(), goroutine.Number()})
	}
	if t.endWait(record, &wait.Outcome{End: end, Readers: readers}).NeedsMark(span) {
		t.polled = toBeMarked
		return &unmarked{ctx, e, span, state.Lock.Name, end - start}
	}
	return ctx
}

// toBeMarked is the value of Tracker.polled for a holder whose context is an [unmarked].
const toBeMarked = math.MaxUint16

// unmarked is the context of a holder whose wait needs [wait.Requests.Mark].
// That calls the SDK, and so is deferred until after the unlock.
type unmarked struct {
	context.Context
	requests wait.Requests
	span     *goroutine.Span
	lock     string
	waited   time.Duration
}

// spanOf returns the span in ctx or, for [NoContext], the calling goroutine's.
// It also reports whether the goroutine is one of otelstats' own.
func spanOf(ctx context.Context, e *wait.Engine) (span *goroutine.Span, isOwn bool) {
	span, isOwn = goroutine.Current()
	if ctx != NoContext {
		span = e.SpanIn(ctx)
	}
	return span, isOwn
}

// beginWait gives the calling goroutine's wait a record.
func (t *Tracker) beginWait(
	e *wait.Engine, state *contention, mode wait.Mode, start time.Duration, span *goroutine.Span,
) *wait.Record {
	record := wait.TakeRecord(t.key())
	t.waiters.Add(1)
	record.Begin(e, &wait.Arrival{
		Key: t.key(), Subject: &state.Subject, Mode: mode, Start: start, Stack: callsite.Capture(), Span: span,
	})
	return record
}

// endWait ends the wait of a goroutine that has just acquired the lock.
func (t *Tracker) endWait(record *wait.Record, o *wait.Outcome) wait.Verdict {
	t.waiters.Add(-1)
	verdict := record.End(o)
	record.Free()
	return verdict
}

// poll tries a lock for about as long as sync would spin. If it succeeds, it returns the time of the acquisition.
//
// Most waits for a busy lock end this soon. A record would take longer than such a wait, and part
// of that time under the lock. A starving waiter still comes first, since it makes TryLock fail.
func poll(e *wait.Engine, try func() bool, start time.Duration) (end time.Duration, locked bool) {
	const maxTime = 2 * time.Microsecond
	const maxTries = 64 // for a clock that is coarse, or fake
	if !e.Parallel() {
		return 0, false
	}
	for range maxTries {
		end = e.Now()
		if try() {
			return end, true
		}
		if end-start > maxTime {
			break
		}
	}
	return 0, false
}

// stateFor returns the lock's contention state, named after the calling goroutine if it has no final name.
func (t *Tracker) stateFor(l Lock, mode wait.Mode) *contention {
	known := t.contention.Load()
	if known != nil && known.isNamed {
		return known
	}
	name := callsite.LockName{Text: l.Name, Final: true}
	if stack := callsite.Capture(); l.Name == "" && hook.Present() {
		name = *stack.LockName(mode == wait.Shared)
	} else if l.Name == "" {
		name.Text = stack.Innermost().Owner()
	}
	if known == nil || name.Final {
		state := &contention{isNamed: name.Final, tracker: t}
		state.Subject = wait.Subject{Lock: wait.Lock{Name: name.Text}, Holders: state}
		t.contention.CompareAndSwap(known, state)
	}
	return t.contention.Load()
}

// Release reports the hold if anyone waits, and unlocks l. Then it counts the holder's own wait.
func (t *Tracker) Release(l Lock) {
	e, state := wait.Running(), t.contention.Load()
	ctx, polled, key := t.holder.get(), time.Duration(t.polled), t.key()
	if t.HasWaiters() {
		now := e.Now()
		if start := max(t.since, l.Readers.lastEntry()); e != nil && wait.MayBeSampled(start, now) {
			span, _ := spanOf(ctx, e)
			hold := wait.EndingHold(wait.Exclusive, span, start, now)
			e.AddHold(key, 0, &hold)
		}
		if state.holder.Load() != nil {
			state.holder.Store(nil)
		}
		l.Readers.admitted(now)
		t.isFree, t.since = true, now
	}
	t.Marked, t.polled = false, 0
	t.holder.clear()
	l.Inner.Unlock()

	// The lock may have been freed or cleared by now, so nothing below may read it.
	if u, ok := ctx.(*unmarked); ok {
		u.requests.Mark(u.span, u.lock, wait.Exclusive, u.waited)
	} else if polled != 0 && e != nil && measuring() != nil {
		e.Count(key, &state.Subject, wait.Exclusive, polled)
	}
}

// measuring returns the engine that measures the calling goroutine's waits, or nil, as for one of otelstats' own.
func measuring() *wait.Engine {
	if _, isOwn := goroutine.Current(); isOwn {
		return nil
	}
	return wait.Running()
}

// Snapshot returns the holder of a stuck lock, if that had to wait or used LockTraced.
func (state *contention) Snapshot(_ uintptr, requests wait.Requests) wait.Snapshot {
	t := state.tracker
	waited, ctx := t.contention.Load().holder.Load(), t.holder.peek()
	if waited == nil && ctx == nil {
		return wait.Snapshot{}
	}
	var h wait.Hold
	if waited != nil {
		h.Stack, h.Span, h.Goroutine = waited.Stack, waited.Span, waited.goroutine
	}
	if ctx != nil {
		h.Span = safeSpanIn(ctx, requests)
	}
	h.IsLeaked = h.Span.Tracked() && h.Span.Request() == nil &&
		(waited == nil || h.Span.IsAbandonedBy(waited.goroutine)) && !hasJob(h.Span)
	// The holder may have unlocked meanwhile, and then ended.
	stillHolds := t.contention.Load().holder.Load() == waited &&
		(ctx == nil || safeSpanIn(t.holder.peek(), requests) == h.Span)
	h.IsLeaked = h.IsLeaked && stillHolds
	return wait.Snapshot{Holds: []wait.Hold{h}}
}

// safeSpanIn runs the program's code on a context whose request may have ended long ago. It returns nil after a panic.
func safeSpanIn(ctx context.Context, requests wait.Requests) *goroutine.Span {
	if ctx == nil {
		return nil
	}
	defer func() { _ = recover() }()
	return requests.SpanIn(ctx)
}
