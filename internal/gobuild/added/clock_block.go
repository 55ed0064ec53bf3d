//go:build ignore

// This file is added to package runtime with clock.go, whose rules hold here too. It explains a goroutine's blocks:
// where they were, and what the request's other goroutines did meanwhile.

package runtime

import (
	"internal/goarch"
	"internal/stringslite"
	"unsafe"
)

// An otelstatsBlock is a block that has ended. It is explained when
// the goroutine runs again, since until then the collector may move its stack.
type otelstatsBlock struct {
	time  int64 // 0 if there is none
	state uint8
	// If a goroutine of the same request has ended the block, these are its states meanwhile, and its longest site.
	// Of any other waker, only the runnable time is known.
	hasWaker    bool
	wakerStates [otelstatsStates]int64
	wakerSite   otelstatsSite
}

// An otelstatsSite is the blocks at one stack. It mirrors hook.Site.
type otelstatsSite = struct {
	Time, Count int64
	State       uint8
	IsIndirect  bool
	Stack       [40]uintptr
}

// unblock is like stop, for a goroutine that can run again.
func (c *otelstatsClock) unblock(gp *g, now int64) {
	start := c.since
	if c.state < otelstatsLock {
		c.stop(now)
		return
	}
	c.count(now)
	blocked := c.since - start
	if delay := getg().m.otelstats.timerDelay; delay > otelstatsTimerSlack {
		// While all Ps are busy, timers fire late. The goroutine could have run for that time.
		blocked -= c.refile(c.state, otelstatsRunnable, min(delay, blocked))
	}
	waker := c.wakerInRequest(gp)
	if blocked < otelstatsResolution {
		if waker != nil {
			c.refile(c.state, otelstatsRunning, min(max(c.since-waker.since, 0), blocked))
			c.shortBlocks = min(c.shortBlocks+1, otelstatsPingPong)
		}
		c.history.note(c)
		return
	}
	c.shortBlocks = 0
	b := &c.block
	b.time, b.state, b.hasWaker = blocked, c.state, waker != nil
	if waker != nil {
		// The request may end before the waker has, so that flushes now.
		waker.stop(c.since)
		waker.flush()
		waker.run(otelstatsRunning)
		waker.history.statesSince(waker, start, &b.wakerStates)
		waker.sites.within(start, &b.wakerStates, &b.wakerSite)
		return
	}
	b.wakerStates[otelstatsRunnable] = 0
	if other := otelstatsWaker(gp); other != nil {
		b.wakerStates[otelstatsRunnable] = other.otelstats.queued.since(start)
	}
}

// wakeFast is unblock for goroutines that keep waking each other, where reading the time takes as long as the
// switch. It reports whether the waker has run since the block began. The time until gp runs is then the waker's
// running time, unless gp has to queue for a P. So only the block that ends a ping-pong can be misfiled by much.
func (c *otelstatsClock) wakeFast(gp *g) bool {
	waker := c.wakerInRequest(gp)
	if waker == nil || waker.since-c.since >= otelstatsResolution {
		return false
	}
	c.hasFastWakeup, c.state = true, otelstatsRunning
	if sched.npidle.Load() == 0 && sched.nmspinning.Load() == 0 {
		c.enqueue()
	}
	return true
}

func (c *otelstatsClock) refile(from, to uint8, time int64) int64 {
	c.totals[from] -= time
	c.totals[to] += time
	return time
}

// otelstatsWaker returns the goroutine that is waking gp, or nil for a timer, the network poller or gp itself.
func otelstatsWaker(gp *g) *g {
	if mp := getg().m; mp.curg != gp && mp.otelstats.timerDelay == 0 {
		return mp.curg
	}
	return nil
}

// wakerInRequest returns the clock of the goroutine that is waking gp, if gp has been waiting for its work.
func (c *otelstatsClock) wakerInRequest(gp *g) *otelstatsClock {
	other := otelstatsWaker(gp)
	if other == nil {
		return nil
	}
	waker := other.otelstatsClock
	if waker == nil || waker.state != otelstatsRunning || getg().m.p == 0 {
		return nil
	}
	switch c.state {
	case otelstatsChannel, otelstatsSync:
	case otelstatsLock: // Only the limit on its own fan-out is a wait for the request's work.
		if gp.waitreason.isMutexWait() || other.parentGoid != gp.goid {
			return nil
		}
	default:
		return nil
	}
	if request := c.openRequest(); request == nil || request != waker.request && request != waker.outer {
		return nil
	}
	return waker
}

