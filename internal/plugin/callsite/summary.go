package callsite

import (
	"cmp"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
)

// A summary is all that the engine needs from a stack. Computing one
// resolves symbols, which is slow, so it never happens under a park.Lock.
type summary struct {
	exclusiveName, sharedName LockName
	innermost, place, caller  Site
}

var emptySummary = summary{exclusiveName: unknownName, sharedName: unknownName}

// known returns the summary if it has been computed, and nil otherwise.
func (s *Stack) known() *summary {
	if s == nil {
		return &emptySummary
	}
	return s.summary.Load()
}

func (s *Stack) summarize() *summary {
	if known := s.known(); known != nil {
		return known
	}
	sum := &summary{exclusiveName: s.findName(nametable.Lock), sharedName: s.findName(nametable.RLock)}
	for site := range s.Frames() {
		sum.innermost = site
		break
	}
	sum.place, sum.caller = s.findPlaceAndCaller()
	s.summary.Store(sum)
	return sum
}

// A LockName is the name under which a lock is reported.
type LockName struct {
	Text string
	// Final is false for a name that is only a waiter's call site. Another waiter may provide a better one.
	Final bool
}

var unknownName = LockName{Text: "unknown"}

// LockName names the lock that the stack waits for, by the table of an instrumented build.
func (s *Stack) LockName(shared bool) *LockName {
	if shared {
		return &s.summarize().sharedName
	}
	return &s.summarize().exclusiveName
}

// findName skips the methods of lock types, since those are the same for every lock.
func (s *Stack) findName(use nametable.Role) LockName {
	for f := range s.allFrames() {
		if name := f.file.NameAt(f.Line, use); name != "" {
			return LockName{Text: name, Final: true}
		}
		if !f.machinery && !f.lockMethod {
			return LockName{Text: f.Short() + "@" + f.FileAndLine()}
		}
	}
	return unknownName
}

// Innermost returns the first frame outside the runtime and the lock's implementation.
func (s *Stack) Innermost() Site { return s.summarize().innermost }

// Place returns where the goroutine locked or unlocked. It skips the methods of
// lock types and the wrappers of dependencies, which are the same for every wait.
func (s *Stack) Place() Site { return s.summarize().place }

// Caller returns the frame whose work the lock guards: the first in the main module that is
// not a lock wrapper. If no frame is in the main module, it is the first of any that is not a wrapper.
func (s *Stack) Caller() Site { return s.summarize().caller }

// SameCaller reports whether two stacks are equal, or are known to have the same caller.
// It resolves no symbol, and so may be called under a park.Lock.
func (s *Stack) SameCaller(other *Stack) bool {
	if s.Hash() == other.Hash() {
		return true
	}
	a, b := s.known(), other.known()
	return a != nil && b != nil && a.caller.Function == b.caller.Function
}

func (s *Stack) findPlaceAndCaller() (place, caller Site) {
	// These are the candidates for the caller, best first, if the program has no frame that holds.
	var ownWrapper, foreignHolder, foreignWrapper Site
	inner, middleware := forwards, s.middlewareDepth()
	for f := range s.allFrames() {
		if middleware--; f.machinery {
			continue
		}
		if inner = f.roleAround(inner); f.inProgram && middleware >= 0 {
			inner = wraps
		}
		isLockType := f.lockMethod && inner == forwards
		isCallSite := f.inProgram || inner == holds
		if place == (Site{}) && !isLockType && isCallSite {
			place = f.Site
		}
		switch {
		case f.inProgram && inner == holds:
			return place, f.Site
		case f.inProgram:
			ownWrapper = f.Site
		case inner != holds:
			foreignWrapper = f.Site
		case foreignHolder == (Site{}):
			foreignHolder = f.Site
		}
	}
	caller = cmp.Or(ownWrapper, foreignHolder, foreignWrapper)
	return cmp.Or(place, caller), caller
}
