package wait

import (
	"math"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// An attribution divides one wait among the holds that overlap it. It depends only on those events.
// Times are in nanoseconds, multiplied by the number of slots. A mutex is a pool of one slot.
type attribution struct {
	wait    *finished
	callers []part
	spans   []part // the runs of one span's holds of a mutex
	known   float64
	free    float64
	// released is when an exclusive hold last ended, if that is known exactly.
	released time.Duration
}

// A part is what one caller, or one span, has held during the wait.
type part struct {
	held     float64
	variance float64 // of held, from sampling
	ended    float64 // the part of held whose holds have ended
	starved  float64 // the part of ended whose holders had no CPU
	count    float64
	merged   int32 // the largest Merged of its holds
	// best is the hold that represents the part, and longest is its overlap with the wait.
	best    *Hold
	longest time.Duration
}

// reset prepares a for a wait, and keeps its memory.
func (a *attribution) reset(w *finished) {
	clear(a.callers)
	clear(a.spans)
	*a = attribution{wait: w, callers: a.callers[:0], spans: a.spans[:0]}
}

// add takes a hold into account. It retains the pointer.
func (a *attribution) add(h *Hold) {
	estimate, own := h.within(a.wait.Start, a.wait.end)
	if estimate == 0 {
		return
	}
	if h.Weight == 0 {
		a.free += float64(estimate)
		return
	}
	a.known += float64(estimate) * float64(h.Weight)
	i := slices.IndexFunc(a.callers, func(p part) bool { return sameCaller(h, p.best) })
	if i < 0 {
		i, a.callers = len(a.callers), append(a.callers, part{})
	}
	a.count(&a.callers[i], h, estimate, own)
	if a.wait.Subject.Lock.Kind != Mutex {
		return
	}
	if h.Mode == Exclusive && h.grid == 0 {
		a.released = max(a.released, h.End)
	}
	// Consecutive holds by one request count as one, whichever of its functions take the lock.
	if h.Span != nil {
		if len(a.spans) == 0 || !sameSpan(a.spans[len(a.spans)-1].best.Span, h.Span) {
			a.spans = append(a.spans, part{})
		}
		a.count(&a.spans[len(a.spans)-1], h, estimate, own)
	}
}

func sameCaller(a, b *Hold) bool {
	return a.Mode == b.Mode && (a.Stack == b.Stack || a.Stack.Caller().Function == b.Stack.Caller().Function)
}

func sameSpan(a, b *goroutine.Span) bool { return a != nil && b != nil && a.Span == b.Span }

func (a *attribution) count(p *part, h *Hold, estimate, own time.Duration) {
	held := float64(estimate) * float64(h.Weight)
	p.held += held
	if !h.IsOpen {
		p.ended += held
	}
	if h.IsStarved {
		p.starved += held
	}
	switch {
	case h.Merged > 0:
		p.merged = max(p.merged, h.Merged)
	case h.grid == 0:
		p.count++
	default:
		p.count += float64(estimate) / float64(h.length())
	}
	if h.grid != 0 {
		p.variance += held * held
	}
	if p.best == nil || a.outranks(h, own, p) {
		p.best, p.longest = h, own
	}
}

// outranks prefers a leak, then any other span to the waiter's own, and then the longer overlap with the wait.
func (a *attribution) outranks(h *Hold, own time.Duration, p *part) bool {
	if isLeaked := a.isLeaked(h); isLeaked != a.isLeaked(p.best) {
		return isLeaked
	}
	if isOwn := a.isWaiters(h); isOwn != a.isWaiters(p.best) {
		return !isOwn
	}
	return own > p.longest
}

func (a *attribution) isLeaked(h *Hold) bool { return h.IsLeaked && h.LeakedAt <= a.wait.end }

func (a *attribution) isWaiters(h *Hold) bool {
	return a.wait.Subject.Lock.Kind != Mutex && sameSpan(h.Span, a.wait.Span)
}

// whole returns the denominator of the shares.
// Some holders may be unknown, but together they held at least enough to block the waiter.
func (a *attribution) whole() float64 {
	return max(a.known, float64(max(a.wait.blocking, 1))*float64(a.wait.duration()))
}

// freeShare returns the share of the wait in which a mutex is known to have had no holder.
func (a *attribution) freeShare() float64 {
	free := a.free
	if a.wait.Mode == Shared && a.released != 0 { // A reader is given the lock before it runs again.
		free = float64(max(a.wait.end-a.released, 0))
	}
	return max(min(free, a.whole()-a.known), 0) / a.whole()
}

// starvedShare returns the share of the wait in which the waiter or the holders were ready, but had no CPU.
func (a *attribution) starvedShare() float64 {
	waiter := float64(a.wait.starved) / 100
	var starved float64
	for _, p := range a.callers {
		if p.starved > 0 { // A hold is judged at its end, so a caller's open holds are taken to be like its others.
			starved += p.held * p.starved / p.ended
		}
	}
	return waiter + (1-waiter)*starved/a.whole()
}

// isStarved reports whether the wait was caused by a lack of CPU, and so has no holder.
func (a *attribution) isStarved() bool { return a.starvedShare() > 0.5 }

// majority returns the holder of more than half of the wait, by more than the sampling error, and the hold
// that represents it. Requiring more than half makes the answer unique, and leaves a mixed convoy without one.
func (a *attribution) majority() (*Holder, *Hold) {
	if a.isStarved() {
		return nil, nil
	}
	for _, p := range a.callers {
		// A hold is considered alone if it took nearly all of the wait. So is one without
		// a caller, as when "go mu.Unlock()" has ended it, since the others may be anyone's.
		alone := float64(p.longest) * float64(p.best.Weight)
		if alone > 0.9*a.whole() || p.best.Stack.Caller().Function == "" {
			p.held, p.variance, p.count, p.merged = alone, 0, 0, max(p.best.Merged, 1)
		}
		if a.isMajority(p) {
			return a.describe(p), p.best
		}
	}
	for _, p := range a.spans {
		if a.isMajority(p) {
			holder := a.describe(p)
			holder.Stack = nil // The request has a majority, but none of its functions does.
			return holder, p.best
		}
	}
	return nil, nil
}

func (a *attribution) isMajority(p part) bool { return 2*(p.held-math.Sqrt(p.variance)) > a.whole() }

func (a *attribution) describe(p part) *Holder {
	h := p.best
	return &Holder{
		Mode: h.Mode, Span: h.Span, Request: h.Request, Stack: h.Stack, IsLeaked: a.isLeaked(h), IsWaiter: a.isWaiters(h),
		Share: min(p.held/a.whole(), 1), Count: int(math.Round(p.count)) + int(p.merged),
	}
}

// appendHolderTimes divides the given time, which the wait represents, among the callers.
func (a *attribution) appendHolderTimes(times []HolderTime, lock Lock, waited time.Duration) []HolderTime {
	waiter, left := Party{a.wait.Stack, a.wait.Span}, waited
	if a.isStarved() {
		return append(times, HolderTime{Lock: lock, Waiter: waiter, Waited: waited})
	}
	for _, p := range a.callers {
		share := time.Duration(float64(waited) * p.held / a.whole())
		times = append(times, HolderTime{lock, waiter, Party{p.best.Stack, p.best.Span}, share})
		left -= share
	}
	if left > 0 {
		times = append(times, HolderTime{Lock: lock, Waiter: waiter, Waited: left})
	}
	return times
}