// explainBlock gives the last block its final states, and its site.
func (c *otelstatsClock) explainBlock(gp *g) {
	b := &c.block
	own := otelstatsSite{Time: b.time, Count: 1, State: b.state}
	start := c.since - b.time
	b.time = 0
	otelstatsUnwind(gp, own.Stack[:])
	if own.State == otelstatsChannel || own.State == otelstatsSync || own.State == otelstatsOther {
		own.State = otelstatsMeaning(&own)
		c.refile(b.state, own.State, own.Time)
	}
	takeFromWaker := func(state uint8) {
		own.Time -= c.refile(own.State, state, min(max(b.wakerStates[state], 0), own.Time))
	}
	switch {
	case own.State == otelstatsIO && b.state != otelstatsIO:
		// A connection's dialer, reader or writer has ended the block. It was not waiting for I/O while it had no P.
		takeFromWaker(otelstatsRunnable)
	case own.State == b.state && b.hasWaker:
		for state := range uint8(otelstatsStates) {
			takeFromWaker(state)
		}
		if site := &b.wakerSite; site.Time > 0 {
			// The waker's stack goes on with the waiter's. It may have no frame of the program's own.
			depth := 0
			for depth < len(site.Stack) && site.Stack[depth] != 0 {
				depth++
			}
			copy(site.Stack[depth:], own.Stack[:])
			c.sites.add(site, start, c.since, c.spanStart)
		}
	}
	if own.Time >= otelstatsResolution && own.State != otelstatsGC {
		c.sites.add(&own, start, c.since, c.spanStart)
	}
	c.history.note(c)
}

// otelstatsUnwind never follows a frame pointer out of the goroutine's stack, since C or assembly may have left any.
func otelstatsUnwind(gp *g, stack []uintptr) {
	if tracefpunwindoff() {
		gcallers(gp, 0, stack)
		return
	}
	pc, frame := gp.sched.pc, gp.sched.bp
	if gp.syscallsp != 0 {
		pc, frame = gp.syscallpc, gp.syscallbp
	}
	stack[0] = pc
	const size = goarch.PtrSize
	for i := 1; i < len(stack) && gp.stack.lo <= frame && frame <= gp.stack.hi-2*size && frame%size == 0; i++ {
		record := (*[2]uintptr)(unsafe.Pointer(frame))
		frame, stack[i] = record[0], record[1]
	}
}

// otelstatsMeanings lists the functions whose waits on channels and semaphores stand for something else.
// It cannot have all of net/http, whose TimeoutHandler waits for the program's own code.
var otelstatsMeanings = [...]struct {
	prefix string
	state  uint8
}{
	{"net/http.(*persistConn).", otelstatsIO},
	{"net/http.(*Transport).", otelstatsIO},
	{"net/http.(*http2", otelstatsIO},
	{"net/http/internal/http2.", otelstatsIO},
	{"golang.org/x/net/http2.", otelstatsIO},
	{"google.golang.org/grpc/internal/transport.", otelstatsIO},
	{"google.golang.org/grpc.(*pickerWrapper).", otelstatsIO},
	{"net.", otelstatsIO},
	{"internal/poll.", otelstatsIO},
	{"runtime.gc", otelstatsGC},
	{"runtime.GC", otelstatsGC},
}

// otelstatsMeaning returns the state of a block by its first function outside runtime and sync.
func otelstatsMeaning(site *otelstatsSite) uint8 {
	for _, pc := range site.Stack[:8] {
		name := funcname(findfunc(pc - 1))
		for i := range otelstatsMeanings {
			if stringslite.HasPrefix(name, otelstatsMeanings[i].prefix) {
				return otelstatsMeanings[i].state
			}
		}
		if !stringslite.HasPrefix(name, "runtime.") && !stringslite.HasPrefix(name, "sync.") {
			break
		}
	}
	return site.State
}

// otelstatsSites holds the sites at which a goroutine has blocked longest. A new one takes over the lightest
// slot and its weight, as in the Space-Saving algorithm. So many short blocks can outweigh a few long ones.
type otelstatsSites [4]otelstatsSlot

type otelstatsSlot struct {
	otelstatsSite
	weight      int64
	first, last int64 // the start of the first block, and the end of the last
}

// add keeps the blocks under the span that began at spanStart apart from earlier ones.
func (s *otelstatsSites) add(site *otelstatsSite, start, end, spanStart int64) {
	lightest := &s[0]
	for i := range s {
		slot := &s[i]
		if slot.Time > 0 && slot.first >= spanStart && slot.isLike(site) {
			slot.Time, slot.Count = slot.Time+site.Time, slot.Count+site.Count
			slot.weight, slot.last = slot.weight+site.Time, end
			return
		}
		if slot.weight < lightest.weight {
			lightest = slot
		}
	}
	*lightest = otelstatsSlot{*site, lightest.weight + site.Time, start, end}
}

