package process

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/source/process/peek"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// An insight is what a runtime tells beyond its mappings. What cannot be read is left out, and is no error.
type insight interface {
	sample(p *process)
	observe(ps *collect.Points, p *process)
	// figures returns the rows for a report.
	figures() []report.Row
}

// attempts limits the tries at something that fails while a process starts, and may fail for good.
type attempts struct{ first time.Time }

func (a *attempts) another() bool {
	const startTime = 30 * time.Second
	if a.first.IsZero() {
		a.first = time.Now()
	}
	return time.Since(a.first) < startTime
}

func observeEnabled(ps *collect.Points, origin emit.Origin, enabled bool) {
	var value int64
	if enabled {
		value = 1
	}
	ps.Int(schema.JITEnabled, value, origin.Attrs...)
}

// A yjit is the [insight] into a Ruby process: the flag that says whether YJIT is on.
type yjit struct {
	flag           uint64 // its address, or zero
	tries          attempts
	known, enabled bool
}

func (y *yjit) sample(p *process) {
	if y.flag == 0 && !y.tries.another() {
		return
	}
	err := peek.WithMemory(p.folder(), func(m *peek.Memory) {
		if y.flag == 0 {
			y.flag = p.runtimeLibrary(m).Symbol("rb_yjit_enabled_p")
		}
		value := m.Read(make([]byte, 1), y.flag)[0]
		if m.Expect(value <= 1) {
			y.enabled = value == 1
		}
	})
	y.known = err == nil
}

func (y *yjit) observe(ps *collect.Points, p *process) {
	// The flag says nothing of another JIT, such as ZJIT, which shows in the bytes.
	if y.known && (y.enabled || p.bytes == 0) {
		observeEnabled(ps, p.origin("yjit"), y.enabled)
	}
}

func (*yjit) figures() []report.Row { return nil }
