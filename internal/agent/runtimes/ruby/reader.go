package ruby

import (
	"fmt"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A reader reads the JIT of one process.
type reader struct {
	code  []mappings.Range // at the latest sample
	flags runtimes.Search[map[string]flag]
	yjit  runtimes.Search[*yjit]
}

// A flag is an exported variable that is zero while a JIT is off.
type flag struct{ address, size uint64 }

// findFlags returns the flag of each JIT that this Ruby was built with, by its jit.source.
func findFlags(t *runtimes.Target, m *peek.Memory) (map[string]flag, error) {
	library, flags := t.RuntimeLibrary(m), make(map[string]flag)
	version(m, library) // This fails until libruby is loaded.
	for _, jit := range []struct {
		source, symbol string
		size           uint64
	}{{"yjit", "rb_yjit_enabled_p", 1}, {"zjit", "rb_zjit_entry", 8}, {"rjit", "rb_rjit_call_p", 1}} {
		// Before Ruby 3.3, YJIT's symbol is that of a function.
		if address := library.Lookup(jit.symbol); address != 0 && !library.HasCode(address) {
			flags[jit.source] = flag{address, jit.size}
		}
	}
	return flags, m.Err()
}

// Read implements [runtimes.Reader].
func (r *reader) Read(t *runtimes.Target) runtimes.Reading {
	reading := runtimes.Reading{
		Source: "yjit", Committed: r.committed(t), Hint: "if its JIT is off, pass --yjit, or set RUBY_YJIT_ENABLE=1",
	}
	flags, err := r.flags.Get(t, findFlags)
	if _, hasYJIT := flags["yjit"]; err == nil && !hasYJIT {
		reading.Hint = "this Ruby was built without YJIT, or is older than 3.3; use a later build that has YJIT"
	}
	if len(flags) > 0 {
		err = t.WithMemory(func(m *peek.Memory) { r.read(&reading, flags, t, m) })
	}
	if err != nil {
		reading.Problem = runtimes.Explain("YJIT's sizes, limit and counters", err)
	}
	return reading
}

// read adds the values of the JIT that is enabled.
func (r *reader) read(reading *runtimes.Reading, flags map[string]flag, t *runtimes.Target, m *peek.Memory) {
	var isOn bool
	for source, f := range flags {
		var value [8]byte
		if m.Read(value[:f.size], f.address); value != [8]byte{} {
			reading.Source, isOn = source, true
		}
	}
	if m.Err() != nil {
		return
	}
	reading.AddState(schema.JITEnabled, isOn)
	switch {
	case !isOn:
	case reading.Source != "yjit":
		reading.Problem = fmt.Errorf("the JIT is %s, of which only the mappings are read; "+
			"the limit and the counters need YJIT", strings.ToUpper(reading.Source))
	default:
		y, err := r.yjit.Get(t, findYJIT)
		if m.Fail(err); err == nil {
			y.addTo(reading, m)
		}
	}
}

// committed returns the size of the code mappings, including code that is writable only while YJIT patches it.
func (r *reader) committed(t *runtimes.Target) (bytes int64) {
	r.code = t.Mappings.ReadOnlyCode(r.code)
	for _, part := range r.code {
		bytes += part.Size()
	}
	reserved := t.Mappings.Code().ReadOnly - t.Code.ReadOnly
	return max(bytes-reserved, 0)
}
