package jvm

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// maxSkipped is the number of samples that skip the walk of the code cache while a JVM compiles nothing.
const maxSkipped = 11

const (
	errNoCounters  = runtimes.Limitation("it runs with -XX:-UsePerfData; start it without that option")
	errOverwritten = runtimes.Limitation("its hsperfdata file has been overwritten; restart the JVM to get them back")
)

// A reader reads one JVM. Its counters and its code cache can each be missing without the other.
type reader struct {
	vm        runtimes.Search[*vm]
	takesJobs runtimes.Search[uint64]

	counters   counters // the latest valid counters
	otherBytes int64    // the peak of Bytes - CodeBytes, which can dip since the two are not read atomically

	cache    codeCache // its fields are zero while unknown
	walked   time.Time
	walkedAt int64 // the number of compilations then
	skipped  int   // the samples since
}

// A vm holds the addresses of a JVM's structures.
type vm struct {
	layout layout
	flags  flags
	// counters is the JVM's own copy of its counters, which exists even without their file. It may be empty.
	counters mappings.Range
	// description begins with java.vm.name.
	description string
}

func findVM(t *runtimes.Target, m *peek.Memory) (*vm, error) {
	s := readStructs(m, t.RuntimeLibrary(m))
	v := &vm{layout: readLayout(s), flags: findFlags(s)}
	v.layout.measure(m) // Until it has a code cache, a JVM may not have read its options or set up its counters.
	v.counters = mappings.Range{
		Start: m.Uint64(s.location("PerfMemory::_start")), End: m.Uint64(s.location("PerfMemory::_end")),
	}
	v.description = m.Name(m.Uint64(s.location("Abstract_VM_Version::_s_internal_vm_info_string")))
	return v, m.Err()
}

// findTakesJobs returns the address of the variable that is 1 unless compilation is paused. It is not exported.
func findTakesJobs(t *runtimes.Target, m *peek.Memory) (uint64, error) {
	found := t.RuntimeLibrary(m).Variables("_ZN13CompileBroker24_should_compile_new_jobsE")
	return found[0].Address, m.Err()
}

// Read implements [runtimes.Reader].
func (r *reader) Read(t *runtimes.Target) runtimes.Reading {
	reading := runtimes.Reading{Source: "hotspot", Committed: t.Code.Total()}
	v, vmErr := r.vm.Get(t, findVM)
	c, countersErr := r.readCounters(t, v, vmErr)
	reading.Product, reading.Version = productOf(r.counters.VMName), r.counters.Version

	var state compilerState
	var pauseErr, walkErr error
	if v != nil {
		var takesJobs uint64
		takesJobs, pauseErr = r.takesJobs.Get(t, findTakesJobs)
		state, walkErr = r.readMemory(t, v, takesJobs, c)
		reading.Product, reading.IsStale = productOf(v.description), walkErr != nil
	} else if c != nil {
		r.cache.Limit = reservedForCode(t.Mappings)
	}

	if r.cache.Used > 0 {
		reading.Add(schema.JITUsage, float64(r.cache.Used))
	}
	if r.cache.Limit > 0 {
		reading.Add(schema.JITLimit, float64(r.cache.Limit))
	}
	addState(&reading, state, c)
	if c != nil && c.HasCompiler {
		r.addCounters(&reading, c)
	}

	if vmErr != nil && countersErr != nil {
		reading.Problem = runtimes.Explain("the JVM's code cache and counters", vmErr)
		return reading
	}
	reading.Problem = errors.Join(
		runtimes.Explain("the JVM's code cache", cmp.Or(vmErr, walkErr)),
		runtimes.Explain("the JVM's counters", countersErr),
		runtimes.Explain("whether the JVM's code cache is full", pauseErr),
	)
	return reading
}

// productOf returns the java.runtime.name that goes with a java.vm.name, or "".
func productOf(vmName string) string {
	switch {
	case strings.HasPrefix(vmName, "OpenJDK"):
		return "OpenJDK Runtime Environment"
	case strings.HasPrefix(vmName, "Java HotSpot"):
		return "Java(TM) SE Runtime Environment"
	}
	return ""
}

