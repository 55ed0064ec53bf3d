package callsite

import (
	"path"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
)

// module is the path of the otelstats module.
const module = "github.com/otelstatsgo/otelstats-go"

// IsMachinery reports whether s is part of the runtime, or of the implementation of a lock.
// Such frames lie between a program's call of Lock and the capture of the stack.
func (s Site) IsMachinery() bool {
	// The closure of a sync.OnceValue is named after the package that has inlined its constructor.
	if strings.HasSuffix("/"+s.File, "/sync/oncefunc.go") {
		return true
	}
	if strings.HasPrefix(path.Base(s.File), nametable.AddedFile) {
		return true
	}
	pkg, _ := split(s.Function)
	return pkg == "runtime" || pkg == "sync" || pkg == "internal/sync" || s.isInEngine()
}

// isInEngine reports whether s is in the wait engine or in lockwait.
func (s Site) isInEngine() bool {
	pkg, _ := split(s.Function)
	ours, found := strings.CutPrefix(pkg, module+"/")
	if !found || strings.HasSuffix(s.File, "_test.go") {
		return false
	}
	return ours == "lockwait" || ours == "internal/plugin/callsite" || strings.HasPrefix(ours+"/", "internal/plugin/wait/")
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

// modules holds the path of each module in the binary, and whether it is the main module.
// usesPGO is true if the binary was built with profile-guided optimization.
// They are read during initialization, since code that runs inside sync.Mutex cannot use a sync.Once.
var modules, usesPGO = readBuild()

func readBuild() (modules map[string]bool, usesPGO bool) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return nil, false
	}
	modules = map[string]bool{info.Main.Path: true}
	for _, dependency := range info.Deps {
		modules[dependency.Path] = false
	}
	return modules, slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-pgo" })
}
