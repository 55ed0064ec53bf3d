package callsite

import (
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
)

// PoolName names the pool that the stack creates or uses: after the first field or variable that the
// name table has for it, or else after the caller. It reports whether the name is from the table.
func (s *Stack) PoolName(family nametable.Role) (name string, isDeclared bool) {
	for f := range s.allFrames() {
		if name := f.file.NameAt(f.Line, family); name != "" {
			return name, true
		}
	}
	if caller := s.Caller(); caller.Function != "" {
		return caller.Short(), false
	}
	return unknownName.Text, false
}

// FirstDifference returns the innermost frame of the main module in which s differs from another stack.
func (s *Stack) FirstDifference(other *Stack) (site Site, found bool) {
	ours, theirs := s.programFrames(), other.programFrames()
	for i, site := range ours {
		if i == len(theirs) || site != theirs[i] {
			return site, true
		}
	}
	return Site{}, false
}

func (s *Stack) programFrames() (frames []Site) {
	for f := range s.allFrames() {
		if f.inProgram && !slices.Contains(frames, f.Site) {
			frames = append(frames, f.Site)
		}
	}
	return frames
}

// IsWithinCaller reports whether the caller of s is known to be the caller of another stack, or a closure in it.
// It resolves no symbol, and so may be called under a park.Lock.
func (s *Stack) IsWithinCaller(other *Stack) bool {
	inner, outer := s.known(), other.known()
	if inner == nil || outer == nil {
		return false
	}
	rest, found := strings.CutPrefix(inner.caller.Function, outer.caller.Function)
	return found && (rest == "" || rest[0] == '.')
}

// StartsJob reports whether the go statement with the given return address starts work for a request.
// Other goroutines of libraries serve a connection, and last as long as the connection is leaked.
// With anyLibrary, only the standard library is assumed to have such goroutines.
func StartsJob(pc uintptr, anyLibrary bool) bool {
	frames := framesAt(pc)
	if len(frames) == 0 {
		return false
	}
	f := &frames[0]
	// These are as in WaitGroup.Go, errgroup's TryGo, and pgxpool's Release with an AfterRelease function.
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(f.Name(), prefix) }
	return f.inProgram || slices.ContainsFunc([]string{"Go", "TryGo", "Release"}, hasPrefix) ||
		anyLibrary && !f.isStandard()
}

// middlewareDepth returns how many of the innermost frames, in a stack that acquires from a pool, lie within a
// client's call. The program's frames among those are middleware, such as a RoundTripper, that serves all callers.
func (s *Stack) middlewareDepth() (depth int) {
	frames, isPool := 0, false
	for f := range s.allFrames() {
		frames++
		pkg, _ := split(f.Function)
		switch name := f.Name(); {
		case pkg == module+"/internal/plugin/wait/pool":
			isPool = true
		case !isPool && !f.machinery, name == "ServeHTTP":
			return depth
		case name == "RoundTrip", slices.Contains(middlewareCallers[pkg], name):
			depth = frames
		case name == "Do" && depth > 0 && depth == frames-1: // as in a type that wraps an http.Client
			depth = frames
		}
	}
	return depth
}

// middlewareCallers has the functions of each library that call its drivers, hooks or interceptors.
var middlewareCallers = map[string][]string{
	"net/http":                     {"do"},
	"database/sql":                 {"conn", "withLock"},
	"github.com/redis/go-redis/v9": {"processHook", "processPipelineHook", "processTxPipelineHook"},
	"google.golang.org/grpc":       {"Invoke", "NewStream"},
}
