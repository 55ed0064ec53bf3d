package launch

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

//go:embed probe.jl
var probeSource []byte

// The files beside the probe. It writes the names only if their file exists.
const (
	loaderFile = "load.jl"
	recordFile = "record"
	namesFile  = "names"
)

// loader keeps the probe out of Main, and lets the program run after any failure of the probe, even a syntax error.
// It compiles one function before the probe and one after, which delimit the probe's part of the trace.
const loader = `try
    probe = Module(:OtelstatsProbe)
    Core.eval(probe, :(opens() = ccall(:getpid, Cint, ())))
    Core.eval(probe, :(closes() = ccall(:getpid, Cint, ())))
    Core.eval(probe, :(opens()))
    %s
    try Base.include(probe, joinpath(@__DIR__, "probe.jl")) catch end
    Core.eval(probe, :(closes()))
catch
end
`

// A record holds the probe's values by name. It is written as lines such as "jit_bytes 1234".
type record map[string]int64

// parseRecord returns nil for a record that was read while it was being written.
func parseRecord(text string) record {
	r := make(record)
	for line := range strings.Lines(text) {
		name, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		if value, err := strconv.ParseInt(digits, 10, 64); err == nil {
			r[name] = value
		}
	}
	if r["sequence"] == 0 || r["sequence"] != r["sequence_again"] {
		return nil
	}
	return r
}

// A Summary holds the probe's totals and peaks. Limit and PeakUsage are bytes of the profile buffer, or 0 without one.
type Summary struct {
	PID                          int
	JITBytes, CompileNanoseconds int64
	Limit, PeakUsage, Samples    int64
	Filled                       bool
}

func (s *Summary) add(r record) {
	s.PID, s.Samples = int(r["pid"]), r["profile_samples"]
	s.JITBytes = max(s.JITBytes, r["jit_bytes"])
	s.CompileNanoseconds = max(s.CompileNanoseconds, r["compile_ns"])
	limit := r["profile_limit"]
	if limit != s.Limit && limit > 0 && !s.Filled {
		s.Limit, s.PeakUsage = limit, 0
	}
	if limit == s.Limit {
		s.PeakUsage = max(s.PeakUsage, r["profile_usage"])
		s.Filled = s.Filled || r["profile_full"] != 0
	}
}

// A probe reads what probe.jl reports from inside Julia. It is safe for concurrent use.
type probe struct {
	record *os.File
	names  *os.File // nil without a jitdump

	mu      sync.Mutex
	latest  record // nil until the probe has started
	summary Summary
}

// newProbe puts the probe's files in a private directory. The dump may be nil.
func newProbe(dir string, d *dump) (*probe, error) {
	var errs []error
	write := func(name string, data []byte) {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	create := func(name string) *os.File {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDONLY|os.O_CREATE, 0o600)
		errs = append(errs, err)
		return file
	}
	p, redirect := &probe{record: create(recordFile)}, ""
	if d != nil {
		p.names, redirect = create(namesFile), d.redirect
	}
	write("probe.jl", probeSource)
	write(loaderFile, fmt.Appendf(nil, loader, redirect))
	if err := cmp.Or(errs...); err != nil {
		p.close()
		return nil, fmt.Errorf("writing the probe: %w", err)
	}
	return p, nil
}

func (p *probe) close() {
	p.record.Close()
	p.names.Close()
}

// poll reads the record. It returns the latest complete record, or nil if there has been none, and the summary so far.
func (p *probe) poll() (record, Summary) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var buffer [1 << 10]byte
	n, _ := p.record.ReadAt(buffer[:], 0) // The file is shorter, or has zeros after the record.
	if r := parseRecord(string(buffer[:n])); r != nil {
		p.latest = r
		p.summary.add(r)
	}
	return p.latest, p.summary
}

// Source returns the probe's metrics, with the given additional attributes.
func (l *Launch) Source(attrs ...attribute.KeyValue) metrics.Source {
	const unknown = -1
	if l.probe == nil {
		return func(*metrics.Points) {}
	}
	origin, reporter := emit.NewOrigin("julia", "probe", attrs...), emit.NewBufferReporter("julia", attrs...)
	return func(ps *metrics.Points) {
		r, summary := l.probe.poll()
		if r == nil {
			return
		}
		origin.Allocated(ps, "other", summary.JITBytes) // Julia does not separate code from data.
		ps.Float(schema.CompileTime, float64(summary.CompileNanoseconds)/1e9, origin.Attrs...)
		stats := emit.BufferStats{
			Limit: r["profile_limit"], Usage: r["profile_usage"], Full: int(r["profile_full"]),
			Stored: r["profile_samples"], Utilization: unknown, Dropped: unknown,
		}
		if stats.Limit > 0 {
			stats.Utilization = float64(stats.Usage) / float64(stats.Limit)
		}
		reporter.Observe(ps, stats)
	}
}
