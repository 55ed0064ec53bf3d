package process

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

const (
	// warmUp is how long a runtime may go without JIT memory before the user is told.
	warmUp = 10 * time.Second
	// maxPeaks and maxInsights bound the processes that are kept for the report.
	maxPeaks, maxInsights = 1024, 10
)

// remarks holds what a person is told about the processes: hints while they run, and a report at the end.
type remarks struct {
	losses   *collect.Ledger
	peaks    map[string]int64
	insights map[string]insight
	noHint   map[*jitRuntime]bool  // it has shown JIT memory, or the hint has been given
	idle     map[*jitRuntime]idler // the oldest process of each of the others
}

// An idler is a process that has shown no JIT memory.
type idler struct {
	name string
	age  time.Duration
}

func newRemarks(losses *collect.Ledger) *remarks {
	return &remarks{
		losses:   losses,
		peaks:    make(map[string]int64),
		insights: make(map[string]insight),
		noHint:   make(map[*jitRuntime]bool),
		idle:     make(map[*jitRuntime]idler),
	}
}

// review keeps the peak, and tells once of a JIT that seems to be off.
func (r *remarks) review(p *process) {
	if p.insight != nil && len(r.insights) < maxInsights && len(p.insight.figures()) > 0 {
		r.insights[p.String()] = p.insight
	}
	switch rt := p.runtime; {
	case p.peak > 0:
		r.noHint[rt] = true
		r.keepPeak(p)
	case r.noHint[rt]:
	case rt.measure == nil:
		r.noHint[rt] = true
		r.losses.Warn(fmt.Errorf("%v is Julia, whose mappings say nothing about its JIT; start it as in 'otelstats run -- julia app.jl', or with --runtime julia if a script passes its arguments on", p))
	case rt.hint != "":
		age := time.Since(p.found)
		if age >= r.idle[rt].age {
			r.idle[rt] = idler{p.String(), age}
		}
		if age >= warmUp {
			r.hint(rt)
		}
	}
}

func (r *remarks) keepPeak(p *process) {
	r.peaks[p.String()] = p.peak
	if len(r.peaks) > 2*maxPeaks {
		floor := slices.Sorted(maps.Values(r.peaks))[maxPeaks]
		maps.DeleteFunc(r.peaks, func(_ string, peak int64) bool { return peak <= floor && len(r.peaks) > maxPeaks })
	}
}

// hint tells of a runtime's idle process, if it has one and the user has not been told.
func (r *remarks) hint(rt *jitRuntime) {
	p, isIdle := r.idle[rt]
	if !isIdle || r.noHint[rt] {
		return
	}
	r.noHint[rt] = true
	caveat := ""
	if p.age < time.Second {
		caveat = ", but was watched for under a second, which may be too short"
	}
	r.losses.Warn(fmt.Errorf("%s showed no JIT memory%s; if its JIT is off, %s", p.name, caveat, rt.hint))
}

// Expect says that the runtime with this jit.name is measured by other means, so that the user need not be told.
func (w *Watcher) Expect(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, rt := range runtimes {
		if rt.name == name {
			w.remarks.noHint[rt] = true
		}
	}
}

// Finish says that the next collection is the last. It gives the hints that are still due, and returns each process's peak.
func (w *Watcher) Finish() map[string]int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished = true
	for _, rt := range runtimes {
		w.remarks.hint(rt)
	}
	return maps.Clone(w.remarks.peaks)
}

// Tables returns the limits and the compile figures of the processes that have told any, as last sampled.
func (w *Watcher) Tables() (tables []report.Table) {
	w.mu.Lock()
	defer w.mu.Unlock()
	insights := w.remarks.insights
	for _, name := range slices.Sorted(maps.Keys(insights)) {
		tables = append(tables, report.Figures("process.figures", text.Terminal(name), insights[name].figures()...))
	}
	return tables
}
