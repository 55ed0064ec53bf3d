//go:build ignore

// This file is added to package runtime in an instrumented build, by the optional patch of the scheduler.
//
// Each goroutine that works for a sampled span has a clock, with a total for each state. A span is the difference of
// two readings. The clock remembers its state, so a change that it misses can misfile time, but never loses any.
//
// A clock belongs to whoever changes its goroutine's status, like the runtime's own tracking fields. The goroutines of
// a request share only an account. Everything here runs on the system stack unless noted, and so is never
// preempted. What otelstatsStatus and the system call hooks reach must not write a pointer, since they may have no P.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

// The states mirror goroutine.State. Two more totals follow them.
const (
	otelstatsRunning = iota
	otelstatsDescheduled
	otelstatsRunnable
	otelstatsPaused
	otelstatsGC
	otelstatsLock // the first state that is a block
	otelstatsChannel
	otelstatsSync
	otelstatsIO
	otelstatsSyscall
	otelstatsSleep
	otelstatsOther

	otelstatsStates
	otelstatsCPU   = otelstatsStates
	otelstatsBytes = otelstatsStates + 1
)

// These are in nanoseconds.
const (
	otelstatsResolution = 50e3  // A shorter block has no call site, and the history is no finer.
	otelstatsLongRun    = 500e3 // A run this long is compared with the thread's CPU clock.
	otelstatsStale      = 200e3 // That takes a system call, so the first reading may be this old.
	otelstatsTimerSlack = 2e6   // The timers of an idle process fire up to this late.
)

// otelstatsPingPong is the number of consecutive short blocks after which waking a goroutine reads no clock.
const otelstatsPingPong = 16

// An otelstatsAccount is the clock's part of a span. It mirrors hook.Account.
type otelstatsAccount = struct {
	Totals               [otelstatsStates + 2]int64
	OthersCPU, OthersMem int64 // atomic
	Start, OuterStart    int64
	Clock                uint64
	Request              unsafe.Pointer
	Open                 int32  // atomic
	Ended                uint32 // atomic
}

type otelstatsClock struct {
	id uint64 // new for each use
	// request is the account of the span that leads the goroutine's work, and outer is one that it has displaced.
	// The goroutine keeps its clock until neither has an open span.
	request, outer *otelstatsAccount

	state      uint8
	isOnThread bool // It runs, or assists the collector.
	isLent     bool // It works for some other request.
	awaitsPool bool // Its next block is a wait for a pool.

	shortBlocks   uint8 // consecutive short blocks that a goroutine of its request has ended
	hasFastWakeup bool  // wakeFast has ended its last block.

	since  int64   // when the state began
	pauses int64   // the clock of pauses at that time, if it is runnable
	cache  *mcache // what it allocates from, if it is on a thread
	heap   int64   // the bytes that cache had given out at that time

	totals                 [otelstatsStates + 2]int64
	flushedCPU, flushedMem int64 // the totals at the last flush
	spanStart              int64 // of the goroutine's innermost span

	block   otelstatsBlock
	history otelstatsHistory
	sites   otelstatsSites

	nextSpare *otelstatsClock
}

// An otelstatsGoroutine is part of each G, whether or not that has a clock.
type otelstatsGoroutine struct {
	// See clock_conn.go.
	queued        otelstatsQueueTime
	hasYielded    bool // since its last write
	batchesWrites bool // It has written after a yield before.

	// See handoff.go.
	handoffs uint16  // counts its go statements, sends and signals
	jobs     uintptr // the channel from which it has last taken another request's job
}

// An otelstatsThread is part of each M.
type otelstatsThread struct {
	cpu, cpuAt int64 // the last reading of the thread's CPU clock, and its time
	parkedAt   int64 // when a timed goroutine parked, if the thread has neither run another nor slept since
	timerDelay int64 // how late the timer is that the thread is firing
}

// otelstatsSpares is part of each P.
type otelstatsSpares struct {
	first *otelstatsClock
	count int
}

// otelstatsPauses is twice the time for which the world has been stopped.
// During a stop, twice its start is subtracted and 1 is added.
var otelstatsPauses atomic.Int64

func otelstatsPauseClock(now int64) int64 {
	pauses := otelstatsPauses.Load()
	return pauses>>1 + pauses&1*now
}

// otelstatsAllocated returns all that a cache has given out. The heap profiler already counts down each byte.
func otelstatsAllocated(cache *mcache) int64 { return cache.otelstatsBase - cache.nextSample }