func addState(reading *runtimes.Reading, state compilerState, c *counters) {
	if state == disabled && c != nil && c.Compiled > 0 {
		state = full // It was started with -XX:+UseCompiler, so the flag has an origin.
	}
	if state != unknownState {
		reading.AddState(schema.JITEnabled, state != disabled)
	} else if c != nil {
		reading.AddState(schema.JITEnabled, c.HasCompiler)
	}
	if state == compiling || state == full {
		reading.AddState(schema.JITFull, state == full)
	}
}

func (r *reader) addCounters(reading *runtimes.Reading, c *counters) {
	r.otherBytes = max(r.otherBytes, c.Bytes-c.CodeBytes)
	reading.Add(schema.Compilations, float64(c.Compiled))
	reading.Add(schema.CompileFailures, float64(c.Failed))
	reading.Add(schema.CompileTime, c.Seconds)
	reading.Add(schema.JITAllocated, float64(c.CodeBytes), schema.MemoryType.String("code"))
	reading.Add(schema.JITAllocated, float64(r.otherBytes), schema.MemoryType.String("other"))
}

// readCounters reads the counters from the JVM's memory, which holds them even if their file is gone or never existed.
// If the memory cannot be read, v is nil, and it reads the file.
func (r *reader) readCounters(t *runtimes.Target, v *vm, vmErr error) (*counters, error) {
	var data []byte
	switch {
	case v == nil:
		if data = countersFile(t); data == nil {
			return nil, vmErr
		}
	case v.counters.Size() <= 0:
		return nil, errNoCounters
	default:
		data = make([]byte, min(v.counters.Size(), maxCountersSize))
		if err := t.WithMemory(func(m *peek.Memory) { m.Read(data, v.counters.Start) }); err != nil {
			return nil, err
		}
	}
	c, ok := parseCounters(data)
	if !ok && r.counters.Began == 0 && t.IsStarting(runtimes.SetUpTime) {
		return nil, runtimes.ErrNotRunning
	}
	if !ok || !c.follow(r.counters) {
		return nil, errOverwritten
	}
	r.counters = c
	return &c, nil
}

// countersFile returns the content of the hsperfdata file, or nil unless the file that is mapped can be read.
func countersFile(t *runtimes.Target) []byte {
	isCounters := func(m mappings.Mapping) bool { return strings.Contains(m.Path, mappings.JVMCounters) }
	i := slices.IndexFunc(t.Mappings, isCounters)
	if i < 0 {
		return nil
	}
	file, err := peek.OpenMapped(t.Dir, t.Mappings[i].Path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxCountersSize))
	if err != nil || !peek.HasInode(file, t.Mappings[i].Inode) {
		return nil
	}
	return data
}

// readMemory returns the compiler's state, and updates r.cache. The walk is slow, so an idle JVM is walked less often.
// It returns an error if the usage has become unknown.
func (r *reader) readMemory(t *runtimes.Target, v *vm, takesJobs uint64, c *counters) (compilerState, error) {
	var state compilerState
	r.skipped++
	isIdle := c != nil && r.cache.Used > 0 && c.Compiled == r.walkedAt && r.skipped <= maxSkipped
	err := t.WithMemory(func(m *peek.Memory) {
		state = v.flags.state(m, takesJobs)
		if isIdle {
			return
		}
		if cache := v.layout.measure(m); m.Err() == nil {
			r.cache, r.walked, r.walkedAt, r.skipped = cache, time.Now(), r.counters.Compiled, 0
		}
	})
	if err == nil || time.Since(r.walked) <= time.Second { // So recent a value is as good as a new one.
		return state, nil
	}
	r.cache.Used = 0
	return state, err
}

// reservedForCode returns the code cache's limit as the mappings show it, or zero if that cannot be right.
func reservedForCode(list mappings.List) (limit int64) {
	for _, m := range list {
		if m.Backing == mappings.Anonymous && m.Executable && m.Writable {
			limit = metrics.Sum(limit, metrics.Sum(m.Size(), m.Reserved))
		}
	}
	if limit > maxCodeCache {
		return 0
	}
	return limit
}
