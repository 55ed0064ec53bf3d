package emit

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

var epoch = time.Now()

// Now reads the monotonic clock alone, which costs half as much as [time.Now].
func Now() time.Duration { return time.Since(epoch) }

// A Slot shows one wait in progress to collections, which so never touch the lock itself.
type Slot struct {
	start  atomic.Int64
	series atomic.Pointer[Series] // nil while the slot is free
	_      [48]byte               // a cache line of its own
}

// slots lists every slot. The pointers are weak, so that the list shrinks with the pool.
var slots struct {
	sync.Mutex
	all     []weak.Pointer[Slot]
	pruneAt int
}

var slotPool = sync.Pool{New: func() any {
	s := new(Slot)
	slots.Lock()
	defer slots.Unlock()
	if len(slots.all) >= slots.pruneAt {
		slots.all = slices.DeleteFunc(slots.all, func(p weak.Pointer[Slot]) bool { return p.Value() == nil })
		slots.pruneAt = 2*len(slots.all) + 64
	}
	slots.all = append(slots.all, weak.Make(s))
	return s
}}

// Begin marks a wait that began at start, by [Now], as in progress.
func (s *Series) Begin(start time.Duration) *Slot {
	if !s.watched.Load() {
		s.watched.Store(true)
	}
	slot := slotPool.Get().(*Slot)
	slot.start.Store(int64(start))
	slot.series.Store(s)
	return slot
}

// End marks the wait as over. The slot must not be used again.
func (s *Slot) End() {
	s.series.Store(nil)
	slotPool.Put(s)
}

type progress struct {
	waiters int64
	oldest  time.Duration
}

func inProgress() map[*Series]progress {
	slots.Lock()
	all := slices.Clone(slots.all)
	slots.Unlock()

	now := Now()
	found := make(map[*Series]progress)
	for _, pointer := range all {
		slot := pointer.Value()
		if slot == nil {
			continue
		}
		// If the slot is reused between the two loads, the start is too late, never too early.
		if s := slot.series.Load(); s != nil {
			p := found[s]
			found[s] = progress{p.waiters + 1, max(p.oldest, now-time.Duration(slot.start.Load()))}
		}
	}
	return found
}
