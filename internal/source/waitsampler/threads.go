package waitsampler

import (
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A Wait is one thread's wait inside a compiler. Its times are good to one sampling period.
type Wait struct {
	Thread     int
	Start, End time.Time
	// Entered is when the thread began the compilation that had to wait.
	Entered time.Time
}

// IsLong reports whether the wait is worth a span. The ends of a shorter one are too uncertain.
func (w *Wait) IsLong() bool { return w.End.Sub(w.Start) >= 50*time.Millisecond }

// Span describes the span of a wait for the lock of a process.
func (w *Wait) Span(lock *runtimes.Lock, pid int) emit.SampledWait {
	return emit.SampledWait{Lock: lock.Name, PID: pid, Thread: w.Thread, Start: w.Start, End: w.End}
}

// maxEnded bounds the waits that have not been taken. Past that, their time is still counted.
const maxEnded = 4096

// threads follows those that are inside a compiler. The zero value has seen none.
type threads struct {
	inside     map[int]*Wait // by thread; Start is zero while it does not wait
	lastInside time.Time
	ended      []Wait
}

// see takes the threads of one look. Whatever has changed did so, on average, halfway since the look before.
func (t *threads) see(present []runtimes.Thread, now time.Time, elapsed time.Duration) {
	changed := now.Add(-elapsed / 2)
	for id, w := range t.inside {
		if !slices.ContainsFunc(present, func(thread runtimes.Thread) bool { return thread.ID == id }) {
			t.end(w, changed)
			delete(t.inside, id)
		}
	}
	for _, thread := range present {
		t.lastInside = now
		w := t.enter(thread.ID, changed)
		switch {
		case thread.State == runtimes.Compiling:
			t.end(w, changed)
		case !w.Start.IsZero(): // It goes on waiting.
		case thread.State == runtimes.WaitingToStart: // It may have finished another compilation unseen.
			w.Start, w.Entered = changed, changed
		default:
			w.Start = changed
		}
	}
}

func (t *threads) enter(id int, at time.Time) *Wait {
	if t.inside == nil {
		t.inside = make(map[int]*Wait)
	}
	if t.inside[id] == nil {
		t.inside[id] = &Wait{Thread: id, Entered: at}
	}
	return t.inside[id]
}

func (t *threads) end(w *Wait, at time.Time) {
	if !w.Start.IsZero() && len(t.ended) < maxEnded {
		t.ended = append(t.ended, Wait{w.Thread, w.Start, at, w.Entered})
	}
	w.Start = time.Time{}
}

func (t *threads) endAll(at time.Time) {
	for _, w := range t.inside {
		t.end(w, at)
	}
	clear(t.inside)
}
