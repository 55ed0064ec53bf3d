// Package pool reports the waits for resources with several holders: pools, semaphores and singleflight calls.
//
// The last caller to release a slot is usually the quickest, and not the cause. So a holder is recorded when it
// acquires, and a wait is attributed to the caller that had most of the slots' time during it. While nobody waits,
// no clock is read. All state of a pool is in its [Pool], and so is collected with the pool.
package pool

import (
	"cmp"
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
)

// A Pool is the state of one pool. The zero value is ready.
type Pool struct {
	subject   atomic.Pointer[wait.Subject] // nil until the first wait
	hasMerged atomic.Bool                  // whether merged has any

	// The pool's lock guards the rest.
	holds    holdList         // the open holds, oldest first
	merged   map[uint64]*Hold // the holds that represent several, by the hash of their stack
	latest   owner            // of the hold that was added last
	spares   holdList         // released holds, for reuse
	waiters  int
	capacity int64 // as the latest waiter saw it
	// These are when the first wait began, when a wait last ended, and when a contended hold last ended.
	firstWait, lastWaitEnd, lastRelease time.Duration

	// unmatched is the weight that is held, but by no hold in the list. See match.go.
	unmatched int64
	former    []formerHolder

	// handedOff has the hashes of the stacks whose holds are known to pass to jobs that findLeaks cannot see.
	handedOff map[uint64]bool
	// nextLeakSearch is when the goroutines may be listed again.
	nextLeakSearch time.Duration
}

// A Holder describes a goroutine that takes a slot, or is about to wait for one.
type Holder struct {
	span      *goroutine.Span
	request   *goroutine.Span // the outermost open span around span
	stack     *callsite.Stack
	goroutine uint64
	dial      *Dial // within which it acquires, or nil
	isManaged bool  // The library is going to release its hold, whatever the program does.
}

// Caller describes the calling goroutine, and reports whether it is to be measured. The context may be nil.
func Caller(ctx context.Context) (h Holder, isMeasured bool) {
	e := wait.Running()
	if e == nil {
		return h, false
	}
	span, isOwn := goroutine.Current()
	if isOwn {
		return h, false
	}
	if ctx != nil {
		if given := e.SpanIn(ctx); given != nil {
			span = given
		}
	}
	self := goroutine.Number()
	h = Holder{span: span, request: span.Request(), stack: callsite.Capture(), goroutine: self, dial: dialOf(self)}
	return h, true
}

// An owner is a request or, without spans, a goroutine. The zero value is unknown.
type owner struct {
	request   [8]byte
	goroutine uint64
}

func (h *Holder) owner() owner {
	if request := cmp.Or(h.request, h.span); request != nil {
		return owner{request: request.Span}
	}
	return owner{goroutine: h.goroutine}
}

// Stack returns the goroutine's stack.
func (h *Holder) Stack() *callsite.Stack { return h.stack }

// A Hold is some weight that one holder has taken.
type Hold struct {
	Holder
	pool   *Pool
	weight int64 // 0 once it is released
	// start is when the hold began. If nobody waited then, the end of the last wait is used, which needs no clock.
	start      time.Duration
	prev, next *Hold
	owner      owner

	members int32 // the number of holds that were merged into this one, and are open
	into    *Hold // the hold that this one was merged into. It is then not in the list.

	done     <-chan struct{} // The library releases it once this is closed.
	isLeaked bool            // No goroutine of its request is left. See leak.go.
}

// maxListed bounds the holds that are listed individually, and so the time to scan them, and the memory of holds
// that are never released. Further holds are merged by stack: they keep their caller and weight, but no span.
const maxListed = 128

var poolLocks = park.NewTable()

func (p *Pool) key() uintptr { return reflect.ValueOf(p).Pointer() }

func (p *Pool) lock() *park.Lock {
	l := poolLocks.For(p.key())
	l.Lock()
	return l
}

// Acquire records that a holder has taken some weight without waiting.
func (p *Pool) Acquire(by *Holder, weight int64) *Hold {
	defer p.lock().Unlock()
	if p.waiters == 0 {
		return p.add(by, weight, p.lastWaitEnd)
	}
	return p.add(by, weight, wait.Running().Now())
}

// add returns nil for no weight.
func (p *Pool) add(by *Holder, weight int64, start time.Duration) *Hold {
	if weight <= 0 {
		return nil
	}
	p.latest = by.owner()
	if p.holds.length >= maxListed {
		return &Hold{pool: p, weight: weight, into: p.merge(by, weight, start)}
	}
	h := p.spares.first
	if h != nil {
		p.spares.remove(h)
	} else {
		h = &Hold{pool: p}
	}
	h.Holder, h.weight, h.start, h.owner = *by, weight, start, p.latest
	p.holds.push(h)
	return h
}

