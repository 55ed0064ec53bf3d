package goroutine

import (
	"hash/maphash"
	"sync/atomic"
	"unsafe"
)

// isLent reports whether the scheduler has marked a goroutine as working for another request
// than the one whose span it has inherited. See internal/gobuild/added/handoff.go.
func isLent(given unsafe.Pointer) bool { return uintptr(given)&1 != 0 }

// unmarked returns the span in the runtime's field, whether or not the goroutine is lent.
func unmarked(given unsafe.Pointer) unsafe.Pointer { return unsafe.Pointer(uintptr(given) &^ 1) }

// A handoff detects that a span's owner has passed the span to another goroutine.
//
// Until the span ends, that cannot be distinguished from an owner that fans out and continues to work. So the evidence
// is that other goroutines have ended the latest spans of the same name, and that the owner has passed something on
// since the span began. The zero value detects nothing.
type handoff struct {
	name  uint16 // an odd hash
	count uint16 // of the owner's handoffs, at the span's start
}

// minStreak is how many spans of one name in a row must end elsewhere. One that does so now and then, as at
// a timeout, must not take the next request's span from it.
const minStreak = 8

var (
	seed = maphash.MakeSeed()
	// endedElsewhere is a direct-mapped table of streaks. Each entry has a name in its high half, and a length.
	endedElsewhere [256]atomic.Uint32
)

func newHandoff(name string) handoff {
	if scheduler == nil {
		return handoff{}
	}
	return handoff{uint16(maphash.String(seed, name)) | 1, scheduler.Handoffs()}
}

func (h handoff) slot() *atomic.Uint32 { return &endedElsewhere[h.name>>8] }

// streak returns how many of the latest spans of h's name were not ended by their owners.
func (h handoff) streak() uint16 {
	if entry := h.slot().Load(); uint16(entry>>16) == h.name {
		return uint16(entry)
	}
	return 0
}

func (h handoff) recordEnd(byOwner bool) {
	switch streak := h.streak(); {
	case byOwner && streak > 0:
		h.slot().Store(0)
	case !byOwner && streak < minStreak && h.name != 0:
		h.slot().Store(uint32(h.name)<<16 | uint32(streak+1))
	}
}

// isHandedOff reports whether the calling goroutine has started s, and has passed it to another.
func (s *Span) isHandedOff() bool {
	return s != nil && s.handoff.streak() == minStreak && s.Owner() == id() && s.handoff.count != scheduler.Handoffs()
}

// A PoolWait marks a wait for a pool. That counts as a wait for a lock, and what it brings is not a job.
type PoolWait struct {
	goroutine uint64
	given     unsafe.Pointer
}

// BeginPoolWait is called just before the calling goroutine blocks.
func BeginPoolWait() PoolWait {
	if scheduler == nil {
		return PoolWait{}
	}
	scheduler.AwaitPool(true)
	return PoolWait{id(), patched.Span()}
}

// End may be called on any goroutine, but has an effect only on the waiter.
func (w PoolWait) End() {
	if scheduler == nil || w.goroutine != id() {
		return
	}
	scheduler.AwaitPool(false)
	if unmarked(patched.Span()) == unmarked(w.given) {
		patched.SetSpan(w.given)
	}
}
