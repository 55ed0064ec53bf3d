package wait

import (
	"math/bits"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// A Hold is an interval in which one holder had a lock, or some of a pool's slots.
//
// Holds are sampled on a grid of time, as by a profiler. A hold of at least one step is always kept.
// A shorter one is kept if it covers a point of the grid, and then represents the whole step.
type Hold struct {
	Start, End time.Duration
	// Weight is the number of slots, and 1 for a mutex. It is 0 for an interval in which a mutex had no holder.
	Weight int64
	// Stack is where a mutex was unlocked, or where any other resource was acquired.
	Stack         *callsite.Stack
	Span, Request *goroutine.Span
	// Goroutine is the number of the goroutine that has an open hold, or 0 if that is unknown.
	Goroutine uint64
	// Waited is the slow wait that the holder's goroutine has had under its span, if any.
	Waited   *goroutine.SlowWait
	Mode     Mode
	IsLeaked bool // as for [Holder]
	// IsStarved is true if the holder mostly waited for a CPU, so that no wait is attributed to it.
	IsStarved bool
	// IsOpen is true if a pool's hold continues past End.
	IsOpen bool
	// Merged is the number of a pool's holds that this one represents, or 0 for a single hold.
	Merged int32
	// LeakedAt is when a pool's hold became a leak. It is not reported as one for a wait that ended earlier.
	LeakedAt time.Duration

	grid  uint8 // The hold is a sample that represents 1<<grid nanoseconds. It is 0 for an exact hold.
	scale uint8 // A pool's grid is coarser by this many doublings, since each point samples all its slots.
	key   uintptr
}

// finestGrid gives steps of 16 µs. The grid gets up to maxWidening doublings coarser as a row fills.
const finestGrid, maxWidening = 14, 4

// MayBeSampled reports whether a hold can be kept at all. If not, its stack need not be captured.
func MayBeSampled(start, end time.Duration) bool { return start>>finestGrid < end>>finestGrid }

// EndingHold describes a hold of a mutex that the calling goroutine ends now, under the given span.
func EndingHold(mode Mode, span *goroutine.Span, start, end time.Duration) Hold {
	return Hold{
		Start: start, End: end, Weight: 1, Mode: mode, Stack: callsite.Capture(), Span: span, Waited: span.SlowWait(),
		IsStarved: WasStarved(end - start),
	}
}

// WasStarved reports whether the calling goroutine has had no CPU for nearly all of a hold of the given length.
func WasStarved(d time.Duration) bool { return d >= time.Millisecond && goroutine.Starvation(d) >= 0.9 }

// AddHold reports a hold during which another goroutine waited. The capacity is 0 for a mutex.
//
// It never parks or yields: sync.Pool unlocks a Mutex while its goroutine is pinned to a processor.
func (e *Engine) AddHold(key uintptr, capacity int64, h *Hold) {
	const maxScale = 4
	h.key, h.scale = key, uint8(min(max(bits.Len64(uint64(capacity))-1, 0), maxScale))
	if !h.resample(finestGrid) || !e.measures(h.Start) {
		return
	}
	row := tryLockRow(key)
	if row == nil {
		return
	}
	if queued := len(row.holds); queued < maxHolds && h.resample(finestGrid+min(queued>>9, maxWidening)) {
		row.holds = append(row.holds, *h)
		if queued+1 == wakeAtHolds {
			e.wake()
		}
	}
	row.unlock()
}

// AddFreeTime reports an interval in which a mutex had waiters, but no holder.
func (e *Engine) AddFreeTime(key uintptr, start, end time.Duration) {
	if MayBeSampled(start, end) {
		e.AddHold(key, 0, &Hold{Start: start, End: end})
	}
}

// resample reports whether h is kept on a grid with steps of 1<<grid, and makes h a sample if it is shorter than one.
// The points of a coarser grid are among those of a finer one, so a sample can be thinned again without bias.
func (h *Hold) resample(grid int) bool {
	grid += int(h.scale)
	if h.length() >= 1<<grid {
		return true
	}
	if h.Start>>grid >= h.End>>grid {
		return false
	}
	h.grid = max(h.grid, uint8(grid))
	return true
}

func (h *Hold) length() time.Duration { return h.End - h.Start }

// within returns the time that h represents between start and end, and its own overlap with that interval.
func (h *Hold) within(start, end time.Duration) (estimate, own time.Duration) {
	own = max(min(h.End, end)-max(h.Start, start), 0)
	if h.grid == 0 {
		return own, own
	}
	step := time.Duration(1) << h.grid
	if point := h.End &^ (step - 1); start < point && point <= end {
		return step, own
	}
	return 0, 0
}
