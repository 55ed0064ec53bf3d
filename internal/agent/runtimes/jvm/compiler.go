package jvm

import "github.com/otelstatsgo/otelstats-go/internal/agent/peek"

// A flag holds the addresses of a JVM option's value and of its origin.
type flag struct{ value, origin uint64 }

// flags holds the options that determine whether a JVM compiles.
type flags struct{ useCompiler, useLoopCounter, tiered, stopAtLevel flag }

// findFlags reads the JVM's table of options.
func findFlags(s structs) (found flags) {
	m, kind := s.memory, "JVMFlag"
	if s.has("Flag::flags") { // as in JDK 8
		kind = "Flag"
	}
	first, count := m.Uint64(s.location(kind+"::flags")), m.Uint64(s.location(kind+"::numFlags"))
	name, value, origin := s.location(kind+"::_name"), s.location(kind+"::_addr"), s.location(kind+"::_flags")
	wanted := map[string]*flag{
		"UseCompiler": &found.useCompiler, "UseLoopCounter": &found.useLoopCounter,
		"TieredCompilation": &found.tiered, "TieredStopAtLevel": &found.stopAtLevel,
	}
	stride := s.sizeOf(kind)
	for i := uint64(0); i < min(count, maxRows) && len(wanted) > 0; i++ {
		row := first + i*stride
		if flagName := m.Name(m.Uint64(row + name)); wanted[flagName] != nil {
			*wanted[flagName] = flag{m.Uint64(row + value), row + origin}
			delete(wanted, flagName)
		}
	}
	m.Expect(len(wanted) == 0)
	return found
}

// A compilerState is whether a JVM compiles.
type compilerState int

const (
	unknownState compilerState = iota
	compiling
	compilingOrPaused
	disabled
	full
)

// state returns the compiler's state. takesJobs is the address of CompileBroker::_should_compile_new_jobs, or 0.
//
// UseCompiler is false both in a JVM that was started without a compiler, and in one whose code cache is full for good.
// The second has cleared that flag without recording an origin, and has not changed the other flags.
// A JVM that may free code only stops taking jobs, until it has freed some.
func (f flags) state(m *peek.Memory, takesJobs uint64) compilerState {
	const originMask, runCompilation = 0xf, 1
	isSet := func(option flag) bool {
		value := m.Byte(option.value)
		m.Expect(value <= 1)
		return value == 1
	}
	stopsAtInterpreter := isSet(f.tiered) && m.Uint64(f.stopAtLevel.value) == 0
	useCompiler, wasGiven := isSet(f.useCompiler), m.Uint32(f.useCompiler.origin)&originMask != 0
	isInterpreted := !useCompiler && !isSet(f.useLoopCounter) // as with -Xint
	isPaused := takesJobs != 0 && m.Uint32(takesJobs) != runCompilation
	switch {
	case m.Err() != nil:
		return unknownState
	case stopsAtInterpreter, isInterpreted, !useCompiler && wasGiven:
		return disabled
	case !useCompiler, isPaused:
		return full
	case takesJobs == 0:
		return compilingOrPaused
	}
	return compiling
}
