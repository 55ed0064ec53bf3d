package locks

import (
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/nametable"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A frame is what naming a lock and blaming a caller need to know about one call in a stack.
type frame struct {
	callsite.Frame
	machinery  bool // the runtime, or the implementation of a lock
	inProgram  bool
	lockMethod bool // called Lock, Unlock or the like
	wrapper    bool // its name says that it locks or unlocks for its caller
	releases   bool // the source shows that it unlocks what another function has locked

	names    [2]*lockName // of the lock that it takes, by mode; nil where the table has no answer
	siteName *lockName    // stands in for those
}

var lockMethods = []string{"Lock", "RLock", "LockTraced", "RLockTraced", "Unlock", "RUnlock"}

func newFrame(f callsite.Frame) frame {
	isRelease := func(call nametable.Call) bool { return call.Role == nametable.Release }
	return frame{
		Frame:      f,
		machinery:  f.IsMachinery(),
		inProgram:  f.InProgram(),
		lockMethod: slices.Contains(lockMethods, f.Name()),
		wrapper:    isWrapperName(f.Name()),
		releases:   slices.ContainsFunc(nameTable.At(f.File, f.Line), isRelease),
		names: [2]*lockName{
			emit.Exclusive: trueName(nameTable.NameAt(f.File, f.Line, nametable.Lock)),
			emit.Shared:    trueName(nameTable.NameAt(f.File, f.Line, nametable.RLock)),
		},
		siteName: &lockName{text: f.Short() + "@" + path.Base(f.File) + ":" + strconv.Itoa(f.Line)},
	}
}

// isWrapperName reports whether a function is called something like withLock, RUnlock, unlockAll or release.
func isWrapperName(name string) bool {
	var spaced strings.Builder
	for _, r := range name {
		if unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	words := strings.Fields(spaced.String())
	if len(words) == 1 && (words[0] == "release" || words[0] == "end") {
		return true
	}
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"lock", "unlock", "rlock", "runlock", "mutex"}, word)
	})
}

// frameCache holds the frames of each return address that has been seen, so the size of the program bounds it.
// It is a hash table whose chains only grow at the front, and so needs no lock.
var frameCache [1 << 12]atomic.Pointer[cachedFrames]

type cachedFrames struct {
	pc     uintptr
	frames []frame
	next   *cachedFrames
}

// framesAt returns the frames that a return address stands for, innermost first.
func framesAt(pc uintptr) []frame {
	chain := &frameCache[pc%uintptr(len(frameCache))]
	head := chain.Load()
	for entry := head; entry != nil; entry = entry.next {
		if entry.pc == pc {
			return entry.frames
		}
	}
	entry := &cachedFrames{pc: pc, next: head}
	for _, f := range callsite.FramesAt(pc) {
		entry.frames = append(entry.frames, newFrame(f))
	}
	chain.CompareAndSwap(head, entry) // if another entry got in first, this one is made again next time
	return entry.frames
}

// framesOf yields the frames of a stack, innermost first.
func framesOf(stack []uintptr) iter.Seq[*frame] {
	return func(yield func(*frame) bool) {
		for _, pc := range stack {
			frames := framesAt(pc)
			for i := range frames {
				if frames[i].EndsStack() || !yield(&frames[i]) {
					return
				}
			}
		}
	}
}
