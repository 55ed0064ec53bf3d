package callsite

import (
	"runtime/debug"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/version"
)

// machinery lists the packages that lie between a program's call of Lock and our look at the stack.
var machinery = []string{
	"runtime",
	"sync",
	"internal/sync",
	version.Module + "/lockwait",
	version.Module + "/internal/source/locks",
	version.Module + "/internal/source/goruntime/goroutine",
}

// IsMachinery reports whether s is part of the runtime, or of the implementation of a lock.
func (s Site) IsMachinery() bool {
	pkg, _ := split(s.Function)
	return slices.Contains(machinery, pkg)
}

// InProgram reports whether s is in the program's own module, and not in a dependency or the standard library.
func (s Site) InProgram() bool {
	pkg, _ := split(s.Function)
	pkg = strings.TrimSuffix(pkg, "_test")
	if pkg == "main" || pkg == "command-line-arguments" {
		return true
	}
	// One module's path can begin with another's, so the longest match decides.
	for path := pkg; ; {
		if isMain, found := modules[path]; found {
			return isMain
		}
		slash := strings.LastIndexByte(path, '/')
		if slash < 0 {
			return false
		}
		path = path[:slash]
	}
}

// isStandard reports whether s is in the standard library. A path without a dot
// in its first element is, unless it belongs to one of the program's modules.
func (s Site) isStandard() bool {
	pkg, _ := split(s.Function)
	root, _, _ := strings.Cut(pkg, "/")
	if strings.Contains(root, ".") || s.InProgram() {
		return false
	}
	for path := range modules {
		if path == root || strings.HasPrefix(path, root+"/") {
			return false
		}
	}
	return true
}

// modules holds the path of each module in the binary, and whether that is the main module.
// It is read at start, since code that runs inside sync.Mutex cannot use a sync.Once.
var modules = readModules()

func readModules() map[string]bool {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return nil
	}
	paths := map[string]bool{info.Main.Path: true}
	for _, dependency := range info.Deps {
		paths[dependency.Path] = false
	}
	return paths
}
