package sampler

import (
	"maps"
	"math/bits"
	"runtime"
	"sync"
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

// A table holds a Tracer's objects, and tells its ledger of those that come and go.
//
// It is cut into small shards, so that no lock is held for long and no step of the sweep is large.
// A shard's lock is taken before the ledger's.
type table[T any] struct {
	ledger *ledger
	shards []shard[T]

	// The steps go once round the shards after each garbage collection.
	stepping sync.Mutex
	cycle    uint64 // the number of garbage collections at the latest step
	next     int    // the index of a shard
	left     int    // the number of shards until the round is complete
}

type shard[T any] struct {
	mu      sync.Mutex
	objects map[uintptr]object[T] // by address: heap objects do not move
	peak    int                   // the most that this map has held
	sweptIn uint64                // the number of garbage collections at its last sweep
}

type object[T any] struct {
	pointer weak.Pointer[T]
	stack   *stack
	span    *trace.SpanContext // nil if there is none
	size    int64
	time    int64 // Unix nanoseconds
}

func (t *table[T]) init(l *ledger) {
	t.ledger = l
	t.shards = make([]shard[T], min(1+l.maxObjects/shardSize, maxShards))
}

// shardOf keeps the objects of each kilobyte together, which is kind to the cache, and scatters the kilobytes.
func (t *table[T]) shardOf(p *T) *shard[T] {
	const goldenRatio = 0x9e3779b97f4a7c15
	i, _ := bits.Mul64(uint64(address(p)>>10)*goldenRatio, uint64(len(t.shards)))
	return &t.shards[i]
}

// add keeps o as the record of *p, unless that has one or the ledger refuses it.
func (t *table[T]) add(p *T, o object[T], pcs []uintptr) {
	s := t.shardOf(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	if old, isTaken := s.objects[address(p)]; isTaken {
		if old.pointer == o.pointer {
			return
		}
		t.forget(s, address(p), old) // its memory has been used again
	}
	o.stack = t.ledger.allocate(pcs, o.size)
	if o.stack == nil {
		return
	}
	if s.objects == nil {
		s.objects = make(map[uintptr]object[T])
	}
	s.objects[address(p)] = o
	s.peak = max(s.peak, len(s.objects))
}

func (t *table[T]) forget(s *shard[T], address uintptr, o object[T]) {
	t.ledger.free(o.stack, o.size)
	delete(s.objects, address)
}

func (t *table[T]) find(p *T) (o object[T], found bool) {
	s := t.shardOf(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	o = s.objects[address(p)]
	return o, o.pointer.Value() == p
}

// sweep forgets all the objects that have been freed. Only a garbage collection can change which those are.
func (t *table[T]) sweep() {
	// This counts shards. A goroutine that is preempted in one would hold up Track for a whole time slice.
	const yieldEvery = 16
	cycle := gcCycles()
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		seen := t.sweepShard(s, cycle)
		s.mu.Unlock()
		if seen > 0 && i%yieldEvery == 0 {
			runtime.Gosched()
		}
	}
}

// sweepStep does a small part of a sweep, unless another goroutine is doing one.
func (t *table[T]) sweepStep() {
	if !t.stepping.TryLock() {
		return
	}
	defer t.stepping.Unlock()
	if cycle := gcCycles(); cycle != t.cycle {
		t.cycle, t.left = cycle, len(t.shards)
	}
	for work := 0; work < stepSize && t.left > 0; t.left-- {
		work++
		if s := &t.shards[t.next]; s.mu.TryLock() { // or else a whole sweep may have it, which Track must not wait for
			work += t.sweepShard(s, t.cycle)
			s.mu.Unlock()
		}
		t.next = (t.next + 1) % len(t.shards)
	}
}

// sweepShard returns the number of objects that it has looked at. The caller holds s.mu.
func (t *table[T]) sweepShard(s *shard[T], cycle uint64) (seen int) {
	if s.sweptIn >= cycle {
		return 0
	}
	s.sweptIn, seen = cycle, len(s.objects)
	for address, o := range s.objects {
		if o.pointer.Value() == nil {
			t.forget(s, address, o)
		}
	}
	s.shrink()
	return seen
}

// shrink gives back the memory of a map that is mostly empty. A map never does that itself.
func (s *shard[T]) shrink() {
	switch n := len(s.objects); {
	case n == 0:
		s.objects, s.peak = nil, 0
	case n < s.peak/4:
		s.objects, s.peak = maps.Collect(maps.All(s.objects)), n
	}
}