// merge adds weight to the merged hold for the holder's stack, and returns that hold.
func (p *Pool) merge(by *Holder, weight int64, start time.Duration) *Hold {
	stack := by.stack
	if by.dial != nil { // A merged hold cannot follow its connections.
		stack = nil
	}
	h := p.merged[stack.Hash()]
	if h == nil {
		if p.merged == nil {
			p.merged = make(map[uint64]*Hold)
		}
		h = &Hold{Holder: Holder{stack: stack}, pool: p, owner: by.owner()}
		p.merged[stack.Hash()] = h
		p.hasMerged.Store(true)
		p.holds.push(h)
	} else if h.start != start {
		p.report(h, h.weight, start)
	}
	if h.owner != by.owner() {
		h.owner = owner{}
	}
	h.weight, h.start, h.members = h.weight+weight, start, h.members+1
	return h
}

// Release ends the whole hold, which must not be used afterwards. Any goroutine may call it, and h may be nil.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	p := h.pool
	defer p.lock().Unlock()
	if h.into != nil {
		p.reduce(h.into, h.weight)
		return
	}
	p.detectHandOff(h)
	p.reduce(h, h.weight)
}

// reduce ends a part of a hold.
func (p *Pool) reduce(h *Hold, weight int64) {
	const maxSpares = 16
	if weight == 0 {
		return
	}
	if wasAwaited := p.waiters > 0 || p.lastWaitEnd != h.start; wasAwaited {
		p.lastRelease = wait.Running().Now()
		p.report(h, weight, p.lastRelease)
	}
	if h.weight -= weight; h.weight > 0 {
		h.members = max(h.members-1, min(h.members, 1))
		return
	}
	if h.members > 0 {
		delete(p.merged, h.stack.Hash())
		p.hasMerged.Store(len(p.merged) > 0)
	}
	p.holds.remove(h)
	*h = Hold{pool: p}
	if p.spares.length < maxSpares {
		p.spares.push(h)
	}
}

// report is called under the pool's lock, so that the engine finds each hold either open or ended.
func (p *Pool) report(h *Hold, weight int64, end time.Duration) {
	if wait.MayBeSampled(h.since(), end) && h.hasCaller() {
		ended := h.upTo(end, weight)
		ended.IsStarved = h.goroutine == goroutine.Number() && wait.WasStarved(end-ended.Start)
		wait.Running().AddHold(p.key(), p.capacity, &ended)
	}
}

// hasCaller is false for a hold that belongs to a connection which its dialer has passed on.
func (h *Hold) hasCaller() bool { return h.stack != nil && !h.dial.isPassedOn() }

// since returns the start of h, or of the pool's first wait if h is older.
func (h *Hold) since() time.Duration { return cmp.Or(h.start, h.pool.firstWait) }

// upTo describes some weight of h up to a time.
func (h *Hold) upTo(end time.Duration, weight int64) wait.Hold {
	return wait.Hold{
		Start: h.since(), End: end, Weight: weight, Merged: h.members,
		Stack: h.stack, Span: h.span, Request: h.request, Waited: h.span.SlowWaitOf(h.goroutine),
	}
}

// Snapshot returns the open holds, for the engine.
func (p *Pool) Snapshot(uintptr, wait.Requests) wait.Snapshot {
	p.findLeaks()
	defer p.lock().Unlock()
	snapshot := wait.Snapshot{At: wait.Running().Now(), Capacity: p.capacity, LastRelease: p.lastRelease}
	for h := range p.holds.all {
		if !h.hasCaller() {
			continue
		}
		open := h.upTo(snapshot.At, h.weight)
		open.IsOpen = true
		// A managed hold may be used by another goroutine, such as a group's job. A flight runs on its leader's.
		if !h.isManaged || p.subject.Load().Lock.Kind == wait.Singleflight {
			open.Goroutine = h.goroutine
		}
		if h.isLeaked && p.isSuspect(h) {
			open.IsLeaked, open.LeakedAt = true, snapshot.At-h.request.SinceEnd()
		}
		snapshot.Holds = append(snapshot.Holds, open)
	}
	return snapshot
}

// isUsedOnlyBy reports whether a wait that begins now is only for what the waiter's own request has taken.
func (p *Pool) isUsedOnlyBy(by *Holder) bool {
	self := by.owner()
	defer p.lock().Unlock()
	// There may be no hold while a slot changes hands, so the latest one counts even if it has ended.
	if self == (owner{}) || p.latest != self || p.waiters > 0 || p.unmatched > 0 {
		return false
	}
	for h := range p.holds.all {
		if h.owner != self {
			return false
		}
	}
	return true
}

// A holdList is an intrusive list, which allocates nothing.
type holdList struct {
	first, last *Hold
	length      int
}

func (l *holdList) push(h *Hold) {
	if h.prev = l.last; h.prev != nil {
		h.prev.next = h
	} else {
		l.first = h
	}
	l.last = h
	l.length++
}

func (l *holdList) remove(h *Hold) {
	if h.prev != nil {
		h.prev.next = h.next
	} else {
		l.first = h.next
	}
	if h.next != nil {
		h.next.prev = h.prev
	} else {
		l.last = h.prev
	}
	h.prev, h.next = nil, nil
	l.length--
}

// all yields the holds, oldest first. The loop body may remove the current one.
func (l *holdList) all(yield func(*Hold) bool) {
	for h := l.first; h != nil; {
		next := h.next
		if !yield(h) {
			return
		}
		h = next
	}
}