// The hooks follow.

// otelstatsExecute is called when gp is about to run. isNext is true if it was next in line on this P.
func otelstatsExecute(gp *g, isNext bool) {
	now := getg().m.otelstats.parkedAt
	if !isNext || now == 0 { // Otherwise the thread comes straight from another goroutine, which has read the time.
		now = nanotime()
	}
	if queued := &gp.otelstats.queued; queued.isOpen() {
		queued.to = max(now, queued.from)
	}
	c := gp.otelstatsClock
	if c == nil {
		return
	}
	if !c.isNeeded() {
		otelstatsRelease(gp)
		return
	}
	if c.block.time != 0 {
		c.explainBlock(gp)
	}
	if c.hasFastWakeup {
		c.hasFastWakeup = false
		if isNext { // Its waker has had this P until now.
			c.state = otelstatsRunning
		}
		if now-c.since >= otelstatsResolution {
			c.shortBlocks = 0
		}
	}
	c.stop(now)
	c.run(otelstatsRunning)
}

// otelstatsRetire is called when gp ends.
func otelstatsRetire(gp *g) {
	gp.otelstats = otelstatsGoroutine{}
	if c := gp.otelstatsClock; c != nil {
		c.stop(nanotime())
		otelstatsRelease(gp)
	}
}

// The rules call the remaining hooks only for a goroutine that has a clock.

// otelstatsStatus follows casgstatus, on any stack. System calls and the start of a run have hooks of their own.
//
//go:nosplit
func otelstatsStatus(gp *g, from, to uint32) {
	if from != _Gwaiting && from != _Grunning || to != _Gwaiting && to != _Grunning && to != _Grunnable {
		return
	}
	if self := getg(); self == self.m.g0 {
		gp.otelstatsClock.follow(to, gp)
	} else {
		systemstack(func() { gp.otelstatsClock.follow(to, gp) })
	}
}

func (c *otelstatsClock) follow(status uint32, gp *g) {
	if status == _Grunnable && c.shortBlocks >= otelstatsPingPong && c.wakeFast(gp) {
		return
	}
	now := nanotime()
	switch status {
	case _Grunning: // It has waited without leaving its thread, as for the collector.
		c.stop(now)
		c.run(otelstatsRunning)
	case _Grunnable:
		c.unblock(gp, now)
		c.enqueue()
		gp.otelstats.queued.from = now
	case _Gwaiting:
		c.stop(now)
		if gp.waitreason == waitReasonGCAssistMarking {
			c.run(otelstatsGC)
			return
		}
		c.state = otelstatsWaitState(gp.waitreason)
		if c.awaitsPool && (c.state == otelstatsChannel || c.state == otelstatsSync) {
			c.state, c.awaitsPool = otelstatsLock, false
		}
		if !gp.waitreason.isWaitingForSuspendG() {
			getg().m.otelstats.parkedAt = now
		}
	}
}

func otelstatsWaitState(reason waitReason) uint8 {
	switch reason {
	case waitReasonSelect, waitReasonChanReceive, waitReasonChanSend:
		return otelstatsChannel
	case waitReasonIOWait:
		return otelstatsIO
	case waitReasonSyncMutexLock, waitReasonSyncRWMutexRLock, waitReasonSyncRWMutexLock:
		return otelstatsLock
	case waitReasonSyncCondWait, waitReasonSyncWaitGroupWait:
		return otelstatsSync
	case waitReasonSleep:
		return otelstatsSleep
	case waitReasonGCAssistWait, waitReasonWaitForGCCycle, waitReasonGCMarkTermination, waitReasonGarbageCollection,
		waitReasonGarbageCollectionScan, waitReasonGCWeakToStrongWait, waitReasonFlushProcCaches:
		return otelstatsGC
	case waitReasonStoppingTheWorld:
		return otelstatsPaused
	}
	return otelstatsOther
}

func otelstatsEnterSyscall() {
	c := getg().m.curg.otelstatsClock
	c.stop(nanotime())
	c.state = otelstatsSyscall
}

// otelstatsExitSyscall is called if the goroutine has a P. Otherwise it becomes runnable, through casgstatus.
func otelstatsExitSyscall() {
	gp := getg().m.curg
	c := gp.otelstatsClock
	if c.unblock(gp, nanotime()); c.block.time != 0 {
		c.explainBlock(gp)
	}
	c.run(otelstatsRunning)
}

