package sampler

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// maxDepth is the number of frames at which Go stacks are cut, as in Go's own profiles.
const maxDepth = 128

// A cursor is a place in a thread's ring. Its low half is a position below twice the ring's size, which
// tells a full ring from an empty one. Its high half counts samples, so one store publishes both.
type cursor uint64

func (c cursor) position() uint32 { return uint32(c) }
func (c cursor) samples() uint32  { return uint32(c >> 32) }

// A Thread is one writer's part of a [Buffer]. Only one goroutine at a time may call its methods.
type Thread struct {
	// The writer's side. The ring holds, for each sample, a header and then the frames.
	// A header is the number of frames times two, plus one for a Go stack.
	size      uint32
	free      uint32    // words known to be free
	ring      []uintptr // nil until the first write; published by head
	stack     *[maxDepth]uintptr
	head      atomic.Uint64 // a cursor
	dropped   atomic.Int64
	refusedAt atomic.Uint64 // 1 + the tail when a sample last found no room

	_ [128]byte // keeps the sides, and the threads, on separate cache lines

	// The reader's side.
	mu      sync.Mutex    // makes tail and drained change together; the writer never takes it
	tail    atomic.Uint64 // a cursor
	drained int64

	_ [128]byte
}

// Write stores one sample of a guest VM's frames, innermost first, and reports whether there was room.
// A sample is stored whole, or dropped and counted. Write takes no lock, and only the first call allocates.
func (t *Thread) Write(frames []uintptr) bool { return t.write(frames, 0) }

// WriteStack is like Write for the caller's own Go stack, without its innermost skip frames.
// The stack is cut at 128 frames.
func (t *Thread) WriteStack(skip int) bool {
	if t == nil {
		return false
	}
	if t.stack == nil {
		t.stack = new([maxDepth]uintptr)
	}
	return t.write(t.stack[:runtime.Callers(max(skip, 0)+2, t.stack[:])], 1)
}

func (t *Thread) write(frames []uintptr, isGo uintptr) bool {
	if t == nil {
		return false
	}
	if len(frames) >= int(t.free) && !t.findRoom(len(frames)) {
		return false
	}
	head, words := cursor(t.head.Load()), uint32(len(frames))+1
	t.free -= words
	space := t.ring[t.index(head):]
	space[0] = uintptr(len(frames))<<1 | isGo
	if len(frames) < len(space) {
		copy(space[1:], frames)
	} else {
		copy(t.ring, frames[copy(space[1:], frames):])
	}
	t.head.Store(uint64(t.advance(head, words)))
	return true
}

// findRoom looks at how far the reader has come. If a sample of that many frames does not fit, it counts a drop.
func (t *Thread) findRoom(frames int) bool {
	if t.ring == nil {
		t.ring = make([]uintptr, t.size)
	}
	tail := t.tail.Load()
	t.free = t.size - t.used(cursor(tail), cursor(t.head.Load()))
	if frames < int(t.free) {
		return true
	}
	if frames < int(t.size) { // one that can never fit does not make the ring full
		t.refusedAt.Store(tail + 1)
	}
	t.dropped.Add(1)
	return false
}

func (t *Thread) index(c cursor) uint32 {
	if c.position() >= t.size {
		return c.position() - t.size
	}
	return c.position()
}

// advance moves c past one sample.
func (t *Thread) advance(c cursor, words uint32) cursor {
	c += 1<<32 + cursor(words)
	if c.position() >= 2*t.size {
		c -= cursor(2 * t.size)
	}
	return c
}

func (t *Thread) used(tail, head cursor) uint32 {
	return (head.position() + 2*t.size - tail.position()) % (2 * t.size)
}

// drain passes on the samples that are stored now. Calls must not overlap.
func (t *Thread) drain(thread int, joined *[]uintptr, use func(Sample)) {
	const releaseEvery = 64 // samples, so that a slow reader frees space as it goes
	tail, head := cursor(t.tail.Load()), cursor(t.head.Load())
	defer func() { t.release(tail) }() // even if use panics
	for tail != head {
		space := t.ring[t.index(tail):]
		header, frames := space[0], space[1:]
		n := int(header >> 1)
		if n > len(frames) {
			*joined = append(append((*joined)[:0], frames...), t.ring[:n-len(frames)]...)
			frames = *joined
		}
		tail = t.advance(tail, uint32(n)+1)
		use(Sample{Thread: thread, Frames: frames[:n:n], Go: header&1 != 0})
		if tail.samples()%releaseEvery == 0 {
			t.release(tail)
		}
	}
}

func (t *Thread) release(tail cursor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drained += int64(tail.samples() - cursor(t.tail.Swap(uint64(tail))).samples())
}

func (t *Thread) addTo(s *Stats) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tail, head := cursor(t.tail.Load()), cursor(t.head.Load())
	used := t.used(tail, head)
	s.Limit += int64(t.size) * wordSize
	s.Usage += int64(used) * wordSize
	s.Utilization = max(s.Utilization, float64(used)/float64(t.size))
	s.Stored += t.drained + int64(head.samples()-tail.samples())
	s.Dropped += t.dropped.Load()
	if t.size-used < minSize || t.refusedAt.Load() == uint64(tail)+1 {
		s.Full++
	}
}
