package callsite

import (
	"iter"
	"slices"
	"sync/atomic"
)

// maxDepth allows for 32 frames of the program beside those of otelstats.
const maxDepth = 44

// A Stack is a goroutine's stack at one moment. It is immutable, and safe for concurrent use.
// A nil Stack is unknown, and has no frames.
type Stack struct {
	hash    uint64
	pcs     []uintptr
	summary atomic.Pointer[summary] // nil until a method needs symbols
}

// recent caches recently captured stacks. A program waits at few sites,
// so a wait usually finds its stack here, with its summary.
var recent [1 << 11][2]atomic.Pointer[Stack]

// Capture returns the calling goroutine's stack. It takes no lock, never yields, and resolves no symbol.
func Capture() *Stack {
	var pcs [maxDepth]uintptr
	return StackOf(pcs[:callers(pcs[:])])
}

// StackOf returns the stack with the given program counters, which it does not keep.
func StackOf(pcs []uintptr) *Stack {
	var hash uint64
	for _, pc := range pcs {
		hash = (hash<<7 | hash>>57) + uint64(pc)*0x9e3779b97f4a7c15
	}
	set := &recent[(hash^hash>>32)%uint64(len(recent))]
	for i := range set {
		if s := set[i].Load(); s != nil && s.hash == hash && slices.Equal(s.pcs, pcs) {
			return s
		}
	}
	s := &Stack{hash: hash, pcs: make([]uintptr, len(pcs))}
	copy(s.pcs, pcs)
	set[1].Store(set[0].Swap(s))
	return s
}

// Hash returns a number that equal stacks share.
func (s *Stack) Hash() uint64 {
	if s == nil {
		return 0
	}
	return s.hash
}

// Frames yields the frames from the call of the lock outward.
func (s *Stack) Frames() iter.Seq[Site] {
	return func(yield func(Site) bool) {
		begun := false
		for f := range s.allFrames() {
			begun = begun || !f.machinery
			if begun && f.Function != "runtime.goexit" && !yield(f.Site) {
				return
			}
		}
	}
}

// allFrames yields all the frames, innermost first.
func (s *Stack) allFrames() iter.Seq[*frame] {
	return func(yield func(*frame) bool) {
		if s == nil {
			return
		}
		for _, pc := range s.pcs {
			frames := framesAt(pc)
			for i := range frames {
				if frames[i].endsStack() || !yield(&frames[i]) {
					return
				}
			}
		}
	}
}
