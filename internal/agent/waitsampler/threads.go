package waitsampler

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
)

// A Phase is an interval that one thread spent in one state inside a compiler, accurate to one sampling period.
type Phase struct {
	runtimes.Thread
	Start, End time.Time
}

// IsLongWait reports whether the phase is a wait that gets a span. The ends of a shorter wait are too uncertain.
func (p *Phase) IsLongWait() bool {
	return p.State.IsWait() && p.End.Sub(p.Start) >= 50*time.Millisecond
}

// Span describes the span of a wait for the lock of a process.
func (p *Phase) Span(lock *runtimes.Lock, pid int) emit.SampledWait {
	return emit.SampledWait{Lock: lock.Name, PID: pid, Thread: p.ID, Start: p.Start, End: p.End}
}

// continuesIn reports whether a later sample has found the thread still in this phase.
func (p *Phase) continuesIn(t runtimes.Thread) bool {
	mayBeSameMethod := p.Method == t.Method || p.Method == "" || t.Method == ""
	return p.ID == t.ID && p.State == t.State && mayBeSameMethod
}

// maxEnded bounds the phases that have not been taken. Past that, the time of waits is still counted.
const maxEnded = 4096

// threads tracks the threads that are inside a compiler. The zero value is ready to use.
type threads struct {
	open       []Phase
	ended      []Phase
	lastInside time.Time
}

// update is given the threads of one sample. Any change happened, on average, halfway since the previous sample.
func (t *threads) update(present []runtimes.Thread, now time.Time, elapsed time.Duration) {
	changed := now.Add(-elapsed / 2)
	var open []Phase
	for _, thread := range present {
		t.lastInside = now
		phase := Phase{Thread: thread, Start: changed}
		if i := slices.IndexFunc(t.open, func(p Phase) bool { return p.continuesIn(thread) }); i >= 0 {
			phase.Start, phase.Method = t.open[i].Start, cmp.Or(thread.Method, t.open[i].Method)
			t.open = slices.Delete(t.open, i, i+1)
		}
		open = append(open, phase)
	}
	t.endAll(changed)
	t.open = open
}

func (t *threads) endAll(at time.Time) {
	for _, phase := range t.open {
		if phase.End = at; len(t.ended) < maxEnded {
			t.ended = append(t.ended, phase)
		}
	}
	t.open = nil
}
