package goroutine

import (
	"slices"
	"time"
	"unsafe"
)

// Number returns a number that no other goroutine has. Where goroutines cannot be identified, it is 0.
func Number() uint64 { return id() }

// Inherited returns the span that the calling goroutine was last given, even if that has ended.
func Inherited() *Span {
	if span := load(); span != own {
		return span
	}
	return nil
}

// Request returns the outermost open span of those that s leads to, which is normally its local root.
// It returns nil if all have ended, or if s is not tracked.
func (s *Span) Request() (outermost *Span) {
	for ; s.Tracked(); s = s.Parent() {
		if !s.Ended() {
			outermost = s
		}
	}
	return outermost
}

// A poolWait is a finished wait for a pool, which the program may yet report itself.
type poolWait struct {
	goroutine  uint64
	start, end time.Duration
}

// AddPoolWait notes a wait that s and its ancestors have counted. Each keeps the latest few.
func (s *Span) AddPoolWait(goroutine uint64, start, end time.Duration) {
	const kept = 32
	for ; s.Tracked(); s = s.Parent() {
		lock := s.lock()
		lock.Lock()
		if len(s.waits.pools) == kept {
			s.waits.pools = slices.Delete(s.waits.pools, 0, 1)
		}
		s.waits.pools = append(s.waits.pools, poolWait{goroutine, start, end})
		lock.Unlock()
	}
}

// AddReportedWait notes a wait that the program has timed, less the
// part for which the calling goroutine has been counted as waiting for a pool.
func (s *Span) AddReportedWait(start, end time.Duration) {
	for self := id(); s.Tracked(); s = s.Parent() {
		uncounted := end - start
		s.waits.any.Store(true)
		lock := s.lock()
		lock.Lock()
		for _, w := range s.waits.pools {
			if w.goroutine == self {
				uncounted -= max(min(w.end, end)-max(w.start, start), 0)
			}
		}
		s.waits.balance += max(uncounted, 0)
		lock.Unlock()
	}
}

// IsAbandonedBy reports whether a goroutine that acquired something under s can be taken to have leaked it: the
// goroutine started s, and s has ended with all the spans around it. A goroutine that has only inherited s may be a
// job that outlives its request, and so may one whose [Number] is not known.
func (s *Span) IsAbandonedBy(goroutine uint64) bool {
	return s.Tracked() && goroutine != 0 && s.Owner() == goroutine && s.Request() == nil
}

// epoch is the origin of the times at which spans end. Inside a testing/synctest bubble those are negative.
var epoch = time.Now()

// SinceEnd returns the time since s has ended. It returns 0 if s is open, or has ended by another clock.
func (s *Span) SinceEnd() time.Duration {
	if !s.Ended() {
		return 0
	}
	now, end := time.Since(epoch), time.Duration(s.endedAt.Load())
	if now < 0 != (end < 0) {
		return 0
	}
	return now - end
}

// A Live describes a goroutine that has not exited.
type Live struct {
	Number  uint64
	Trace   [16]byte // of the span that it was last given, even if that has ended
	Creator uintptr  // the return address of its go statement
}

// EachLive visits the goroutines without stopping them. The build must be instrumented.
func EachLive(visit func(Live)) {
	patched.Goroutines(func(number uint64, span unsafe.Pointer, creator uintptr) {
		visit(Live{number, traceOfOther((*Span)(unmarked(span))), creator})
	})
}

// traceOfOther reads another goroutine's span. The race detector cannot see that the trace was set before.
//
//go:norace
//go:noinline
func traceOfOther(s *Span) (trace [16]byte) {
	if s != nil {
		trace = s.Trace
	}
	return trace
}

// Owner returns the number of the goroutine that has started s.
func (s *Span) Owner() uint64 { return s.header.Owner }
