package mutex

import (
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
)

// A sync lock has no field for the start of its current hold. While someone waits for the lock, that time is
// kept in a hash table by the lock's address. A lock whose bucket is full loses its holders, but no wait.

// A state is what a lock has been since the time in its stamp.
type state uint64

const (
	unknown state = iota
	free
	held
	heldShared
)

// A stamp packs, from the high bits down: a tag from the hash of a lock's address, a state, and the low
// bits of a time. It is one word so that it needs no lock. The zero stamp belongs to no lock.
type stamp uint64

const (
	timeBits, timeUnitBits = 44, 4 // which gives 78 hours, to 16 ns
	stateBits, tagBits     = 2, 64 - timeBits - stateBits
	bucketBits             = 10
)

func (s stamp) state() state { return state(s>>timeBits) & (1<<stateBits - 1) }
func (s stamp) tag() uint64  { return uint64(s) >> (timeBits + stateBits) }

// since returns the stamp's time, given a time that is later by less than half of the range.
func (s stamp) since(now time.Duration) time.Duration {
	const unused = 64 - timeBits
	units := int64(now) >> timeUnitBits
	elapsed := (units - int64(s)) << unused >> unused
	return time.Duration(units-elapsed) << timeUnitBits
}

// A bucket has the stamps of the locks that hash to it, and the hold rate of the one that was last released.
// It is one cache line, since each line that moves between cores lengthens the critical section.
type bucket struct {
	// quiet is the address of a lock that calls the hook only where a goroutine parks
	// or has parked, or acquires it with no woken waiter on the way. Package sync reads it.
	quiet  atomic.Uint64
	stamps [3]atomic.Uint64

	paced     atomic.Uint64 // the address of the lock that the next three fields describe
	lap       atomic.Int64  // the holds since lapStart: their summed time, above their number
	lapStart  atomic.Int64
	busyUntil atomic.Int64
}

// A table has the size and the hash of [hook.Table].
type table [1 << bucketBits]bucket

// An entry is one lock's view of a table.
type entry struct {
	*bucket
	lock, tag uint64
}

func (t *table) entryOf(lock uintptr) entry {
	hash := park.Spread(uint64(lock), bucketBits+tagBits)
	return entry{&t[hash>>tagBits], uint64(lock), hash & (1<<tagBits - 1)}
}

// wake makes the lock's next unlock call the hook, and reports whether the lock was quiet.
func (en entry) wake() bool { return en.quiet.Load() == en.lock && en.quiet.CompareAndSwap(en.lock, 0) }

func (en entry) stamp(s state, now time.Duration) stamp {
	return stamp(en.tag<<(timeBits+stateBits) | uint64(s)<<timeBits | uint64(now)>>timeUnitBits&(1<<timeBits-1))
}

// find returns the lock's stamp and its index. If it has none, the stamp is 0.
func (en entry) find() (index int, found stamp) {
	for i := range en.stamps {
		if s := stamp(en.stamps[i].Load()); s != 0 && s.tag() == en.tag {
			return i, s
		}
	}
	return 0, 0
}

// replace changes the stamp that find has returned, or adds one. It fails if it loses a race, or the bucket is full.
func (en entry) replace(index int, old, next stamp) bool {
	if old == 0 && next != 0 {
		index, old = en.findSlot()
	}
	if old == next {
		return true
	}
	return index >= 0 && en.stamps[index].CompareAndSwap(uint64(old), uint64(next))
}

// findSlot returns an empty slot, or else one that only records that another lock is free.
// It returns -1 if the lock has been given a stamp meanwhile, since a second stamp would outlast its hold.
func (en entry) findSlot() (index int, old stamp) {
	for _, wanted := range [...]state{unknown, free} {
		for i := range en.stamps {
			switch s := stamp(en.stamps[i].Load()); {
			case s != 0 && s.tag() == en.tag:
				return -1, 0
			case s.state() == wanted:
				return i, s
			}
		}
	}
	return -1, 0
}

// countHold counts a finished hold. A lock with short and frequent holds is marked
// as busy for a while, since timing each hold would take about as long as the hold.
func (en entry) countHold(length, now time.Duration) {
	const (
		holds, countBits = 32, 8
		shortHold        = time.Microsecond
		shortCycle       = 4 * time.Microsecond
		busyFor          = 4 * time.Millisecond
	)
	if en.paced.Load() != en.lock {
		en.paced.Store(en.lock)
		en.busyUntil.Store(0)
	} else if lap := en.lap.Add(int64(length)<<countBits + 1); lap%(1<<countBits) < holds {
		return
	} else if lap>>countBits < int64(holds*shortHold) && int64(now)-en.lapStart.Load() < int64(holds*shortCycle) {
		en.busyUntil.Store(int64(now + busyFor))
	}
	en.lap.Store(0)
	en.lapStart.Store(int64(now))
}

func (en entry) isBusy(now time.Duration) bool {
	return int64(now) < en.busyUntil.Load() && en.paced.Load() == en.lock
}
