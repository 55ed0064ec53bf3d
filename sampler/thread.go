package sampler

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
)

// A cursor is a place in a thread's ring. Its low half is a position below twice the ring's size, which
// distinguishes a full ring from an empty one. Its high half counts samples, so one store publishes both.
type cursor uint64

// claimed is set in a thread's head while a sample is being written. No position reaches it.
const claimed cursor = 1 << 31

func (c cursor) position() uint32 { return uint32(c &^ claimed) }
func (c cursor) samples() uint32  { return uint32(c >> 32) }

// A Thread is one writer's part of a [Buffer]. Only one goroutine at a time may call its methods.
type Thread struct {
	buffer   *Buffer
	size     uint32
	unwinder *callsite.Unwinder // nil until the first WriteStack

	// The writer's side, which belongs to whoever has claimed head. The ring holds, for each sample, a header
	// and then the frames. A header is the number of frames times two, plus the sample's kind.
	free    uint32        // words known to be free
	ring    []uintptr     // nil until the first write; published by head
	head    atomic.Uint64 // a cursor
	dropped atomic.Int64
	fullAt  atomic.Uint64 // 1 + the tail when a sample last did not fit

	_ [128]byte // keeps the sides, and the threads, on separate cache lines

	// The reader's side.
	mu      sync.Mutex    // makes tail and drained change together; the writer never takes it
	tail    atomic.Uint64 // a cursor
	drained int64

	_ [128]byte
}

// The kinds of sample.
const (
	guestSample uintptr = iota
	goSample
)

// Write stores one sample of a guest VM's frames, innermost first, and reports whether it fitted.
// A sample is stored whole, or dropped and counted. Write takes no lock, and only the first call allocates.
func (t *Thread) Write(frames []uintptr) bool {
	return t != nil && t.finish(t.store(frames, guestSample))
}

// WriteStack is like Write for the caller's own Go stack, without its innermost skip frames. The frames are
// those of [runtime.Callers], truncated at 128. It also allocates for a call site that is new to the process.
func (t *Thread) WriteStack(skip int) bool {
	if t == nil {
		return false
	}
	if t.unwinder == nil {
		t.unwinder = new(callsite.Unwinder)
	}
	return t.finish(t.store(t.unwinder.Callers(withOwnFrame(skip)), goSample))
}

// withOwnFrame adds the frame of WriteStack to the number of frames that its caller skips.
func withOwnFrame(skip int) int { return min(max(skip, 0), math.MaxInt32/2) + 1 }

// finish counts a sample that was not stored, and returns stored.
func (t *Thread) finish(stored bool) bool {
	if !stored {
		t.dropped.Add(1)
	}
	if t.buffer.closed.Load() {
		t.buffer.reportLateSamples()
	}
	return stored
}

// store adds a sample to the ring, unless it does not fit or another goroutine is adding one.
func (t *Thread) store(frames []uintptr, kind uintptr) bool {
	head := cursor(t.head.Load())
	if head&claimed != 0 || !t.head.CompareAndSwap(uint64(head), uint64(head|claimed)) {
		return false
	}
	if len(frames) >= int(t.free) && !t.findSpace(len(frames)) {
		t.head.Store(uint64(head))
		return false
	}
	words := uint32(len(frames)) + 1
	t.free -= words
	space := t.ring[t.index(head):]
	space[0] = uintptr(len(frames))<<1 | kind
	if len(frames) < len(space) {
		copy(space[1:], frames)
	} else {
		copy(t.ring, frames[copy(space[1:], frames):])
	}
	t.head.Store(uint64(t.advance(head, words)))
	return true
}

// findSpace checks how far the reader has come, and reports whether a sample of that many frames fits.
func (t *Thread) findSpace(frames int) bool {
	if t.ring == nil {
		t.ring = make([]uintptr, t.size)
	}
	tail := t.tail.Load()
	t.free = t.size - t.used(cursor(tail), cursor(t.head.Load()))
	if frames < int(t.free) {
		return true
	}
	if frames < int(t.size) { // one that can never fit does not make the ring full
		t.fullAt.Store(tail + 1)
	}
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
	tail, head := cursor(t.tail.Load()), cursor(t.head.Load())&^claimed
	if tail == head {
		return
	}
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
		use(Sample{Thread: thread, Frames: frames[:n:n], Go: header&1 == goSample})
		if tail.samples()%releaseEvery == 0 {
			t.release(tail)
		}
	}
}

// release frees the space up to tail. Nothing else lowers the utilization, so this is where it peaks.
func (t *Thread) release(tail cursor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := cursor(t.tail.Load())
	t.buffer.peak.add(float64(t.used(old, cursor(t.head.Load()))) / float64(t.size))
	t.tail.Store(uint64(tail))
	t.drained += int64(tail.samples() - old.samples())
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
	if t.size-used < minSize || t.fullAt.Load() == uint64(tail)+1 {
		s.Full++
	}
}
