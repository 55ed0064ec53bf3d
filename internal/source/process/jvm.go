package process

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/source/process/hotspot"
	"github.com/otelstatsgo/otelstats-go/internal/source/process/peek"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

var libjvm = regexp.MustCompile(`^libjvm\.so`)

// A jvm is the [insight] into a HotSpot process. Each of its figures is known or not by itself.
type jvm struct {
	counters    hotspot.Counters
	hasCounters bool
	otherBytes  int64 // the most that the methods have had beside their code, since the two counters are read apart

	layout *hotspot.Layout // nil until it has been read
	tries  attempts        // to read that

	cache    hotspot.CodeCache // its fields are zero while unknown
	walked   time.Time
	walkedAt int64 // the number of compilations then
	skipped  int   // the samples since
}

func (j *jvm) sample(p *process) {
	list := p.mappings
	isCounters := func(m mappings.Mapping) bool { return strings.Contains(m.Path, mappings.JVMCounters) }
	if i := slices.IndexFunc(list, isCounters); i >= 0 {
		data, _ := peek.ReadFile(p.folder()+"/root", list[i].Path, hotspot.MaxCountersSize) // as when it is exiting, the last figures stay
		if counters, ok := hotspot.ParseCounters(data); ok {
			j.counters, j.hasCounters = counters, true
			j.otherBytes = max(j.otherBytes, counters.Bytes-counters.CodeBytes)
		}
	}
	j.walk(p)
	if j.layout == nil && j.hasCounters {
		j.cache.Limit = reservedForCode(list)
	}
}

// walk measures the code cache from the JVM's memory. That takes time, so a JVM that is not compiling is walked less often.
func (j *jvm) walk(p *process) {
	j.skipped++
	isIdle := j.hasCounters && j.cache.Used > 0 && j.counters.Compiled == j.walkedAt && j.skipped < idleSamples
	if isIdle || j.layout == nil && !j.tries.another() {
		return
	}
	var cache hotspot.CodeCache
	err := peek.WithMemory(p.folder(), func(m *peek.Memory) {
		if j.layout == nil {
			if layout := hotspot.ReadLayout(m, p.runtimeLibrary(m)); m.Err() == nil {
				j.layout = &layout
			}
		}
		if j.layout != nil {
			cache = j.layout.Measure(m)
		}
	})
	switch {
	case err == nil:
		j.cache, j.walked, j.walkedAt, j.skipped = cache, time.Now(), j.counters.Compiled, 0
	case time.Since(j.walked) > time.Second: // or else the last figure is as good as a new one
		j.cache.Used = 0
	}
}

// reservedForCode returns the code cache's limit as the mappings show it, or zero if that cannot be right.
func reservedForCode(list mappings.List) (limit int64) {
	for _, m := range list {
		if m.Backing == mappings.Anonymous && m.Executable && m.Writable {
			limit = collect.Sum(limit, collect.Sum(m.Size(), m.Reserved))
		}
	}
	if limit > hotspot.MaxCodeCache {
		return 0
	}
	return limit
}

func (j *jvm) observe(ps *collect.Points, p *process) {
	origin := p.origin("hotspot")
	if j.cache.Used > 0 {
		ps.Int(schema.JITUsage, j.cache.Used, origin.Attrs...)
	}
	if j.cache.Limit > 0 {
		ps.Int(schema.JITLimit, j.cache.Limit, origin.Attrs...)
	}
	if !j.hasCounters {
		return
	}
	c := j.counters
	observeEnabled(ps, origin, !c.Interpreted)
	if !c.Interpreted {
		ps.Int(schema.Compilations, c.Compiled, origin.Attrs...)
		ps.Int(schema.CompileFailures, c.Failed, origin.Attrs...)
		ps.Float(schema.CompileTime, c.Seconds, origin.Attrs...)
		origin.Allocated(ps, "code", c.CodeBytes)
		origin.Allocated(ps, "other", j.otherBytes)
	}
}

func (j *jvm) figures() (rows []report.Row) {
	if j.cache.Limit > 0 {
		rows = append(rows, report.Figure("code cache limit, bytes", report.Bytes, j.cache.Limit, 0))
	}
	if j.cache.Used > 0 {
		rows = append(rows, report.Figure("in use, bytes", report.Bytes, j.cache.Used, j.cache.Limit))
	}
	if c := j.counters; j.hasCounters {
		rows = append(rows,
			report.Figure("compilations", report.Count, c.Compiled, 0),
			report.Figure("failed compilations", report.Count, c.Failed, 0),
			report.Figure("compile time", report.Nanoseconds, int64(c.Seconds*float64(time.Second)), 0),
		)
	}
	return rows
}