// otelstatsSuspend is called when gp stops so that its stack can be scanned.
func otelstatsSuspend(gp *g) {
	gp.otelstatsClock.stop(nanotime())
	gp.otelstatsClock.state = otelstatsGC
}

// otelstatsInherit times a goroutine for the request that starts it. Its past is its creator's,
// so that a wait for it is also explained for the time before it was started.
func otelstatsInherit(child, creator *g) {
	from := creator.otelstatsClock
	request := from.openRequest()
	if request == nil {
		return
	}
	from.update()
	c := otelstatsAcquire(child, from.since)
	from.heap = otelstatsAllocated(from.cache) // A new clock is not the program's allocation.

	c.request, c.totals, c.history = request, from.totals, from.history
	c.flushedCPU, c.flushedMem = c.totals[otelstatsCPU], c.totals[otelstatsBytes]
	c.enqueue()
	if site := from.sites.longestSince(0); site != nil {
		c.sites[0] = *site
	}
}

// The clock itself follows.

// stop adds the present state's time to the totals. The caller sets the next state.
func (c *otelstatsClock) stop(now int64) {
	c.count(now)
	c.history.note(c)
}

func (c *otelstatsClock) count(now int64) {
	spent := max(now-c.since, 0)
	c.since += spent
	switch {
	case c.isOnThread:
		spent = c.endRun(spent)
	case c.state == otelstatsRunnable:
		paused := min(max(otelstatsPauseClock(c.since)-c.pauses, 0), spent)
		c.totals[otelstatsPaused] += paused
		spent -= paused
	}
	c.totals[c.state] += spent
}

// enqueue begins the runnable state.
func (c *otelstatsClock) enqueue() {
	c.state, c.pauses = otelstatsRunnable, otelstatsPauseClock(c.since)
}

// run begins a state in which the goroutine uses this thread.
func (c *otelstatsClock) run(state uint8) {
	mp := getg().m
	if c.since-mp.otelstats.cpuAt > otelstatsStale {
		mp.otelstats.readCPU(c.since)
	}
	c.state, c.isOnThread, c.cache = state, true, getMCache(mp)
	c.heap = otelstatsAllocated(c.cache)
}

// endRun returns the part of a run in which the thread had a CPU.
func (c *otelstatsClock) endRun(spent int64) int64 {
	mp := getg().m
	if before := mp.otelstats.cpu; spent >= otelstatsLongRun && mp.otelstats.readCPU(c.since) {
		lost := min(max(spent-(mp.otelstats.cpu-before), 0), spent)
		c.totals[otelstatsDescheduled] += lost
		spent -= lost
	}
	c.isOnThread = false
	c.totals[otelstatsCPU] += spent
	if pp := mp.p.ptr(); pp != nil && pp.mcache == c.cache {
		c.totals[otelstatsBytes] += otelstatsAllocated(c.cache) - c.heap
	}
	if c.totals[otelstatsCPU]-c.flushedCPU >= otelstatsResolution || c.totals[otelstatsBytes] != c.flushedMem {
		c.flush()
	}
	return spent
}

// update brings the totals of a running goroutine up to date.
func (c *otelstatsClock) update() {
	c.stop(nanotime())
	c.run(otelstatsRunning)
}

// flush adds the goroutine's CPU time and bytes to the request that has started it.
func (c *otelstatsClock) flush() {
	cpu, mem := c.totals[otelstatsCPU], c.totals[otelstatsBytes]
	if r := c.openRequest(); r != nil && r.Clock != c.id {
		atomic.Xaddint64(&r.OthersCPU, cpu-c.flushedCPU)
		atomic.Xaddint64(&r.OthersMem, mem-c.flushedMem)
	}
	c.flushedCPU, c.flushedMem = cpu, mem
}

func otelstatsIsOpen(request *otelstatsAccount) bool {
	return request != nil && atomic.Loadint32(&request.Open) > 0
}

func (c *otelstatsClock) isNeeded() bool {
	return otelstatsIsOpen(c.request) || otelstatsIsOpen(c.outer)
}

// openRequest returns the request that the goroutine works for, or nil.
func (c *otelstatsClock) openRequest() *otelstatsAccount {
	switch {
	case c.isLent:
		return nil
	case otelstatsIsOpen(c.request):
		return c.request
	case otelstatsIsOpen(c.outer):
		return c.outer
	}
	return nil
}

