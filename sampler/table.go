package sampler

import (
	"maps"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"go.opentelemetry.io/otel/trace"
)

const (
	// shardSize is about the number of objects in each shard of a full table.
	shardSize = 256
	maxShards = 1 << 16
	// stepSize is the number of objects and shards after which a step of the sweep ends.
	stepSize = 192
)

// A table holds a Tracer's objects, and updates the totals as they are allocated, survive and are freed.
//
// It is divided into small shards, so that no lock is held for long and no step of the sweep is large.
// A shard exists only while it has objects. A shard's lock is taken before those of the table and the totals.
type table[T any] struct {
	totals  *tracerTotals
	cohort  atomic.Pointer[cohort] // that new objects join; nil if the next object starts one
	sweptIn atomic.Uint64          // the number of garbage collections at the last whole sweep

	mu     sync.Mutex
	shards map[uint64]*shard[T]

	// The steps visit each shard once after each garbage collection.
	stepping sync.Mutex
	pending  []*shard[T] // the rest of the round
	roundOf  uint64      // the number of garbage collections when the round began
}

type shard[T any] struct {
	key uint64

	mu      sync.Mutex
	objects map[uintptr]object[T] // by address: heap objects do not move; nil once the shard is removed
	peak    int                   // the most that this map has held
	sweptIn uint64                // the number of garbage collections at its last sweep
}

type object[T any] struct {
	pointer weak.Pointer[T]
	stack   *stack
	span    *trace.SpanContext // nil if there is none
	cohort  *cohort            // nil once the object has survived a garbage collection
	size    int64
	time    int64 // Unix nanoseconds
}

// shardKey keeps the objects of each kilobyte together, for cache locality, and scatters the kilobytes.
func (t *table[T]) shardKey(p *T) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	shards := min(1+t.totals.maxObjects/shardSize, maxShards)
	key, _ := bits.Mul64(uint64(address(p)>>10)*goldenRatio, uint64(shards))
	return key
}

// lockShard returns the shard with the given key, locked. It makes the shard if there is none.
func (t *table[T]) lockShard(key uint64) *shard[T] {
	for {
		t.mu.Lock()
		s := t.shards[key]
		if s == nil {
			if t.shards == nil {
				t.shards = make(map[uint64]*shard[T])
			}
			s = &shard[T]{key: key, objects: make(map[uintptr]object[T])}
			t.shards[key] = s
		}
		t.mu.Unlock()

		s.mu.Lock()
		if s.objects != nil {
			return s
		}
		s.mu.Unlock() // a sweep has just removed it
	}
}

func (t *table[T]) allShards() []*shard[T] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.AppendSeq(make([]*shard[T], 0, len(t.shards)), maps.Values(t.shards))
}

// add keeps o as the record of *p, unless that has one, or the Tracer is full or no longer collecting.
func (t *table[T]) add(p *T, o object[T], pcs []uintptr) {
	s := t.lockShard(t.shardKey(p))
	defer s.mu.Unlock()
	if old, isTaken := s.objects[address(p)]; isTaken {
		if old.pointer == o.pointer {
			return
		}
		t.forget(s, address(p), old) // its memory has been used again
	}
	o.stack = t.totals.allocate(pcs, o.size)
	if o.stack == nil {
		return
	}
	if o.cohort = t.cohort.Load(); o.cohort == nil || o.cohort.isCollected() {
		o.cohort = newCohort()
		t.cohort.Store(o.cohort)
	}
	s.objects[address(p)] = o
	s.peak = max(s.peak, len(s.objects))
}

func (t *table[T]) forget(s *shard[T], address uintptr, o object[T]) {
	if t.totals.free(o.stack, o.size, o.cohort == nil) {
		delete(s.objects, address)
	}
}

func (t *table[T]) find(p *T) (o object[T], found bool) {
	t.mu.Lock()
	s := t.shards[t.shardKey(p)]
	t.mu.Unlock()
	if s == nil {
		return o, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o = s.objects[address(p)]
	return o, o.pointer.Value() == p
}

// eachShard calls f with each shard locked. f returns the number of objects that it has examined.
func (t *table[T]) eachShard(f func(*shard[T]) int) {
	// This counts objects. A goroutine that is preempted in a shard would hold up Track for a whole time slice.
	const yieldEvery = 16 * shardSize
	seen := 0
	for _, s := range t.allShards() {
		s.mu.Lock()
		seen += f(s)
		s.mu.Unlock()
		if seen >= yieldEvery {
			seen = 0
			runtime.Gosched()
		}
	}
}

// sweep finds the objects that were freed or have survived. Only a garbage collection can change which those are.
func (t *table[T]) sweep() {
	t.cohort.Store(nil)
	if cycle := gcCycles(); t.sweptIn.Load() < cycle {
		t.eachShard(func(s *shard[T]) int { return t.sweepShard(s, cycle) })
		t.sweptIn.Store(cycle)
	}
}

// sweepStep does a small part of a sweep, unless another goroutine is doing one.
func (t *table[T]) sweepStep() {
	if !t.stepping.TryLock() {
		return
	}
	defer t.stepping.Unlock()
	t.cohort.Store(nil)
	cycle := gcCycles()
	for work := 0; work < stepSize; work++ {
		if len(t.pending) == 0 && t.roundOf < cycle {
			t.pending, t.roundOf = t.allShards(), cycle
		}
		if len(t.pending) == 0 {
			t.pending = nil
			return
		}
		if s := t.pending[0]; s.mu.TryLock() { // or else a whole sweep may have it, which Track must not wait for
			work += t.sweepShard(s, cycle)
			s.mu.Unlock()
		}
		t.pending = t.pending[1:]
	}
}

// sweepShard returns the number of objects that it has examined. The caller holds s.mu.
func (t *table[T]) sweepShard(s *shard[T], cycle uint64) (seen int) {
	if s.sweptIn >= cycle || s.objects == nil {
		return 0
	}
	s.sweptIn, seen = cycle, len(s.objects)
	for address, o := range s.objects {
		// The cohort comes first: if it is collected, the object's pointer is at least as up to date.
		wasTested := o.cohort != nil && o.cohort.isCollected()
		switch {
		case o.pointer.Value() == nil:
			t.forget(s, address, o)
		case wasTested:
			t.totals.retain(o.stack, o.size)
			o.cohort = nil
			s.objects[address] = o
		}
	}
	t.shrink(s)
	return seen
}

// shrink removes an empty shard, and gives back the memory of a map that is mostly empty. A map never does that itself.
func (t *table[T]) shrink(s *shard[T]) {
	switch n := len(s.objects); {
	case n == 0:
		s.objects = nil
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.shards, s.key)
	case n < s.peak/4:
		s.objects, s.peak = maps.Collect(maps.All(s.objects)), n
	}
}
