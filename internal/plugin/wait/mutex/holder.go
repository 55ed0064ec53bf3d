package mutex

import (
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// A holder is a goroutine that waited for a sync lock, and acquired it while others still waited. Stuck traces use it.
// It describes the lock's current holder for as long as the lock has its stamp, so an unlock need not find it.
type holder struct {
	lock      atomic.Uintptr
	stamp     atomic.Uint64
	stack     atomic.Pointer[callsite.Stack]
	span      atomic.Pointer[goroutine.Span]
	goroutine atomic.Uint64

	next    *holder // in syncHook.holders
	sibling *holder // of the same waiter
}

// recordHolder records the calling goroutine, whose waiter is w, as the holder that has set stamp s.
func (h *syncHook) recordHolder(w *waiter, lock uintptr, s stamp, who wait.Party) {
	// An earlier hold may still be open, as the outer of two, or as a leak by a goroutine that has ended.
	hold := w.holds
	for hold != nil && hold.lock.Load() != lock && h.isOpen(hold) {
		hold = hold.sibling
	}
	if hold == nil {
		hold = &holder{sibling: w.holds}
		for w.holds, hold.next = hold, h.holders.Load(); !h.holders.CompareAndSwap(hold.next, hold); {
			hold.next = h.holders.Load()
		}
	}
	if hold.lock.Load() != lock {
		hold.lock.Store(lock)
	}
	if hold.stack.Load() != who.Stack {
		hold.stack.Store(who.Stack)
	}
	if hold.span.Load() != who.Span {
		hold.span.Store(who.Span)
	}
	if who.Span != nil {
		hold.goroutine.Store(goroutine.Number())
	}
	hold.stamp.Store(uint64(s))
}

func (h *syncHook) isOpen(hold *holder) bool {
	_, s := h.table.entryOf(hold.lock.Load()).find()
	return s.state() == held && hold.stamp.Load() == uint64(s)
}

// Snapshot returns what is known about the holder of a stuck lock.
func (h *syncHook) Snapshot(lock uintptr, _ wait.Requests) wait.Snapshot {
	if _, s := h.table.entryOf(lock).find(); s.state() == heldShared {
		return wait.Snapshot{Holds: []wait.Hold{{Mode: wait.Shared}}}
	}
	for hold := h.holders.Load(); hold != nil; hold = hold.next {
		if hold.lock.Load() == lock && h.isOpen(hold) {
			s := hold.stamp.Load()
			open := wait.Hold{Stack: hold.stack.Load(), Span: hold.span.Load(), Goroutine: hold.goroutine.Load()}
			open.IsLeaked = open.Span.IsAbandonedBy(open.Goroutine) && !hasJob(open.Span) &&
				h.isOpen(hold) && hold.stamp.Load() == s // The holder may have unlocked meanwhile, and then ended.
			return wait.Snapshot{Holds: []wait.Hold{open}}
		}
	}
	return wait.Snapshot{}
}

// hasJob reports whether a goroutine that was started under span's trace still runs, and so may yet unlock.
// An uninstrumented build cannot list the goroutines.
func hasJob(span *goroutine.Span) (found bool) {
	if hook.Present() {
		goroutine.EachLive(func(g goroutine.Live) {
			found = found || g.Trace == span.Trace && g.Number != span.Owner() && callsite.StartsJob(g.Creator, false)
		})
	}
	return found
}
