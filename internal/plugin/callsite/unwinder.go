package callsite

import (
	"runtime"
	"slices"
)

// UnwindDepth is the number of frames at which an [Unwinder] truncates a stack, as in Go's own profiles.
const UnwindDepth = 128

// unwindSlack is the extra capacity for skipped frames and wrappers.
const unwindSlack = 32

// An Unwinder gives the same program counters as [runtime.Callers] in a fraction of the time.
// The zero value is ready to use. It is not safe for concurrent use.
//
// Frame pointers give one return address for each physical frame, whereas runtime.Callers adds inlined calls and
// omits wrappers. So the first stack with a new return address is unwound both ways, and the difference is cached.
type Unwinder struct {
	physical, logical [UnwindDepth + unwindSlack]uintptr
}

// Callers returns the stack from its caller outward, without the innermost skip frames.
// The result is valid until the next call. Callers allocates only when it meets a new return address.
//
//go:noinline
func (u *Unwinder) Callers(skip int) []uintptr {
	const ownFrames = 2 // runtime.Callers and this method
	if hasFramePointers && skip < unwindSlack {
		physical := u.physical[:callers(u.physical[:])]
		n, status := u.expand(physical, skip+UnwindDepth)
		if status == unwound {
			return u.logical[min(skip, n):n]
		}
		if status == uncached {
			cacheExpansions(physical, u.logical[:runtime.Callers(ownFrames, u.logical[:])])
		}
	}
	return u.logical[:runtime.Callers(skip+ownFrames, u.logical[:UnwindDepth])]
}

type unwindStatus int

const (
	unwound      unwindStatus = iota
	uncached                  // A return address is new.
	needsRuntime              // Frame pointers do not give all of this stack.
)

// expand writes up to limit program counters to u.logical, and returns their number.
func (u *Unwinder) expand(physical []uintptr, limit int) (n int, status unwindStatus) {
	logical := u.logical[:limit]
	var e *expansion
	for _, pc := range physical {
		if n >= len(logical) {
			return n, unwound
		}
		switch e = expansions.get(pc); {
		case e == nil:
			return 0, uncached
		case e.isIdentity:
			logical[n] = pc
			n++
		case e.hidesCallers:
			return 0, needsRuntime
		default:
			n += copy(logical[n:], e.logical)
		}
	}
	if e == nil || !e.isOutermost {
		return 0, needsRuntime
	}
	return n, unwound
}

// An expansion is what [runtime.Callers] gives for one return address. It never changes once it is cached.
type expansion struct {
	isIdentity   bool // logical holds just pc
	isOutermost  bool // every goroutine's stack ends here
	hidesCallers bool // only the runtime can unwind past this frame
	logical      []uintptr
}

var expansions pcTable[expansion]

// cacheExpansions matches a stack's return addresses with what [runtime.Callers] gave for the same stack.
func cacheExpansions(physical, logical []uintptr) {
	var matched []*expansion
	for _, pc := range physical {
		if len(logical) == 0 {
			break
		}
		e := newExpansion(pc, logical)
		n := min(len(e.logical), len(logical))
		if runtime.FuncForPC(pc) == nil || !slices.Equal(e.logical[:n], logical[:n]) {
			// The previous frame is assembly that keeps no frame pointer.
			if len(matched) > 0 {
				previous := matched[len(matched)-1]
				previous.isIdentity, previous.hidesCallers = false, true
			}
			break
		}
		matched, logical = append(matched, e), logical[n:]
		if e.hidesCallers {
			break
		}
	}
	for i, e := range matched {
		expansions.add(physical[i], *e)
	}
}

// newExpansion returns the expansion of pc, given what [runtime.Callers] gave from that frame outward.
func newExpansion(pc uintptr, logical []uintptr) *expansion {
	e := new(expansion)
	for _, f := range runtimeFramesAt(pc) {
		e.logical = append(e.logical, f.PC+1)
		switch f.Function {
		case "runtime.goexit":
			e.isOutermost = true
		case "runtime.gopanic", "runtime.cgocallbackg":
			// A signal may have raised the panic in a function with no frame, and C keeps its frames elsewhere.
			e.hidesCallers = true
		}
	}
	// No API identifies a wrapper, but runtime.Callers omits it.
	if len(e.logical) > 0 && !slices.Contains(logical, pc) {
		e.logical = e.logical[1:]
	}
	e.isIdentity = !e.hidesCallers && slices.Equal(e.logical, []uintptr{pc})
	return e
}