func (slot *otelstatsSlot) isLike(site *otelstatsSite) bool {
	return slot.State == site.State && slot.IsIndirect == site.IsIndirect && slot.Stack == site.Stack
}

func (s *otelstatsSites) longestSince(start int64) (longest *otelstatsSlot) {
	for i := range s {
		if slot := &s[i]; slot.Time > 0 && slot.first >= start && (longest == nil || slot.Time > longest.Time) {
			longest = slot
		}
	}
	return longest
}

// endSpan finds the longest site of the span that began at start, and leaves all its sites to the span around it.
func (s *otelstatsSites) endSpan(start, outerStart int64, longest *otelstatsSite) {
	if slot := s.longestSince(start); slot != nil {
		*longest = slot.otelstatsSite
	}
	for i := range s {
		if s[i].first >= start {
			s[i].IsIndirect = true
		}
	}
	s.mergeSince(outerStart)
}

// mergeSince frees the slots that repeat a site of the span that began at start.
func (s *otelstatsSites) mergeSince(start int64) {
	for i := range s {
		for j := range i {
			a, b := &s[j], &s[i]
			if a.Time > 0 && b.Time > 0 && min(a.first, b.first) >= start && a.isLike(&b.otelstatsSite) {
				a.Time, a.Count, a.weight = a.Time+b.Time, a.Count+b.Count, a.weight+b.Time
				a.first, a.last = min(a.first, b.first), max(a.last, b.last)
				b.Time, b.weight = 0, 0
			}
		}
	}
}

// within finds the site that explains most of the given states, which the goroutine has had since start.
func (s *otelstatsSites) within(start int64, states *[otelstatsStates]int64, longest *otelstatsSite) {
	longest.Time = 0
	for i := range s {
		slot := &s[i]
		if time := min(slot.Time, states[slot.State], slot.last-start); time > longest.Time {
			*longest = slot.otelstatsSite
			longest.Time, longest.IsIndirect = time, true
			longest.Count = max(int64(float64(slot.Count)*float64(time)/float64(slot.Time)+0.5), 1)
		}
	}
}

// An otelstatsHistory gives a goroutine's totals at any earlier time, by interpolation between a few readings.
// The first reading always stays. Of the others, the least informative about the recent past is dropped.
type otelstatsHistory struct {
	count    int
	readings [6]otelstatsReading
}

type otelstatsReading struct {
	at     int64
	totals [otelstatsStates]int64
}

// note is called when the totals are right for the time c.since.
func (h *otelstatsHistory) note(c *otelstatsClock) {
	if h.count == 0 || c.since-h.readings[h.count-1].at >= otelstatsResolution {
		h.add(c)
	}
}

func (h *otelstatsHistory) add(c *otelstatsClock) {
	now := c.reading()
	if h.count == len(h.readings) {
		dropped, least := 0, 0.0
		for i := 1; i < h.count; i++ {
			r, next := &h.readings[i], &now
			if i+1 < h.count {
				next = &h.readings[i+1]
			}
			var guess [otelstatsStates]int64
			var wrong int64
			h.readings[i-1].interpolate(next, r.at, &guess)
			for state, total := range r.totals {
				wrong = max(wrong, total-guess[state])
			}
			if loss := float64(wrong) / float64(now.at-r.at); dropped == 0 || loss < least {
				dropped, least = i, loss
			}
		}
		copy(h.readings[dropped:], h.readings[dropped+1:])
		h.count--
	}
	h.readings[h.count] = now
	h.count++
}

func (c *otelstatsClock) reading() otelstatsReading {
	return otelstatsReading{c.since, [otelstatsStates]int64(c.totals[:otelstatsStates])}
}

func (r *otelstatsReading) interpolate(next *otelstatsReading, at int64, totals *[otelstatsStates]int64) {
	part := float64(min(max(at, r.at), next.at)-r.at) / float64(max(next.at-r.at, 1))
	for state, total := range r.totals {
		totals[state] = total + int64(part*float64(next.totals[state]-total))
	}
}

// statesSince gives the states from start to c.since, or from the first reading if that is later.
func (h *otelstatsHistory) statesSince(c *otelstatsClock, start int64, states *[otelstatsStates]int64) {
	now := c.reading()
	i, next := h.count-1, &now
	for ; i > 0 && h.readings[i].at > start; i-- {
		next = &h.readings[i]
	}
	h.readings[i].interpolate(next, start, states)
	for state, total := range now.totals {
		states[state] = total - states[state]
	}
}
