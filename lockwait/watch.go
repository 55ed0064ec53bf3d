package lockwait

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// A locker is the exclusive side of a sync.Mutex or sync.RWMutex.
type locker interface {
	Lock()
	TryLock() bool
	Unlock()
}

// A watch is what Mutex and RWMutex add to their sync twins.
//
// What each acquisition of a busy lock writes is here, on the lock's own cache line, and not in contention.
// Those fields are written only under the exclusive lock, and read under either. Times are by [emit.Now].
type watch struct {
	acquired   time.Duration              // the last acquisition made while someone waited
	unpaid     time.Duration              // the holder's own wait, while it is still to be counted
	holder     context.Context            // nil unless the lock is held with LockTraced
	contention atomic.Pointer[contention] // nil until someone first waits
}

// The units of contention.waiting.
const (
	oneReader int64 = 1
	oneWriter int64 = 1 << 32
)

// contention is the state of a lock that has been waited for. Times are by [emit.Now].
type contention struct {
	waiting atomic.Int64 // writers and readers that wait now
	since   atomic.Int64 // when the first of them arrived

	// Written only under the exclusive lock, and read under either.
	history *history // nil unless a tenure was long enough to matter

	name    string
	series  atomic.Pointer[emit.Series]
	readers atomic.Pointer[readers] // nil until a writer first waits for a reader
}

func (w *watch) awaited() bool {
	c := w.contention.Load()
	return c != nil && c.waiting.Load() != 0
}

// prepare returns the lock's state, and its series in the running plugin.
func (w *watch) prepare(recorder *emit.WaitRecorder, name string) (*contention, *emit.Series) {
	c := w.contention.Load()
	if c == nil {
		if name == "" {
			stack := callers()
			name = callsite.Caller(stack[:]).Owner()
		}
		w.contention.CompareAndSwap(nil, &contention{name: text.Name(name)})
		c = w.contention.Load()
	}
	series := c.series.Load()
	if series == nil || series.Recorder != recorder {
		series = recorder.Series(c.name)
		c.series.Store(series)
	}
	return c, series
}

// lockSlow acquires l when it is held, or when others wait for it.
func (w *watch) lockSlow(ctx context.Context, l locker, name string) {
	recorder := emit.Waits.Load()
	if recorder == nil {
		l.Lock()
		return
	}
	start := emit.Now()
	c, series := w.prepare(recorder, name)
	if l.TryLock() {
		// Without this time, a waiter that is slow to wake would blame us for the idle lock.
		w.acquired = start
		return
	}
	var readers int64
	end, ok := poll(l, start)
	if !ok {
		readersBefore := c.readersLeft()
		slot := c.beginWait(series, oneWriter, start)
		l.Lock()
		end, readers = c.endWait(slot, oneWriter), c.readersLeft()-readersBefore
		c.closeReadPhase()
	}
	w.acquired = end
	if !c.enqueue(ctx, series, emit.Exclusive, start, end, readers) {
		w.unpaid = max(end-start, 1)
	}
}

// poll tries l for about as long as sync would spin, and returns when it got it, if it did.
//
// Most waits for a busy lock end this soon. Announcing one would cost more than it lasts, and
// part of that under the lock. A starving waiter still comes first, since it makes TryLock fail.
func poll(l locker, start time.Duration) (end time.Duration, ok bool) {
	const maxTime, maxTries = 2 * time.Microsecond, 64 // the second for a clock that is coarse, or fake
	for try := 0; parallel && try < maxTries && end-start <= maxTime; try++ {
		if end = emit.Now(); l.TryLock() {
			return end, true
		}
	}
	return 0, false
}

var parallel = runtime.GOMAXPROCS(0) > 1

func (c *contention) beginWait(series *emit.Series, unit int64, start time.Duration) *emit.Slot {
	if c.waiting.Load() == 0 {
		c.since.Store(int64(start))
	}
	c.waiting.Add(unit)
	return series.Begin(start)
}

func (c *contention) endWait(slot *emit.Slot, unit int64) time.Duration {
	c.waiting.Add(-unit)
	slot.End()
	return emit.Now()
}

// enqueue hands the wait to the plugin if it deserves a span, and reports whether it did.
// The caller has just acquired the lock.
func (c *contention) enqueue(ctx context.Context, series *emit.Series, mode emit.Mode, start, end time.Duration, readers int64) bool {
	parent, ok := series.Recorder.Admit(ctx, end-start)
	return ok && series.Enqueue(emit.Wait{
		Name: c.name, Mode: mode, Parent: parent, Stack: callers(),
		// The wall clock is read afresh, since it may have been stepped since the program began.
		Start: time.Now().Add(start - emit.Now()), Duration: end - start,
		Holder: c.history.blame(start, end), Readers: readers,
	})
}

func (w *watch) needsRelease(c *contention) bool {
	return w.unpaid != 0 || c.waiting.Load() != 0 || c.history != nil
}

// unlockSlow releases l, noting the tenure for those who wait, and then counts the holder's own wait.
func (w *watch) unlockSlow(c *contention, l locker) {
	if c.waiting.Load() != 0 {
		start, end := max(w.acquired, time.Duration(c.since.Load())), emit.Now()
		if end-start >= minTenure {
			c.note(tenure{start: start, end: end, span: trace.SpanContextFromContext(w.holder), stack: callers()})
		}
		w.acquired = end // for the readers that this unlock lets in
	} else if c.history != nil {
		c.history = nil
	}
	waited := w.unpaid
	w.unpaid, w.holder = 0, nil
	l.Unlock()
	if waited != 0 {
		c.series.Load().Count(emit.Exclusive, waited)
	}
}

func (c *contention) note(t tenure) {
	if c.history == nil {
		c.history = new(history)
	}
	c.history.add(t)
}

// callers returns the stack from the caller's caller outward.
func callers() (stack emit.Stack) {
	runtime.Callers(3, stack[:])
	return stack
}
