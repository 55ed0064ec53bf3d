package sampler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A ledger is a Tracer's sums by stack, and the part of it that does not depend on the objects' type.
type ledger struct {
	stacks map[string]*stack // those that have had live objects lately
	key    []byte            // reused
	past   emit.AllocTotals  // what was allocated by stacks that are forgotten
	idle   int               // the number of stacks with no live object

	tracked, freed, overflowed, untracked int64
}

// A stack is stored once for all its objects.
type stack struct {
	pcs             []uintptr
	resolved        []Frame // nil until needed
	site            callsite.Site
	live, allocated emit.Amount
}

func (s *stack) frames() []Frame {
	if s.resolved == nil {
		s.resolved = goFrames(s.pcs)
	}
	return s.resolved
}

func newLedger() ledger {
	return ledger{stacks: make(map[string]*stack), past: make(emit.AllocTotals)}
}

func (l *ledger) allocate(pcs []uintptr, size int64) *stack {
	l.key = appendKey(l.key[:0], pcs)
	s := l.stacks[string(l.key)]
	if s == nil {
		l.forgetIdle()
		s = &stack{pcs: slices.Clone(pcs)}
		s.site = callsite.Application(s.pcs)
		l.stacks[string(l.key)] = s
	} else if s.live.Objects == 0 {
		l.idle--
	}
	l.tracked++
	s.live.Objects, s.live.Bytes = s.live.Objects+1, s.live.Bytes+size
	s.allocated.Objects, s.allocated.Bytes = s.allocated.Objects+1, collect.Sum(s.allocated.Bytes, size)
	return s
}

func (l *ledger) free(s *stack, size int64) {
	l.freed++
	s.live.Objects--
	s.live.Bytes -= size
	if s.live.Objects == 0 {
		l.idle++
	}
}

// forgetIdle bounds the stacks by the live objects: recursion can make new ones without end.
func (l *ledger) forgetIdle() {
	if l.idle < len(l.stacks)/2+1024 {
		return
	}
	for key, s := range l.stacks {
		if s.live.Objects == 0 {
			l.past.Add(s.site, s.allocated)
			delete(l.stacks, key)
		}
	}
	l.idle = 0
}

func (l *ledger) snapshot() Snapshot {
	out := Snapshot{Tracked: l.tracked, Freed: l.freed, Overflowed: l.overflowed, Untracked: l.untracked}
	stacks := slices.SortedFunc(maps.Values(l.stacks), func(a, b *stack) int {
		return cmp.Or(cmp.Compare(b.live.Bytes, a.live.Bytes), slices.Compare(a.pcs, b.pcs))
	})
	for _, s := range stacks {
		if s.live.Objects > 0 {
			out.Live = append(out.Live, Group{slices.Clone(s.frames()), s.live.Objects, s.live.Bytes})
		}
	}
	return out
}

func (l *ledger) observe(ps *collect.Points, reporter *emit.AllocReporter) {
	allocated, live := maps.Clone(l.past), make(emit.AllocTotals)
	for _, s := range l.stacks {
		allocated.Add(s.site, s.allocated)
		if s.live.Objects > 0 {
			live.Add(s.site, s.live)
		}
	}
	reporter.Allocated(ps, allocated)
	reporter.Retained(ps, live)
}