// otelstatsAcquire gives gp a clock, whose state the caller must set.
func otelstatsAcquire(gp *g, now int64) *otelstatsClock {
	spares := &getg().m.p.ptr().otelstatsSpares
	c := spares.first
	if c == nil {
		c = new(otelstatsClock)
		otelstatsHasTimed.Store(true)
	} else {
		spares.first, c.nextSpare = c.nextSpare, nil
		spares.count--
	}
	// A clock is large, so only what is read before it is written is cleared.
	c.id, c.since, c.spanStart = uint64(cheaprand())<<32|uint64(cheaprand())|1, now, 0
	c.isOnThread, c.isLent, c.awaitsPool, c.hasFastWakeup, c.shortBlocks = false, false, false, false, 0
	c.block.time, c.history.count = 0, 0
	for i := range c.sites {
		c.sites[i].Time, c.sites[i].weight = 0, 0
	}
	gp.otelstatsClock = c
	return c
}

func otelstatsRelease(gp *g) {
	const maxSpares = 64
	c, spares := gp.otelstatsClock, &getg().m.p.ptr().otelstatsSpares
	c.flush()
	gp.otelstatsClock, c.request, c.outer = nil, nil, nil
	if spares.count < maxSpares {
		spares.first, c.nextSpare = c, spares.first
		spares.count++
	}
}

// What the engine calls follows, on the goroutine's own stack. internal/plugin/wait/hook describes it.

type otelstatsScheduler struct{}

func init() { otelstatsPatchedScheduler = otelstatsScheduler{} }

func (otelstatsScheduler) Begin(a *otelstatsAccount, isRoot bool) {
	gp := getg()
	if gp.bubble != nil {
		return // Its spans are timed by a fake clock.
	}
	systemstack(func() {
		c := gp.otelstatsClock
		if c == nil {
			c = otelstatsAcquire(gp, 0)
			c.since = nanotime()
			c.history.note(c)
			c.run(otelstatsRunning)
		} else {
			c.update()
			c.flush()
		}
		a.Totals, a.Clock, a.Start, a.OuterStart = c.totals, c.id, c.since, c.spanStart
		c.spanStart = c.since

		request := c.openRequest()
		if request != nil && !isRoot {
			a.Request = unsafe.Pointer(request)
			atomic.Xaddint32(&request.Open, 1)
			return
		}
		if !otelstatsIsOpen(c.outer) {
			c.outer = request
		}
		a.Open, c.request, c.isLent = 1, a, false
	})
}

func (otelstatsScheduler) End(a *otelstatsAccount) (longest otelstatsSite, ok bool) {
	if a.Clock == 0 || atomic.Xchg(&a.Ended, 1) != 0 {
		return longest, false
	}
	gp, request := getg(), a
	if a.Request != nil {
		request = (*otelstatsAccount)(a.Request)
	}
	systemstack(func() {
		c := gp.otelstatsClock
		if ok = c != nil && c.id == a.Clock; ok {
			c.update()
			c.flush()
		}
		atomic.Xaddint32(&request.Open, -1)
		if !ok {
			return
		}
		for i := range a.Totals {
			a.Totals[i] = c.totals[i] - a.Totals[i]
		}
		a.Totals[otelstatsCPU] += atomic.Loadint64(&a.OthersCPU)
		a.Totals[otelstatsBytes] += atomic.Loadint64(&a.OthersMem)
		c.sites.endSpan(a.Start, a.OuterStart, &longest)
		c.spanStart = a.OuterStart
		if c.request == a && c.outer != nil {
			c.request, c.outer = c.outer, nil
		}
		if !c.isNeeded() {
			otelstatsRelease(gp)
		}
	})
	return longest, ok
}

func (otelstatsScheduler) AwaitPool(awaits bool) {
	gp := getg()
	if gp.otelstatsClock == nil {
		return
	}
	systemstack(func() {
		if c := gp.otelstatsClock; c != nil { // It may have been preempted, and lost the clock.
			c.awaitsPool = awaits
		}
	})
}

func (otelstatsScheduler) Recent(nanoseconds int64) (states [otelstatsStates]int64) {
	gp := getg()
	if gp.otelstatsClock == nil {
		return states
	}
	systemstack(func() {
		if c := gp.otelstatsClock; c != nil {
			c.update()
			c.history.statesSince(c, c.since-nanoseconds, &states)
		}
	})
	return states
}
