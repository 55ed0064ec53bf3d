package runtimes

import (
	"io"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
)

// A Target is the process that a reader reads.
type Target struct {
	Runtime    *Runtime
	Dir        string // in /proc
	Executable string // its base name
	Mappings   mappings.List
	Code       mappings.Code // in the mappings
	Started    time.Time
	// IsIdle means that it has neither run nor touched new memory lately, so that expensive reads can be skipped.
	IsIdle bool
	// HasTrampolines means that its perf map has had entries that begin with [Runtime.Trampoline].
	HasTrampolines bool
	// Ancestors has the readers of the processes that it is a forked copy of. It is set for the first read only.
	Ancestors []Reader
	// Image, if not nil, is read in place of the process's memory.
	Image io.ReaderAt
}

// SetUpTime is how long a runtime is given to load its libraries, and to start.
const SetUpTime = 10 * time.Second

// IsStarting reports whether the process is so young that its runtime may not be set up yet.
func (t *Target) IsStarting(setUpTime time.Duration) bool { return time.Since(t.Started) < setUpTime }

// WithMemory calls use with the process's memory, and returns the first failure.
func (t *Target) WithMemory(use func(*peek.Memory)) error {
	if t.Image == nil {
		return peek.WithMemory(t.Dir, use)
	}
	m := peek.NewMemory(t.Image)
	use(m)
	return m.Err()
}

// HasFile reports whether a file whose base name matches is mapped as code. A nil pattern matches nothing.
func HasFile(list mappings.List, name *regexp.Regexp) bool {
	return name != nil && slices.ContainsFunc(list, func(m mappings.Mapping) bool {
		return m.Executable && m.Path != "" && name.MatchString(path.Base(m.Path))
	})
}

// File returns the first loaded file whose base name is wanted, or the zero Mapping.
func (t *Target) File(isWanted func(name string) bool) mappings.Mapping {
	for _, file := range t.Mappings {
		// V8 maps a part of its file again, far from the rest.
		if file.Base != 0 && file.Executable && isWanted(path.Base(file.Path)) {
			return file
		}
	}
	return mappings.Mapping{}
}

// ExecutableFile returns the program's own file.
func (t *Target) ExecutableFile() mappings.Mapping {
	return t.File(func(name string) bool { return name == t.Executable })
}

// RuntimeFile returns the runtime's library or, if it has none, the executable.
func (t *Target) RuntimeFile() mappings.Mapping {
	if HasFile(t.Mappings, t.Runtime.Library) {
		return t.File(t.Runtime.Library.MatchString)
	}
	return t.ExecutableFile()
}

// Library returns the library that is loaded from a mapped file.
func (t *Target) Library(m *peek.Memory, file mappings.Mapping) peek.Library {
	library := m.Library(file.Base)
	library.ProcDir, library.Path = t.Dir, file.Path
	return library
}

// RuntimeLibrary returns the library or executable that holds the runtime.
//
// Like the dynamic linker, it searches the executable first. The executable may hold the whole runtime, beside an
// unused library that an extension has loaded, or it may hold its own copies of some of the library's variables.
func (t *Target) RuntimeLibrary(m *peek.Memory) peek.Library {
	program := t.Library(m.Attempt(), t.ExecutableFile())
	if t.Runtime.Symbol != "" && program.Lookup(t.Runtime.Symbol) != 0 {
		return t.Library(m, t.ExecutableFile())
	}
	library := t.Library(m, t.RuntimeFile())
	library.Interposer = &program
	return library
}

// plainVersion matches a version that is safe to export. The text comes from the process, and could be anything.
var plainVersion = regexp.MustCompile(`^\d[\w.+-]{0,39}$`)

// Version returns the runtime's version, or "". It comes from memory or the reading, or else from a file's path.
func (t *Target) Version(reading *Reading) string {
	r, version := t.Runtime, reading.Version
	if r.Version != nil && t.WithMemory(func(m *peek.Memory) { version = r.Version(m, t.RuntimeLibrary(m)) }) != nil {
		version = ""
	}
	if plainVersion.MatchString(version) {
		return version
	}
	if r.VersionInPath == nil {
		return ""
	}
	for _, m := range t.Mappings {
		if match := r.VersionInPath.FindStringSubmatch(m.Path); match != nil {
			return plainVersion.FindString(match[1])
		}
	}
	return ""
}
