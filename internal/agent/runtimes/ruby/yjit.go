package ruby

import (
	"encoding/binary"
	"regexp"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// The counters that are read, by their names in RubyVM::YJIT.runtime_stats.
const (
	compiledMethods = "compiled_iseq_count"
	compileTime     = "compile_time_ns"
	failures        = "compilation_failure"
	invalidations   = "invalidation_count"
)

// A yjit holds the addresses of YJIT's values in one process.
type yjit struct {
	counters           map[string]uint64
	allocator, options uint64
	codeSize           uint64 // code_region_size, which is on the heap
}

// counterLists holds the names of each build's counters, in their order in memory.
var counterLists peek.Cache[[]string]

func findYJIT(t *runtimes.Target, m *peek.Memory) (*yjit, error) {
	library := supportedLibrary(t, m)
	// The allocator is in the crate yjit in 3.4, and in jit from 4.0.
	statics := library.Variables(
		"4yjit5stats8COUNTERS*", "16GLOBAL_ALLOCATOR*", "4yjit7options7OPTIONS*", "4yjit7codegen15CODEGEN_GLOBALS*")
	counters, allocator, options, globals := statics[0], statics[1], statics[2], statics[3]
	names := counterLists.Get(m, library, func() (names []string) {
		library.WithFile(func(f peek.File) { names = counterNames(f, m, library, int(counters.Size/8)) })
		return names
	})
	y := &yjit{make(map[string]uint64), allocator.Address, options.Address, findCodeSize(m, globals)}
	for _, name := range []string{compiledMethods, compileTime, failures, invalidations} {
		i := slices.Index(names, name)
		m.Expect(i >= 0)
		y.counters[name] = counters.Address + 8*uint64(i)
	}
	return y, m.Err()
}

const pageSize = 4096

// findCodeSize returns the address of the number of bytes that YJIT has mapped. The code generator's globals point
// to its VirtualMemory, which is recognized by four consecutive words: its start, size, limit and page size.
func findCodeSize(m *peek.Memory, globals peek.Variable) uint64 {
	const maxSize, mappedWord = 4096, 9
	for at := uint64(0); at < min(globals.Size, maxSize); at += 8 {
		object := m.Uint64(globals.Address + at)
		words := m.Attempt().Uint64s(object, mappedWord+1)
		i := slices.Index(words[:mappedWord], pageSize)
		if i < 3 {
			continue
		}
		start, reserved, mapped := words[i-3], words[i-2], words[mappedWord]
		if start != 0 && reserved != 0 && (start|reserved|mapped)%pageSize == 0 && mapped <= reserved {
			return object + 8*mappedWord
		}
	}
	m.Expect(false)
	return 0
}

var counterName = regexp.MustCompile(`^[a-z0-9_]{1,80}$`)

// counterNames finds the library's own list of its counters' names, which is a run of count Rust string slices.
func counterNames(f peek.File, m *peek.Memory, library peek.Library, count int) []string {
	const pairSize, maxPointers = 16, 16 << 20
	texts, pointers := f.Data(".rodata"), f.Section(".data.rel.ro")
	if !m.Expect(pointers != nil && pointers.Size <= maxPointers) {
		return nil
	}
	textsAt := library.Loaded(f.Section(".rodata").Addr)
	pairs := m.Read(make([]byte, pointers.Size), library.Loaded(pointers.Addr)) // The file lacks their relocations.
	nameAt := func(at int) []byte {
		if at+pairSize > len(pairs) {
			return nil
		}
		start, length := binary.NativeEndian.Uint64(pairs[at:])-textsAt, binary.NativeEndian.Uint64(pairs[at+8:])
		if start > uint64(len(texts)) || length > uint64(len(texts))-start {
			return nil
		}
		return texts[start:][:length]
	}
	for at := 0; at < len(pairs); at += 8 {
		var run []string
		for ; counterName.Match(nameAt(at)); at += pairSize {
			run = append(run, string(nameAt(at)))
		}
		if len(run) == count && slices.Contains(run, compiledMethods) {
			return run
		}
	}
	m.Expect(false)
	return nil
}

// addTo adds all of YJIT's values, or none if a read or a check fails.
func (y *yjit) addTo(reading *runtimes.Reading, m *peek.Memory) {
	const mebibyte, maxValue = 1 << 20, 1 << 40
	code, metadata, counters := m.Uint64(y.codeSize), m.Uint64(y.allocator), make(map[string]float64)
	for name, address := range y.counters {
		counters[name] = float64(m.Uint64(address))
	}
	m.Expect(code < maxValue && code%pageSize == 0 && metadata < maxValue && counters[compiledMethods] < maxValue)

	// Rust may reorder the fields of the options, so each value is validated.
	isLimit := func(bytes uint64) bool { return bytes > 0 && bytes < maxValue && bytes%mebibyte == 0 }
	limit, hasExecSize, execSize := m.Uint64(y.options), m.Uint64(y.options+8), m.Uint64(y.options+16)
	m.Expect(isLimit(limit) && hasExecSize <= 1)
	if hasExecSize == 1 && m.Expect(isLimit(execSize)) {
		limit = min(limit, execSize+metadata) // --yjit-exec-mem-size bounds the code alone.
	}
	if m.Err() != nil {
		return
	}
	reading.Add(schema.JITUsage, float64(code), schema.MemoryType.String("code"))
	reading.Add(schema.JITUsage, float64(metadata), schema.MemoryType.String("metadata"))
	reading.Add(schema.JITLimit, float64(limit))
	reading.Add(schema.Compilations, counters[compiledMethods])
	reading.Add(schema.CompileTime, counters[compileTime]/1e9)
	reading.Add(schema.CompileFailures, counters[failures])
	reading.Add(schema.Invalidations, counters[invalidations])
}
