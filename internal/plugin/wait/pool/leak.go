package pool

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// A hold is a leak if its request has ended, and nothing is left that would release it: neither the library, nor a
// goroutine that the request has started. Two kinds of jobs cannot be seen: a worker that was started
// earlier, and any goroutine in an uninstrumented build. A hold that is passed to one of those is taken for a leak
// until such a job has released a hold from the same stack.

// cleanupTime is how long after its span a request may still run its deferred calls, or have its context canceled.
const cleanupTime = 20 * time.Millisecond

// EndsWith records that the library releases h once done is closed or, for nil, that it does not. The Hold may be nil.
func (h *Hold) EndsWith(done <-chan struct{}) {
	if h != nil {
		defer h.pool.lock().Unlock()
		h.done = done
	}
}

// SetManaged records whether the library is going to release h, whatever the program does. The Hold may be nil.
func (h *Hold) SetManaged(isManaged bool) {
	if h != nil {
		defer h.pool.lock().Unlock()
		h.isManaged = isManaged
	}
}

// isSuspect reports whether h is a leak unless a goroutine of its request still runs.
func (p *Pool) isSuspect(h *Hold) bool {
	isOver := h.request.SinceEnd() >= cleanupTime && h.span.Request() == nil
	return isOver && !h.isReclaimed() && !p.handedOff[h.stack.Hash()]
}

// isReclaimed reports whether the library is going to release h, or may be.
func (h *Hold) isReclaimed() bool {
	if h.isManaged || h.done == nil {
		return h.isManaged
	}
	if wait.InBubble() { // It is fatal to receive from a channel of another synctest bubble.
		return true
	}
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// detectHandOff learns from a release whether the program passes such holds to others, such as a long-lived worker.
func (p *Pool) detectHandOff(h *Hold) {
	if h.request == nil || goroutine.Number() == h.goroutine || h.isReclaimed() {
		return
	}
	if isVisibleJob := hook.Present() && traceOf(goroutine.Inherited()) == h.request.Trace; isVisibleJob {
		return
	}
	if p.handedOff == nil {
		p.handedOff = make(map[uint64]bool)
	}
	p.handedOff[h.stack.Hash()] = true
}

// findLeaks marks the suspects whose requests have no goroutine left.
func (p *Pool) findLeaks() {
	// Listing a goroutine takes about a hundredth of this pause.
	const pausePerGoroutine = time.Microsecond
	now := wait.Running().Now()
	suspects := p.newSuspects(now)
	if len(suspects) == 0 {
		return
	}
	listed := p.clearRunning(suspects)

	defer p.lock().Unlock()
	p.nextLeakSearch = now + time.Duration(listed)*pausePerGoroutine
	for h, holder := range suspects {
		if h.Holder == holder { // or else it was released meanwhile
			h.isLeaked = true
		}
	}
}

// newSuspects returns the suspects that are not known to be leaks, each with its present holder.
func (p *Pool) newSuspects(now time.Duration) map[*Hold]Holder {
	defer p.lock().Unlock()
	if now < p.nextLeakSearch && !wait.IsFake(now) {
		return nil
	}
	suspects := make(map[*Hold]Holder)
	for h := range p.holds.all {
		if !h.isLeaked && p.isSuspect(h) {
			suspects[h] = h.Holder
		}
	}
	return suspects
}

// clearRunning deletes the suspects that a running job may release, and returns how many goroutines it has listed.
// An uninstrumented build cannot list them, and so suspects only the goroutine that has started the request.
func (p *Pool) clearRunning(suspects map[*Hold]Holder) (listed int) {
	if !hook.Present() {
		for h, holder := range suspects {
			if !holder.request.IsAbandonedBy(holder.goroutine) {
				delete(suspects, h)
			}
		}
		return 0
	}
	byGoroutine, byTrace := make(map[uint64][]*Hold), make(map[[16]byte][]*Hold)
	for h, holder := range suspects {
		byGoroutine[holder.goroutine] = append(byGoroutine[holder.goroutine], h)
		byTrace[holder.request.Trace] = append(byTrace[holder.request.Trace], h)
	}
	// The goroutine that started a request continues with other work, as on a keep-alive connection.
	clearFor := func(g goroutine.Live, holds []*Hold) {
		for _, h := range holds {
			if holder, found := suspects[h]; found && holder.request.Owner() != g.Number {
				delete(suspects, h)
			}
		}
	}
	isSemaphore := p.subject.Load().Lock.Kind == wait.Semaphore
	goroutine.EachLive(func(g goroutine.Live) {
		listed++
		clearFor(g, byGoroutine[g.Number])
		if holds := byTrace[g.Trace]; holds != nil && callsite.StartsJob(g.Creator, isSemaphore) {
			clearFor(g, holds)
		}
	})
	return listed
}
