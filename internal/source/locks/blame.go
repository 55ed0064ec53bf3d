package locks

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A culprit is a caller's part in one wait. The zero value is nobody.
type culprit struct {
	caller  caller
	longest *hold
	share   float64
	count   int
}

// blame returns whoever took more than half of a wait that has just ended: one hold, or the holds of one caller.
// More than half makes the answer unique, and leaves a convoy of many callers without one.
func (h *history) blame(w *waiter) culprit {
	if !w.baseline.taken {
		return culprit{}
	}
	wait := w.end - w.start
	var worst culprit
	for i := range h.accounts {
		a := &h.accounts[i]
		longest := a.longestWithin(w.start)
		if longest == nil {
			continue
		}
		held, count := w.baseline.since(i, a.total)
		alone := longest.overlap(w.start)
		// A hold that is nearly all of the wait stands by itself. So does one whose caller is not known.
		if 10*alone > 9*wait || alone > held || a.caller.function == "" {
			held, count = alone, longest.count
		}
		share := min(float64(held)/float64(wait), 1)
		if share > max(worst.share, 0.5) {
			worst = culprit{a.caller, longest, share, count}
		}
	}
	return worst
}

// longestWithin returns the hold that took most of a wait, or nil if none was during it.
func (a *account) longestWithin(waitStart time.Duration) (longest *hold) {
	var most time.Duration
	for i := range a.longest {
		if overlap := a.longest[i].overlap(waitStart); overlap > most {
			longest, most = &a.longest[i], overlap
		}
	}
	return longest
}

// since returns what the account at the given index has gained during the wait.
func (b *baseline) since(index int, now total) (held time.Duration, count int) {
	held, count = now.time, now.count
	if index < len(b.totals) && b.totals[index].serial == now.serial {
		held -= b.totals[index].time
		count -= b.totals[index].count
	}
	if b.firstAccount == now.serial {
		held -= b.missed
	}
	return held, count
}

// cause returns the nearest sampled span along the chain of holders, if there is one.
func (c culprit) cause() trace.SpanContext {
	switch h := c.longest; {
	case h != nil && emit.Sampled(h.span):
		return h.span
	case h != nil && h.blocked != nil:
		return h.blocked.Cause
	}
	return trace.SpanContext{}
}

// describe returns a copy that outlives the history, or nil for nobody.
func (c culprit) describe() *emit.Holder {
	h := c.longest
	if h == nil {
		return nil
	}
	holder := &emit.Holder{
		Mode:   h.mode,
		Span:   h.span,
		Stack:  slices.Clone(h.stack.PCs()),
		Caller: c.caller.inProgram(),
		Share:  c.share,
		Count:  c.count,
	}
	if h.blocked != nil {
		holder.BlockedOn, holder.Cause = h.blocked.Lock, h.blocked.Cause
	}
	return holder
}
