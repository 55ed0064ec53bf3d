package locks

import (
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/spin"
)

const (
	shardBits = 6
	// maxSpares bounds each list of spare values in a shard. The monitor empties the lists at each scan.
	maxSpares = 1024
)

// A shard is one part of the table of contended locks. Its lock guards all that it leads to.
type shard struct {
	mu spin.Lock
	// openHolds counts the sync locks whose next unlock is of interest. Other unlocks pass by without taking mu.
	openHolds atomic.Int32
	// timedLocks does the same for an acquisition that overtakes the waiters.
	timedLocks atomic.Int32
	// missedUnlock is when an unlock last had to pass by because mu was taken.
	missedUnlock atomic.Int64

	locks   map[uintptr]*contention
	backlog backlog

	// A sync.Pool would take a sync lock.
	spareWaiters     spares[waiter]
	spareContentions spares[contention]

	_ [64]byte // keeps the next shard off this one's cache lines
}

var shards [1 << shardBits]shard

// shardOf spreads addresses by Fibonacci hashing.
func shardOf(lock uintptr) *shard {
	return &shards[uint64(lock)*0x9e3779b97f4a7c15>>(64-shardBits)]
}

// add makes the state of a lock that nobody was waiting for.
func (s *shard) add(lock uintptr) *contention {
	c := s.spareContentions.take()
	c.shard, c.lock = s, lock
	if s.locks == nil {
		s.locks = make(map[uintptr]*contention)
	}
	s.locks[lock] = c
	return c
}

// remove forgets a lock whose last waiter has left. Its address may belong to another lock next.
func (s *shard) remove(c *contention) {
	c.endHold()
	delete(s.locks, c.lock)
	*c = contention{history: c.history.emptied()}
	s.spareContentions.put(c)
}

// recycle keeps a waiter for use by another wait. The stack is left, since clearing it takes time and it holds no pointer.
func (s *shard) recycle(w *waiter) {
	w.waiterState = waiterState{}
	s.spareWaiters.put(w)
}

// shrink gives back the memory that a burst of contention has left.
func (s *shard) shrink() {
	s.spareWaiters, s.spareContentions = nil, nil
	if len(s.locks) == 0 {
		s.locks = nil
	}
	if s.backlog.isEmpty() {
		s.backlog = backlog{}
	}
}

// spares is a list of values that can be used again.
type spares[T any] []*T

func (s *spares[T]) take() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	value := (*s)[last]
	(*s)[last] = nil
	*s = (*s)[:last]
	return value
}

func (s *spares[T]) put(value *T) {
	if len(*s) < maxSpares {
		*s = append(*s, value)
	}
}
