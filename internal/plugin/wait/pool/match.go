package pool

import (
	"cmp"
	"iter"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// A semaphore's release does not identify its acquisition. It is matched to the holds of the same goroutine, or else
// to the merged holds of the same function, to those of the same trace, or to all. If that leaves several callers,
// the holds are disowned: their weight stays held, but has no known holder.

// A formerHolder has a disowned hold. Its release does not make later holds ambiguous.
type formerHolder struct {
	goroutine uint64
	trace     [16]byte
}

func traceOf(span *goroutine.Span) (trace [16]byte) {
	if span != nil {
		trace = span.Trace
	}
	return trace
}

// Release releases some weight that the calling goroutine, or any other, has taken.
func (p *Pool) Release(weight int64) {
	if weight <= 0 {
		return
	}
	self, trace := goroutine.Number(), traceOf(goroutine.Inherited())
	isTraced := trace != [16]byte{}
	sameGoroutine := func(h *Hold) bool { return h.goroutine == self }
	sameTrace := func(h *Hold) bool { return isTraced && traceOf(h.span) == trace }
	// A goroutine that has leaked a hold may then serve other requests, as on a keep-alive connection.
	sameRequest := func(h *Hold) bool { return sameGoroutine(h) && sameTrace(h) }
	all := func(*Hold) bool { return true }
	isSelf := func(f formerHolder) bool { return f.goroutine == self || isTraced && f.trace == trace }

	var stack *callsite.Stack
	if p.hasMerged.Load() {
		stack = callsite.Capture()
		stack.Caller() // so that callers can be compared under the lock
	}
	sameFunction := func(h *Hold) bool { return h.members > 0 && stack.IsWithinCaller(h.stack) }

	defer p.lock().Unlock()
	if isTraced && p.releaseAmong(sameRequest, weight) {
		return
	}
	if p.releaseAmong(sameGoroutine, weight) || stack != nil && p.releaseAmong(sameFunction, weight) {
		return
	}
	if i := slices.IndexFunc(p.former, isSelf); i >= 0 {
		p.former = slices.Delete(p.former, i, i+1)
		p.releaseUnmatched(weight)
		return
	}
	if p.releaseAmong(sameTrace, weight) {
		return
	}
	if p.unmatched > 0 || !p.releaseAmong(all, weight) {
		p.disown(all, weight)
	}
}

// releaseAmong releases weight from the holds that match, and reports whether those had enough.
func (p *Pool) releaseAmong(matches func(*Hold) bool, weight int64) bool {
	var (
		first                        *Hold
		held                         int64
		severalCallers, severalSpans bool
	)
	for h := range p.holds.matching(matches) {
		first = cmp.Or(first, h)
		held += h.weight
		severalCallers = severalCallers || !h.stack.SameCaller(first.stack)
		severalSpans = severalSpans || h.span != first.span
	}
	if held < weight {
		return false
	}
	if severalCallers && held > weight {
		p.disown(matches, weight)
		return true
	}
	spanIsUnsure := severalSpans && held > weight
	for h := range p.holds.matching(matches) {
		part := min(weight, h.weight)
		if part > 0 {
			p.detectHandOff(h)
		}
		if spanIsUnsure {
			h.span, h.request = nil, nil
		}
		weight -= part
		p.reduce(h, part)
	}
	return true
}

// disown forgets the holders of the holds that match, since a release may be for any of them.
func (p *Pool) disown(matches func(*Hold) bool, released int64) {
	for h := range p.holds.matching(matches) {
		if len(p.former) == maxListed {
			p.former = slices.Delete(p.former, 0, 1)
		}
		p.former = append(p.former, formerHolder{h.goroutine, traceOf(h.span)})
		p.unmatched += h.weight
		h.span, h.request = nil, nil
		p.reduce(h, h.weight)
	}
	p.releaseUnmatched(released)
}

func (p *Pool) releaseUnmatched(weight int64) {
	if p.unmatched = max(p.unmatched-weight, 0); p.unmatched == 0 {
		p.former = nil
	}
}

// matching is like all, for the holds that match.
func (l *holdList) matching(matches func(*Hold) bool) iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) {
		for h := range l.all {
			if matches(h) && !yield(h) {
				return
			}
		}
	}
}
