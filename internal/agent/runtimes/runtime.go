// Package runtimes defines how a language runtime is recognized, and how its processes are read as metrics.
// Each runtime has a package below this one, and package catalog lists them.
//
// A reader never writes to a process. A value is the runtime's own, or named as an estimate, or absent. An offset that
// the runtime does not publish is found by the shape of its data, and validated at every read.
//
// A function that takes a [peek.Memory] records its failures there, and its result is meaningless after a failure.
package runtimes

import (
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
)

// A Runtime describes the processes of one language runtime. Only Name is required.
type Runtime struct {
	// Name is its jit.name. Product is its process.runtime.name, as the semantic conventions define that.
	Name, Product string
	// Executable matches the base name of its executable, and Library that of its library in an embedding program.
	Executable, Library *regexp.Regexp
	// Symbol is exported by a program that has the runtime linked into it.
	Symbol string

	// NewReader returns a reader for one process.
	NewReader func() Reader
	// Unmapped, if not empty, means that the mappings do not reflect its JIT. It is the warning for the user.
	Unmapped string
	// HasReadOnlyCode means that its JIT's bytes depend only on the executable mappings that cannot be written.
	HasReadOnlyCode bool
	// Trampoline is the prefix of perf map entries that are not compiled code. The JIT is off while they are in use.
	Trampoline string
	// PageSize is the unit in which it takes code memory from a reservation, if that is larger than the system's page.
	PageSize int64
	// RunsScripts means that every host has processes of it whose JIT is off, and which are not services.
	RunsScripts bool

	// Lock is its global lock.
	Lock *Lock

	// Syntax describes how its command line names the program.
	Syntax *Syntax
	// WorkerOption is in the command line of a process that another has started for its own work.
	WorkerOption string
	// Variables names the environment variables that Settings needs.
	Variables []string
	// Settings returns the options that override OTEL_* environment variables, as "NAME=value". The last one wins.
	Settings func(args []string, variables map[string]string) []string
	// Version reads its version from its exported variables. Failing that, the group of
	// VersionInPath matches the version in the path of a mapped file.
	Version       func(*peek.Memory, peek.Library) string
	VersionInPath *regexp.Regexp
}

// A Reader reads one process, from the time that it is recognized until it ends or calls exec.
type Reader interface {
	Read(*Target) Reading
}

// mappingsReader is the [Reader] of a runtime that exposes only its mappings, whose anonymous code is all the JIT's.
type mappingsReader struct{}

func (mappingsReader) Read(t *Target) Reading { return Reading{Committed: t.Code.Total()} }

// Unknown stands for any other program.
var Unknown = &Runtime{Name: "unknown"}

// Reader returns a new reader for one process.
func (r *Runtime) Reader() Reader {
	if r.NewReader == nil {
		return mappingsReader{}
	}
	return r.NewReader()
}
