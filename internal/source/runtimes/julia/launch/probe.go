package launch

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

//go:embed probe.jl
var probeSource []byte

// loader keeps the probe out of Main, and lets the program run whatever goes wrong in it, a syntax error included.
// It compiles one function before the probe and one after, which mark the probe's part of the trace.
const loader = `try
    probe = Module(:OtelstatsProbe)
    Core.eval(probe, :(opens() = ccall(:getpid, Cint, ())))
    Core.eval(probe, :(closes() = ccall(:getpid, Cint, ())))
    Core.eval(probe, :(opens()))
    try Base.include(probe, joinpath(@__DIR__, "probe.jl")) catch end
    Core.eval(probe, :(closes()))
catch
end`

// A record is what probe.jl writes. Its turns differ if it was read while being written.
type record struct {
	Turn, JITBytes, CompileNanoseconds int64
	Limit, Usage, Full, Samples        int64
	TurnAgain                          int64
}

// A Summary is what the probe has seen. The buffer's figures are bytes, and zero if it was never allocated.
type Summary struct {
	JITBytes, CompileNanoseconds int64
	Limit, PeakUsage, Samples    int64
	Filled                       bool
}

func (s Summary) table() report.Table {
	rows := []report.Row{
		report.Figure("JIT bytes", report.Bytes, s.JITBytes, 0),
		report.Figure("compile time", report.Nanoseconds, s.CompileNanoseconds, 0),
	}
	if s.Limit > 0 {
		peak := "profile buffer, peak bytes"
		if s.Filled {
			peak += " (full: samples were lost)"
		}
		rows = append(rows,
			report.Figure("profile buffer, bytes", report.Bytes, s.Limit, 0),
			report.Figure(peak, report.Bytes, s.PeakUsage, s.Limit),
			report.Figure("profile samples", report.Count, s.Samples, 0),
		)
	}
	return report.Figures("julia.probe", "Julia", rows...)
}

// A Probe reads what probe.jl reports from inside Julia. It is safe for concurrent use.
type Probe struct {
	script string
	file   *os.File

	mu      sync.Mutex
	latest  record // zero until the first
	summary Summary
}

// newProbe puts the probe's files in a private folder.
func newProbe(folder string) (*Probe, error) {
	p := &Probe{script: filepath.Join(folder, "load.jl")}
	err := errors.Join(os.WriteFile(p.script, []byte(loader), 0o600), os.WriteFile(filepath.Join(folder, "probe.jl"), probeSource, 0o600))
	if err == nil {
		p.file, err = os.OpenFile(filepath.Join(folder, "record"), os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("writing the probe: %w", err)
	}
	return p, nil
}

// Poll reads the latest record, and returns all that has been seen. It reports false if there has been none.
func (p *Probe) Poll() (Summary, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var r record
	if err := binary.Read(io.NewSectionReader(p.file, 0, int64(binary.Size(r))), binary.NativeEndian, &r); err == nil && r.Turn == r.TurnAgain {
		s := &p.summary
		s.JITBytes, s.CompileNanoseconds = max(s.JITBytes, r.JITBytes), max(s.CompileNanoseconds, r.CompileNanoseconds)
		if r.Limit != s.Limit && r.Limit > 0 && !s.Filled {
			s.Limit, s.PeakUsage = r.Limit, 0
		}
		if r.Limit == s.Limit {
			s.PeakUsage, s.Filled = max(s.PeakUsage, r.Usage), s.Filled || r.Full != 0
		}
		s.Samples, p.latest = r.Samples, r
	}
	return p.summary, p.latest.Turn > 0
}

// Source returns the probe's metrics, with the given further attributes.
func (p *Probe) Source(attrs ...attribute.KeyValue) collect.Source {
	const unknown = -1
	origin, reporter := emit.NewOrigin("julia", "probe", attrs...), emit.NewBufferReporter("julia", attrs...)
	return func(ps *collect.Points) {
		seen, ok := p.Poll()
		if !ok {
			return
		}
		p.mu.Lock()
		r := p.latest
		p.mu.Unlock()
		origin.Allocated(ps, "other", seen.JITBytes) // Julia does not tell code from data
		ps.Float(schema.CompileTime, float64(seen.CompileNanoseconds)/1e9, origin.Attrs...)
		stats := emit.BufferStats{Limit: r.Limit, Usage: r.Usage, Utilization: unknown, Full: int(r.Full), Stored: r.Samples, Dropped: unknown}
		if r.Limit > 0 {
			stats.Utilization = float64(r.Usage) / float64(r.Limit)
		}
		reporter.Observe(ps, stats)
	}
}
