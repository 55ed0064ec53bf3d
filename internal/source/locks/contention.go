package locks

import (
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// minHold is the shortest hold that is recorded. Recording one takes a few hundredths of this.
const minHold = 5 * time.Microsecond

// A contention is the state of one lock while someone waits for it. Its shard's lock guards it.
type contention struct {
	shard *shard
	lock  uintptr
	name  lockName

	first, last *waiter // in order of arrival
	waiting     int

	history history
	holder  *waiter // the exclusive holder, if it had to wait

	// For a lockwait lock.
	watch      *Watch
	lastReader hold // the latest reader to leave, until it is known to be the last; its end is zero if there is none

	// For a sync lock.
	isRW      bool
	heldSince time.Duration // when the present hold was first seen, or zero
	timesNext bool          // the lock is free after a long hold, and the next hold is timed even if it does not wait
	writer    *waiter       // the one that has got past the other writers, but not yet past the readers

	// For the monitor.
	reported time.Duration // when it was last in a stuck trace, or zero
	cursor   *waiter       // how far a walk along the waiters has come
}

// A waiter is one wait in progress.
type waiter struct {
	waiterState
	stack goroutine.Stack
}

type waiterState struct {
	of         *contention
	prev, next *waiter

	mode     emit.Mode
	start    time.Duration
	end      time.Duration // zero while it waits
	request  request
	readers  int64 // that it had to wait for
	baseline baseline
}

// newWaiter describes the calling goroutine, which is about to park.
func (s *shard) newWaiter(mode emit.Mode, start time.Duration, r request) *waiter {
	w := s.spareWaiters.take()
	w.mode, w.start, w.request = mode, start, r
	w.stack.Capture()
	return w
}

// join adds w to the lock's waiters.
func (c *contention) join(w *waiter) {
	w.of, w.prev = c, c.last
	if c.last != nil {
		c.last.next = w
	} else {
		c.first = w
	}
	c.last = w
	c.waiting++
	w.request.tracked.BeginWait(w.start)
}

func (c *contention) unlink(w *waiter) {
	if w.prev != nil {
		w.prev.next = w.next
	} else {
		c.first = w.next
	}
	if w.next != nil {
		w.next.prev = w.prev
	} else {
		c.last = w.prev
	}
	if c.cursor == w {
		c.cursor = w.next
	}
	w.prev, w.next = nil, nil
	c.waiting--
}

// leave ends the wait of w, which has just acquired the lock. Neither w nor c may be used afterwards.
func (c *contention) leave(w *waiter, end time.Duration) (verdict emit.Verdict) {
	w.end = end
	w.request.tracked.EndWait(end)
	if recorder := emit.Running().Waits; recorder != nil {
		verdict = c.finish(w, recorder)
	}
	c.unlink(w)

	s := c.shard
	switch {
	case c.waiting == 0:
		s.recycle(w)
		s.remove(c)
	case w.mode == emit.Exclusive:
		c.endHold()
		c.holder = w
		c.beginHold(end)
	default:
		s.recycle(w)
	}
	return verdict
}

// finish puts the wait into the backlog, with all that its span needs if it gets one.
func (c *contention) finish(w *waiter, recorder *emit.WaitRecorder) (verdict emit.Verdict) {
	finished := finishedWait{seriesKey: seriesKey{c.name.text, w.mode}, duration: max(w.end-w.start, 1)}
	if finished.duration >= recorder.Shortest() {
		verdict = recorder.Admit(w.request.spanContext(), finished.duration)
		if verdict == emit.Admitted {
			finished.span = c.describe(w)
		}
		if w.request.tracked != nil {
			w.request.tracked.AddSlowWait(&goroutine.SlowWait{
				Lock:  c.name.text,
				Start: w.start,
				End:   w.end,
				Cause: c.history.blame(w).cause(),
			})
		}
	}
	c.shard.backlog.addWait(finished, recorder)
	return verdict
}

func (c *contention) describe(w *waiter) *emit.Wait {
	return &emit.Wait{
		Name:     c.name.text,
		Mode:     w.mode,
		Start:    emit.WallTime(w.start),
		Duration: w.end - w.start,
		Parent:   w.request.parent(),
		Stack:    slices.Clone(w.stack.PCs()),
		Holder:   c.history.blame(w).describe(),
		Readers:  w.readers,
	}
}

// beginHold notes that a sync lock is known to be held at this time. Whoever unlocks it next has held it
// since. That is how holds are timed, as the hook does not see an acquisition of a lock that nobody awaits.
func (c *contention) beginHold(now time.Duration) {
	if c.watch != nil {
		return
	}
	if c.heldSince == 0 {
		c.shard.openHolds.Add(1)
	}
	c.heldSince = now
	c.timeNextHold(false)
}

func (c *contention) timeNextHold(on bool) {
	switch {
	case on && !c.timesNext:
		c.shard.timedLocks.Add(1)
	case !on && c.timesNext:
		c.shard.timedLocks.Add(-1)
	}
	c.timesNext = on
}

// endHold forgets what was known of the present hold.
func (c *contention) endHold() {
	c.timeNextHold(false)
	if c.heldSince != 0 {
		c.heldSince = 0
		c.shard.openHolds.Add(-1)
	}
	if c.holder != nil {
		c.shard.recycle(c.holder)
		c.holder = nil
	}
}

// awaitedPart returns the start of the part of a hold during which someone waited,
// and whether that part is long enough to be recorded.
func (c *contention) awaitedPart(start, end time.Duration) (time.Duration, bool) {
	start = max(start, c.first.start)
	return start, end-start >= minHold && emit.SameClock(c.first.start, end)
}

// released records a hold that the calling goroutine has just ended.
func (c *contention) released(mode emit.Mode, start, end time.Duration, r request) {
	if start, worthIt := c.awaitedPart(start, end); worthIt {
		var h hold
		h.capture(mode, start, end, r)
		c.record(&h)
	}
}

// record adds a hold to the history, and charges its caller with the time that others waited meanwhile.
func (c *contention) record(h *hold) {
	c.recordFor(callerOf(h.stack.PCs()), h)
}

func (c *contention) recordFor(caller caller, h *hold) {
	account := c.history.accountOf(caller, h.mode)
	waited := time.Duration(c.waiting) * h.length()

	// Those who have arrived since the last recorded hold learn where the history stood.
	var totals []total
	if !c.last.baseline.taken {
		totals = c.history.totals()
	}
	for w := c.last; w != nil && !w.baseline.taken; w = w.prev {
		missed := h.length() - h.overlap(w.start)
		w.baseline = baseline{taken: true, totals: totals, firstAccount: account.serial, missed: missed}
		waited -= missed
	}
	c.history.add(account, h, c.first.start)
	c.shard.backlog.charge(c.name.text, caller.function, waited)
}

// oldestWait returns the age of the oldest wait. A wait inside a synctest bubble has none for those outside.
func (c *contention) oldestWait(now time.Duration) time.Duration {
	if !emit.SameClock(c.first.start, now) {
		return 0
	}
	return max(now-c.first.start, 0)
}
