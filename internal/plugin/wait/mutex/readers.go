package mutex

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// Readers tracks the readers of a lockwait.RWMutex while a writer waits. The zero value is ready.
//
// Readers are not tracked individually: that would double their overhead, and hide races between them from the race
// detector. But a waiting writer blocks new readers. So the last reader to leave has held the lock at least
// since the last one entered, and that time can be attributed to it.
type Readers struct {
	left    atomic.Int64 // read locks released while a writer was parked
	entered atomic.Int64 // when readers last got in past a waiter, or after waiting; or a later time without readers
	// last is the hold of the latest reader to leave, until a writer shows that it was the last.
	last atomic.Pointer[wait.Hold]

	// Each reader loads these, so they lie a cache line away from the inner lock.
	_       [8]byte
	writers atomic.Int32 // that are parked
	convoy  atomic.Int64 // when a reader last found many waiters, or 0 once that has expired
}

// WriterWaits reports whether a writer is parked, so that readers must report their acquisitions and releases.
func (r *Readers) WriterWaits() bool { return r.writers.Load() != 0 }

// MustTry reports whether a reader must lock through [Tracker.AcquireShared].
func (r *Readers) MustTry() bool { return int64(r.writers.Load())|r.convoy.Load() != 0 }

// convoyTime is how long readers avoid parking after a convoy.
const convoyTime = 100 * time.Millisecond

// expireConvoy returns readers to the fast path if the last convoy is over.
func (r *Readers) expireConvoy(now time.Duration) {
	if convoy := time.Duration(r.convoy.Load()); convoy != 0 && now-convoy > convoyTime {
		r.convoy.Store(0)
	}
}

// Entered records that a reader has acquired the lock although a writer waits.
func (r *Readers) Entered() { r.admitted(wait.Running().Now()) }

// The next three methods do nothing for the nil Readers of a Mutex.

func (r *Readers) lastEntry() time.Duration {
	if r == nil {
		return 0
	}
	return time.Duration(r.entered.Load())
}

func (r *Readers) admitted(now time.Duration) {
	if r != nil {
		r.entered.Store(int64(now))
	}
}

func (r *Readers) addWriters(change int32) (readersLeft int64) {
	if r == nil {
		return 0
	}
	r.writers.Add(change)
	return r.left.Load()
}

// Leaving is called before a read lock is released, while a writer waits.
//
// A reader cannot know that it is the last, so each replaces the one before. One that leaves
// within a few microseconds of the one before is skipped, which limits the overhead of many readers.
func (r *Readers) Leaving() {
	const leastGap = 5 * time.Microsecond
	r.left.Add(1)
	start, now := r.lastEntry(), wait.Running().Now()
	last := r.last.Load()
	if isTooSoon := last != nil && now-last.End < leastGap; isTooSoon || !wait.MayBeSampled(start, now) {
		return
	}
	span, _ := goroutine.Current()
	r.last.Store(new(wait.EndingHold(wait.Shared, span, start, now)))
}

// writerAcquired is called by a writer that has just acquired the lock.
func (r *Readers) writerAcquired(e *wait.Engine, key uintptr, now time.Duration) {
	if r.last.Load() == nil {
		return
	}
	if last := r.last.Swap(nil); last != nil {
		hold := *last // Other readers may still be reading it.
		e.AddHold(key, 0, &hold)
		e.AddFreeTime(key, hold.End, now)
		r.admitted(now) // or the next reader's hold would reach back into this wait
	}
}

// AcquireShared read-locks l, whose inner lock is rw, when [Readers.MustTry] is true.
func (t *Tracker) AcquireShared(ctx context.Context, l Lock, rw *sync.RWMutex) {
	const clockOneIn = 64 // uncontended readers, since reading the clock takes several times as long as locking
	if rw.TryRLock() {
		if l.Readers.WriterWaits() {
			l.Readers.Entered()
		} else if rand.Uint32()%clockOneIn == 0 {
			l.Readers.expireConvoy(wait.Running().Now())
		}
		return
	}
	e := measuring()
	if e == nil {
		rw.RLock()
		return
	}
	start, state := e.Now(), t.stateFor(l, wait.Shared)
	switch end, locked := t.tryBeforeParking(e, rw, l.Readers, start); {
	case !locked:
		t.awaitShared(ctx, e, l, start, rw.RLock)
	case end-start >= e.MinSpanDuration():
		t.awaitShared(ctx, e, l, start, func() {})
	default:
		e.Count(t.key(), &state.Subject, wait.Shared, end-start)
	}
}

// FinishShared read-locks l, whose inner lock is rw, after [RLockFast] has failed.
func (t *Tracker) FinishShared(ctx context.Context, l Lock, rw *sync.RWMutex) {
	if e := measuring(); e != nil {
		t.awaitShared(ctx, e, l, e.Now(), func() { finishRLock(rw) })
	} else {
		finishRLock(rw)
	}
}

// awaitShared calls lock, and reports the wait.
func (t *Tracker) awaitShared(ctx context.Context, e *wait.Engine, l Lock, start time.Duration, lock func()) {
	state := t.stateFor(l, wait.Shared)
	span, _ := spanOf(ctx, e)
	record := t.beginWait(e, state, wait.Shared, start, span)
	mute(true)
	lock()
	mute(false)
	end := e.Now()
	l.Readers.admitted(end)
	// RUnlock cannot know which reader it is for, so marking the span cannot be deferred until then.
	if t.endWait(record, &wait.Outcome{End: end}).NeedsMark(span) {
		e.Mark(span, state.Lock.Name, wait.Shared, end-start)
	}
}

// tryBeforeParking briefly tries to read-lock rw. If it succeeds, it returns the time of the acquisition.
//
// A parked reader is given the lock before it runs again, so the next writer must wait for the scheduler,
// and meanwhile all other readers park too. With many goroutines such a convoy feeds itself, and nearly every
// acquisition becomes a wait that must be measured. So on a lock that has recently had many waiters, a reader
// lets others run before it parks. Fairness is unchanged: to the lock, that reader has not arrived yet.
func (t *Tracker) tryBeforeParking(
	e *wait.Engine, rw *sync.RWMutex, r *Readers, start time.Duration,
) (end time.Duration, locked bool) {
	const many, maxYields = 8, 4
	if !r.WriterWaits() {
		end, locked = poll(e, rw.TryRLock, start)
	}
	if t.waiters.Load() >= many {
		r.convoy.Store(int64(start))
	}
	if convoy := time.Duration(r.convoy.Load()); convoy != 0 && start-convoy < convoyTime {
		for yields := 0; !locked && yields < maxYields && r.WriterWaits(); yields++ {
			runtime.Gosched()
			end, locked = e.Now(), rw.TryRLock()
		}
	}
	if locked && r.WriterWaits() {
		r.admitted(end)
	}
	return end, locked
}
