package locks

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// Readers is what a lockwait.RWMutex learns about its readers while a writer waits. The zero value is ready.
//
// Readers are not tracked one by one: that would double their cost, and hide races between them from the race
// detector. But a waiting writer keeps new readers out. So the last reader to leave has held the lock at least
// since the last one entered, and can be blamed for that time.
type Readers struct {
	writers atomic.Int32 // that are parked
	left    atomic.Int64 // read locks released while a writer was parked
	entered atomic.Int64 // when readers last got in past a waiter
	crowded atomic.Int64 // when a reader last found a crowd of waiters
	noted   atomic.Int64 // when a reader was last noted as perhaps the last to leave
}

// WriterWaits reports whether readers must tell of their coming and going.
func (r *Readers) WriterWaits() bool { return r.writers.Load() != 0 }

// Entered notes that a reader has got in although a writer waits.
func (r *Readers) Entered() { r.admitted(emit.Now()) }

// The next three methods do nothing for the nil Readers of a Mutex.

func (r *Readers) admitted(now time.Duration) {
	if r != nil {
		r.entered.Store(int64(now))
	}
}

func (r *Readers) writerArrives() (readersLeft int64) { return r.countWriter(+1) }
func (r *Readers) writerLeaves() (readersLeft int64)  { return r.countWriter(-1) }

func (r *Readers) countWriter(change int32) (readersLeft int64) {
	if r == nil {
		return 0
	}
	r.writers.Add(change)
	return r.left.Load()
}

// Leaving is called before a read lock is released, while a writer waits.
//
// A reader cannot know that it is the last, so each replaces the one before. One that leaves
// within minHold of the one before is passed over, which keeps a crowd of readers cheap.
func (r *Readers) Leaving(l Lock) {
	r.left.Add(1)
	start, now := time.Duration(r.entered.Load()), emit.Now()
	if now-max(start, time.Duration(r.noted.Load())) < minHold {
		return
	}
	r.noted.Store(int64(now))

	request, _ := requestOf(NoContext)
	lock := l.address()
	s := shardOf(lock)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.locks[lock]
	if c == nil {
		return
	}
	start, worthIt := c.awaitedPart(start, now)
	if !worthIt {
		return
	}
	if c.lastReader.end <= start {
		c.recordLastReader() // that one was the last of an earlier group
	}
	c.lastReader.capture(emit.Shared, start, now, request)
}

// recordLastReader moves the latest reader to leave into the history, now that it is known to have been the last.
func (c *contention) recordLastReader() {
	if c.lastReader.end != 0 {
		c.record(&c.lastReader)
		c.lastReader.end = 0
	}
}

// AcquireShared read-locks l, whose inner lock is rw, when a writer is in the way.
func (w *Watch) AcquireShared(ctx context.Context, l Lock, rw *sync.RWMutex) {
	recorder := emit.Running().Waits
	r, own := requestOf(ctx)
	if own || recorder == nil {
		rw.RLock()
		return
	}
	start := emit.Now()
	name := w.nameFor(l, emit.Shared)
	end, locked := w.tryBeforeParking(rw, l.Readers, start)
	if locked && end-start < recorder.Shortest() {
		countUnparked(l, seriesKey{name, emit.Shared}, end-start, recorder)
		return
	}

	waiter := w.join(l, name, emit.Shared, start, r)
	if !locked {
		rw.RLock()
		end = emit.Now()
	}
	// RUnlock cannot tell readers apart, so marking the span cannot be put off until then.
	if span := r.spanToMark(w.leave(waiter, end, 0)); span != nil {
		emit.MarkUnreported(span, name, emit.Shared, end-start)
	}
}

// tryBeforeParking tries for the read lock for a moment, and returns when it got it, if it did.
//
// A parked reader is given the lock before it runs again, so the next writer must wait for the scheduler,
// and meanwhile all other readers park too. With many goroutines such a convoy feeds itself, and nearly every
// acquisition becomes a wait that must be measured. So on a lock that has lately had a crowd, a reader
// lets others run before it parks. Fairness is unchanged: to the lock, that reader has not arrived yet.
func (w *Watch) tryBeforeParking(rw *sync.RWMutex, r *Readers, start time.Duration) (end time.Duration, locked bool) {
	const crowd, lately, maxYields = 8, 100 * time.Millisecond, 4
	if !r.WriterWaits() {
		end, locked = poll(rw.TryRLock, start)
	}
	if w.state.Load() >= crowd*oneWaiter {
		r.crowded.Store(int64(start))
	}
	if crowded := time.Duration(r.crowded.Load()); crowded != 0 && start-crowded < lately {
		for yields := 0; !locked && yields < maxYields && r.WriterWaits(); yields++ {
			runtime.Gosched()
			end, locked = emit.Now(), rw.TryRLock()
		}
	}
	if locked && r.WriterWaits() {
		r.admitted(end)
	}
	return end, locked
}
