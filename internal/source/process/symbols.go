package process

import (
	"path"

	"github.com/otelstatsgo/otelstats-go/internal/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/source/process/peek"
)

// library returns the symbols of a loaded file that is known by its base name. Any failure is left in m.
func library(m *peek.Memory, list mappings.List, isWanted func(name string) bool) peek.Library {
	for _, file := range list {
		if file.Base != 0 && isWanted(path.Base(file.Path)) { // V8 maps a part of its file again, far from the rest.
			return m.Library(file.Base)
		}
	}
	m.Expect(false)
	return m.Library(0)
}

func isNamed(wanted string) func(string) bool {
	return func(name string) bool { return name == wanted }
}

// runtimeLibrary returns the symbols of the runtime's library or, if it has none, of the executable.
func (p *process) runtimeLibrary(m *peek.Memory) peek.Library {
	if hasFile(p.mappings, p.runtime.library) {
		return library(m, p.mappings, p.runtime.library.MatchString)
	}
	return library(m, p.mappings, isNamed(p.executable))
}

// linkedRuntime returns the one runtime that is a part of the executable itself, as CPython can be of uWSGI.
func (p *process) linkedRuntime(executable string, list mappings.List) *jitRuntime {
	var linked []*jitRuntime
	for _, r := range runtimes {
		lookUp := func(m *peek.Memory) { library(m, list, isNamed(executable)).Symbol(r.symbol) }
		if r.symbol != "" && peek.WithMemory(p.folder(), lookUp) == nil {
			linked = append(linked, r)
		}
	}
	if len(linked) != 1 {
		return unknown
	}
	return linked[0]
}
