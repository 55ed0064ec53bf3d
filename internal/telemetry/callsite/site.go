// Package callsite turns program counters into places in the source.
package callsite

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
	"github.com/otelstatsgo/otelstats-go/internal/version"
)

// A Site is a place in the source. The zero value is an unknown one.
type Site struct {
	Function string
	File     string
	Line     int
}

// Overflow stands for all the sites past a cap.
var Overflow = Site{Function: schema.Overflow}

// Attributes returns the code.* attributes for the parts of s that are known.
func (s Site) Attributes() []attribute.KeyValue {
	var attrs []attribute.KeyValue
	if s.Function != "" {
		attrs = append(attrs, schema.Function.String(text.Name(s.Function)))
	}
	if s.File != "" {
		attrs = append(attrs, schema.File.String(text.Name(s.File)))
	}
	if s.Line > 0 {
		attrs = append(attrs, schema.Line.Int(s.Line))
	}
	return attrs
}

// Compare orders sites by function, file and line.
func Compare(a, b Site) int {
	return cmp.Or(cmp.Compare(a.Function, b.Function), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}

// Caller returns the innermost frame that is not part of the locking machinery.
// A stack, here and below, is what [runtime.Callers] gives, and may be padded with zeros.
func Caller(stack []uintptr) Site {
	return first(stack, func(pkg string) bool { return !machinery(pkg) })
}

// Application returns the innermost frame outside the standard library,
// or failing that the innermost one outside the runtime, or any.
func Application(stack []uintptr) Site {
	if s := first(stack, func(pkg string) bool { return !machinery(pkg) && !standard(pkg) }); s != (Site{}) {
		return s
	}
	if s := Caller(stack); s != (Site{}) {
		return s
	}
	return first(stack, func(string) bool { return true })
}

func first(stack []uintptr, wanted func(pkg string) bool) Site {
	if end := slices.Index(stack, 0); end >= 0 {
		stack = stack[:end]
	}
	frames := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if pkg, _ := split(f.Function); f.Function != "" && wanted(pkg) {
			return Site{f.Function, f.File, f.Line}
		} else if f.Function == "runtime.gopanic" {
			break // what follows is the code that panicked, not the code that deferred this call
		}
	}
	return Site{}
}

// split separates a function's import path from the rest of its name.
func split(function string) (pkg, name string) {
	function = strings.ReplaceAll(function, "[...]", "")
	slash := strings.LastIndexByte(function, '/') + 1
	last, name, _ := strings.Cut(function[slash:], ".")
	return function[:slash] + strings.ReplaceAll(last, "%2e", "."), name
}

func machinery(pkg string) bool {
	return pkg == "runtime" || pkg == "sync" || pkg == "internal/sync" || pkg == version.Module+"/lockwait"
}

// standard reports whether pkg is in the standard library. A path without a dot
// in its first element is, unless it belongs to one of the program's modules.
func standard(pkg string) bool {
	root, _, _ := strings.Cut(pkg, "/")
	return !strings.Contains(root, ".") && !moduleRoots()[strings.TrimSuffix(root, "_test")]
}

var moduleRoots = sync.OnceValue(func() map[string]bool {
	roots := map[string]bool{"main": true, "command-line-arguments": true}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			root, _, _ := strings.Cut(m.Path, "/")
			roots[root] = true
		}
	}
	return roots
})

// Owner returns "package.Type" for a method or a closure in one, "package.Function"
// for other code, and "unknown" for an unknown site.
func (s Site) Owner() string {
	pkg, name := split(s.Function)
	if name == "" {
		return "unknown"
	}
	path := strings.Split(pkg, "/")
	pkg = path[len(path)-1]
	if len(path) > 1 && len(pkg) > 1 && pkg[0] == 'v' && strings.Trim(pkg[1:], "0123456789") == "" {
		pkg = path[len(path)-2] // a major version is no name
	}
	// A closure that was inlined is named after its new home first: "run.(*cache).get.func1".
	if i := strings.LastIndex(name, "(*"); i >= 0 {
		name = name[i+len("(*"):]
	}
	if end := strings.IndexAny(name, ".)-"); end >= 0 {
		name = name[:end]
	}
	return pkg + "." + name
}
