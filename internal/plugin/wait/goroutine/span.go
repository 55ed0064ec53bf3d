package goroutine

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
)

// maxChain bounds the spans that one span leads to. With that it
// bounds the time of each walk, and the memory that a span keeps alive.
const maxChain = 64

// An ID identifies a span. The zero value is no span's.
type ID struct {
	Trace   [16]byte
	Span    [8]byte
	Sampled bool
	// Provider is the tracer provider that made the span. The engine only passes it on.
	Provider any
}

// A Span is what the engine keeps about one of the program's spans. The methods
// that only ask something of it, or note a wait, take a nil Span for no span.
//
// Whoever makes one sets ID and Origin. If it then calls [Span.Enter], the span is tracked: the engine
// knows its name and its end, and sums the waits under it. Otherwise it only identifies a wait's parent.
type Span struct {
	header hook.SpanHeader // must be first, for the scheduler
	ID
	endedAt atomic.Int64 // since epoch
	// Origin is for the sink. The engine only passes it on.
	Origin any

	name  string // guarded by lock
	waits waitTotals

	// parent is an ancestor in the trace, and the nearest one that was still open when last checked.
	parent atomic.Pointer[Span]

	// outer is the span that the owner goes back to if another goroutine takes over this one, or ends it.
	outer   *Span
	handoff handoff
	height  int32 // the length of the longest chain of parents and outer spans that it ever led to; 0 if not tracked

	label label
}

// own stands in the place of a span on otelstats' own goroutines.
var own = new(Span)

// Current returns the open span that the calling goroutine works under, or nil.
// It also reports whether this is one of otelstats' own goroutines, which have none.
func Current() (span *Span, isOwn bool) {
	span = load()
	if span == own {
		return nil, true
	}
	span = span.orOuter()
	for span.isHandedOff() {
		span = span.outer.orOuter()
	}
	return span, false
}

// orOuter returns s if it is open. Otherwise the goroutine that started it goes on with the span around it.
// Any other goroutine has inherited s, and has outlived the work that it was started for.
func (s *Span) orOuter() *Span {
	for s.Ended() {
		if s.Owner() != id() {
			return nil
		}
		s = s.outer
	}
	return s
}

// Enter makes a span that has just started the current one, for the calling goroutine and for those
// that it starts. The parent is the span that its context held, or nil.
//
// The caller gives the span that was current before, and keeps it for [Span.Exit]. If
// s kept that one itself, each span of a long sequence would keep all the earlier ones alive.
func (s *Span) Enter(name string, parent, before *Span) {
	s.header.Owner, s.name, s.handoff = id(), name, newHandoff(name)
	s.header.Request = uint32(maphash.Comparable(seed, s.Trace))
	if parent.isHandedOff() { // The owner still works on it, and may yet pass it on.
		before = parent
	}
	s.outer = s.chooseOuter(before, parent)
	if parent != nil && parent.Trace == s.Trace {
		s.parent.Store(parent.openAncestry())
	}
	s.height = 1 + max(s.outer.heightOrZero(), s.parent.Load().heightOrZero())
	store(s)
}

// chooseOuter returns the current span if s continues its work. It does not when a dispatcher starts one
// job's span after another, and hands each to a worker. Then the span that the goroutine has inherited is left.
func (s *Span) chooseOuter(current, parent *Span) *Span {
	outer := current
	for outer != nil && outer.Owner() == s.Owner() {
		continues := current == parent || current.Trace == s.Trace
		if continues && outer.height < maxChain {
			return outer
		}
		outer = outer.outer
	}
	if outer.heightOrZero() >= maxChain {
		return nil
	}
	return outer
}

func (s *Span) heightOrZero() int32 {
	if s == nil {
		return 0
	}
	return s.height
}

// openAncestry returns the span that a new child of s is to lead to. It takes the ancestors
// that have ended out of the chain. If the open ones alone fill that, it passes over the nearest.
func (s *Span) openAncestry() *Span {
	nearest, length := s.nearestOpen(), 0
	for at := nearest; at != nil; length++ {
		next := at.parent.Load()
		if next.Ended() {
			next = next.nearestOpen()
			at.parent.Store(next)
		}
		at = next
	}
	if length >= maxChain {
		return nearest.Parent()
	}
	return nearest
}

func (s *Span) nearestOpen() *Span {
	for s.Ended() {
		s = s.Parent()
	}
	return s
}

// Exit ends s. Any goroutine may call it, any number of times. If the goroutine that
// started s calls it while s is current, that goroutine goes back to the span that it had before.
func (s *Span) Exit(before *Span) {
	wasCurrent := s.isCurrentOnOwner()
	if s.endedAt.CompareAndSwap(0, int64(time.Since(epoch))) {
		s.handoff.recordEnd(s.Owner() == id())
	}
	atomic.StoreUint32(&s.header.Ended, 1)
	if s.outer.isHandedOff() { // The goroutines that the owner starts next must still inherit it.
		before = s.outer
	}
	if wasCurrent {
		store(before.orOuter())
	}
}

func (s *Span) isCurrentOnOwner() bool {
	if s.Owner() != id() {
		return false
	}
	given := load()
	return given == s || given.orOuter() == s
}

var spanLocks = park.NewTable()

func (s *Span) lock() *park.Lock {
	return spanLocks.For(uintptr(s.Span[6])<<8 | uintptr(s.Span[7]))
}

// Rename follows a change of the real span's name.
func (s *Span) Rename(name string) {
	s.lock().Lock()
	defer s.lock().Unlock()
	s.name = name
}

// Name returns the name of a tracked span, and "" for any other.
func (s *Span) Name() string {
	if !s.Tracked() {
		return ""
	}
	s.lock().Lock()
	defer s.lock().Unlock()
	return s.name
}

// Tracked reports whether [Span.Enter] has been called.
func (s *Span) Tracked() bool { return s.heightOrZero() > 0 }

// IsSampled reports whether s stands for a span that a backend will have.
func (s *Span) IsSampled() bool { return s != nil && s.Sampled }

// Ended reports whether s is tracked, and has ended.
func (s *Span) Ended() bool { return s != nil && atomic.LoadUint32(&s.header.Ended) != 0 }

// Parent returns an ancestor of s, or nil. No open ancestor lies between the two, unless they are very many.
func (s *Span) Parent() *Span { return s.parent.Load() }
