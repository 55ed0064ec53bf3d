package launch

import (
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
)

// An episode holds the compilations, and the phases of the threads, since Julia's compiler was last idle.
//
// Julia reports a compilation only at its end, and without its thread. The wait sampler knows the threads, and the
// names of their outermost methods. The two are joined by those names and by their times, once all have ended.
type episode struct {
	compilations []*compilation
	phases       []*phase
}

// A compilation is a compilation whose end time is known from the jitdump.
type compilation struct {
	*replay.Compilation
	function string
	code     code
	thread   uint32 // the kernel's thread ID, or 0 unless it was sampled as a thread's outermost
	children []*compilation
}

// A phase is a sampled phase of a thread, with the compilation that the thread was running.
type phase struct {
	waitsampler.Phase
	of *compilation // nil if it is not known, or has no statement
}

func (e *episode) size() int { return len(e.compilations) + len(e.phases) }

// overlap returns the time that p shares with an interval. It is negative if they are disjoint.
func (p *phase) overlap(start, end time.Time) time.Duration {
	return min(end.Sub(p.Start), p.End.Sub(start), end.Sub(start), p.End.Sub(p.Start))
}

// isNamed reports whether c may compile the named method. A closure's name has a suffix, and an operator is quoted.
func (c *compilation) isNamed(method string) bool {
	if strings.ContainsAny(c.function, `#:"`) {
		return strings.Contains(c.function, method)
	}
	return c.function == method || strings.HasSuffix(c.function, "."+method)
}

// findCompilations assigns each phase to the compilation of its method that overlaps it most.
func (e *episode) findCompilations() {
	// On a busy machine, a compilation's thread can be rescheduled this long after another thread has linked its code.
	const maxLag = 150 * time.Millisecond
	for _, p := range e.phases {
		most := -maxLag
		for _, c := range e.compilations {
			isFree := c.thread == 0 || c.thread == p.KernelID // Several threads can compile one method at once.
			shared := p.overlap(c.Start(), c.End)
			if c.thread == p.KernelID && shared > 0 {
				shared *= 2
			}
			if p.Method != "" && isFree && shared > most && c.isNamed(p.Method) {
				p.of, most = c, shared
			}
		}
		if p.of != nil {
			p.of.thread = p.KernelID
		}
	}
}

// holding returns the compilation that blocked a thread for most of its wait, or nil.
func (e *episode) holding(wait *phase) *compilation {
	blocking := runtimes.HoldingLock
	if wait.State == runtimes.WaitingForCode {
		blocking = runtimes.MakingCode
	}
	blocked := make(map[*compilation]time.Duration)
	for _, p := range e.phases {
		if p.of == nil || p.State != blocking {
			continue
		}
		blocked[p.of] += max(p.overlap(wait.Start, wait.End), 0)
	}
	var worst *compilation
	most := wait.End.Sub(wait.Start) / 2
	for c, shared := range blocked {
		if shared > most {
			worst, most = c, shared
		}
	}
	return worst
}

// encloses reports whether inner is certain to have run as a part of outer: within its time, and on its thread.
func (e *episode) encloses(outer, inner *compilation) bool {
	const (
		// The trace rounds to 0.1 ms. LLVM takes longer than minGap, so ends that are closer were linked together.
		rounding, minGap = 500 * time.Microsecond, time.Millisecond
		// A start is computed from the end, and is too early if the thread was preempted just after linking.
		// A compilation that ended this soon after the start may have come before it.
		startError = 25 * time.Millisecond
	)
	isWithin := outer.Start().Sub(inner.Start()) < rounding && outer.End.Sub(inner.End) >= minGap &&
		inner.End.Sub(outer.Start()) >= startError
	if !isWithin || inner.thread != 0 {
		return false
	}
	// Nesting happens in inference, under the compiler's lock.
	isSampledAround := func(p *phase) bool {
		return p.of == outer && p.State == runtimes.HoldingLock && p.KernelID == inner.code.linker &&
			p.Start.Before(inner.Start()) && p.End.After(inner.End)
	}
	return slices.ContainsFunc(e.phases, isSampledAround) || e.ranAlone(outer, inner.code.linker)
}

// ranAlone reports whether no thread but the given one was in the compiler during c. Only then is the thread that
// linked some code also the thread that compiled it: of several threads, the last to finish links the code of all.
func (e *episode) ranAlone(c *compilation, thread uint32) bool {
	isConcurrent := func(other *compilation) bool {
		return other.code.linker != thread && other.End.After(c.Start()) && other.Start().Before(c.End)
	}
	isOtherThread := func(p *phase) bool { return p.KernelID != thread && p.overlap(c.Start(), c.End) > 0 }
	return !slices.ContainsFunc(e.compilations, isConcurrent) && !slices.ContainsFunc(e.phases, isOtherThread)
}

// nest returns the outermost compilations.
func (e *episode) nest() (outermost []*compilation) {
	slices.SortStableFunc(e.compilations, func(a, b *compilation) int { return a.End.Compare(b.End) })
	for _, c := range e.compilations {
		outermost = slices.DeleteFunc(outermost, func(earlier *compilation) bool {
			isChild := e.encloses(c, earlier)
			if isChild {
				c.children = append(c.children, earlier)
			}
			return isChild
		})
		outermost = append(outermost, c)
	}
	return outermost
}

// emit sends a tree in the order of a compile trace, in which a parent follows its children.
func (c *compilation) emit(to Sink, level int) {
	for _, child := range c.children {
		child.emit(to, level+1)
	}
	c.Level, c.HasLevel, c.Nested = level, true, level > 0
	to.Compilation(c.Compilation)
}

// end sends the episode's compilations and long waits, and empties it.
func (e *episode) end(to Sink, lock *runtimes.Lock, pid int) {
	e.findCompilations()
	for _, c := range e.nest() {
		c.emit(to, 0)
	}
	for _, p := range e.phases {
		if !p.IsLongWait() {
			continue
		}
		item := &replay.CompileWait{SampledWait: p.Span(lock, pid)}
		if p.of != nil {
			item.Waiting = p.of.Compilation
		}
		if holding := e.holding(p); holding != nil {
			item.Holding = holding.Compilation
		}
		to.Wait(item)
	}
	*e = episode{}
}
