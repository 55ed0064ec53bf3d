package locks

import (
	"cmp"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/nametable"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// nameTable is set before the first plugin runs, and is empty unless the build is hooked.
var nameTable nametable.Table

// A lockName is what a lock is reported as.
type lockName struct {
	text string
	// final is false for a name that only says where someone waited. Another waiter may bring a better one.
	final bool
}

func trueName(text string) *lockName {
	if text == "" {
		return nil
	}
	return &lockName{text, true}
}

var unknownName = &lockName{text: "unknown"}

// nameOf names the lock that a stack waits for, in a hooked build. It also reports whether that is in sync.RWMutex.Lock.
//
// It passes outward through the methods of lock types, since those can tell nothing about which lock this is.
func nameOf(stack []uintptr, mode emit.Mode) (name *lockName, inRWLock bool) {
	for f := range framesOf(stack) {
		inRWLock = inRWLock || f.Function == "sync.(*RWMutex).Lock"
		if name := f.names[mode]; name != nil {
			return name, inRWLock
		}
		if !f.machinery && !f.lockMethod {
			return f.siteName, inRWLock
		}
	}
	return unknownName, inRWLock
}

// A caller is the function that a hold is blamed on. The zero value is an unknown one.
type caller struct {
	function string
	foreign  bool // no frame was in the program's own module, so this is the function that unlocked
}

// inProgram returns the function if it is the program's own, and "" otherwise.
func (c caller) inProgram() string {
	if c.foreign {
		return ""
	}
	return c.function
}

// callerOf returns the first function in the program's own module that is not a lock wrapper.
//
// Besides by its name, a wrapper is known by doing only one half of the work. The table of a hooked build
// says so. In any build, so does being inlined: the compiler's budget has no room for both a Lock and an Unlock.
func callerOf(stack []uintptr) caller {
	var innermost, ownWrapper string
	atLock := false // the frames so far do nothing but lock, or nothing but unlock
	for f := range framesOf(stack) {
		atLock = f.lockMethod || atLock && !f.machinery && (f.Inlined || f.releases)
		if f.machinery {
			continue
		}
		innermost = cmp.Or(innermost, f.Function)
		if !f.inProgram {
			continue
		}
		if !atLock && !f.wrapper {
			return caller{function: f.Function}
		}
		ownWrapper = f.Function
	}
	if ownWrapper != "" {
		return caller{function: ownWrapper}
	}
	return caller{function: innermost, foreign: true}
}
