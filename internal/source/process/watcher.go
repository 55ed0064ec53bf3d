// Package process measures the JITs of other processes, and of their descendants, from outside.
package process

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

const (
	// warmUp is how long a runtime may go without JIT memory before the user is told.
	warmUp = 10 * time.Second
	// maxEnded bounds the processes that wait for a collection after their end, and the peaks that are kept.
	maxEnded = 1024
)

// A Watcher samples a family of processes. It is safe for concurrent use.
type Watcher struct {
	engine *bridge.Engine

	mu         sync.Mutex
	family     family
	alive      map[ID]*process
	ended      map[int]*process        // by pid, until a collection has had their last figures
	endedSizes map[int]*emit.CodeSizes // likewise, until the producer has had them
	peaks      map[string]int64
	insights   map[string]insight    // of the first few processes that have one, for the report
	noHint     map[*runtime]bool     // it has shown JIT memory, or the hint has been given
	idle       map[*runtime]*process // the oldest process of each of the others
	refused    int
}

// New returns a Watcher of no processes, which reports through e.
func New(e *bridge.Engine) *Watcher {
	w := &Watcher{
		engine:     e,
		alive:      make(map[ID]*process),
		ended:      make(map[int]*process),
		endedSizes: make(map[int]*emit.CodeSizes),
		peaks:      make(map[string]int64),
		insights:   make(map[string]insight),
		noHint:     make(map[*runtime]bool),
		idle:       make(map[*runtime]*process),
	}
	e.Sources.Add(w.observe)
	e.Counted.Add(w.counted)
	return w
}

// Check reports why a process cannot be watched, if it cannot.
func Check(pid int) error {
	p, err := statusOf(pid)
	if err == nil && p.zombie {
		return fmt.Errorf("process %d has ended", pid)
	} else if err == nil {
		_, err = mappings.Of(pid)
	}
	return explain(pid, err)
}

func explain(pid int, err error) error {
	switch {
	case err == nil:
		return nil
	case isGone(err):
		return fmt.Errorf("there is no process %d", pid)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no right to read process %d: run otelstats as the same user, or with CAP_SYS_PTRACE: %w", pid, err)
	}
	return fmt.Errorf("reading process %d: %w", pid, err)
}

// Add watches a process and its descendants.
func (w *Watcher) Add(pid int) error {
	p, err := statusOf(pid)
	if err != nil {
		return explain(pid, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.family.Add(p.ID)
	return nil
}

// AddOrphans watches the processes that this one adopts, as a subreaper or as pid 1.
func (w *Watcher) AddOrphans() {
	self, err := statusOf(os.Getpid())
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil { // or else nothing can be watched, and sampling says why
		w.family.adopter = self.ID
	}
}

// Sample measures every process now.
func (w *Watcher) Sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sample()
}

// anyAlive returns a process that was alive at the latest sample, if one was.
func (w *Watcher) anyAlive() (id ID, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.alive {
		return id, true
	}
	return ID{}, false
}

func (w *Watcher) sample() {
	ids, err := w.family.Scan()
	if err != nil {
		w.engine.Losses.Error("procmaps", "unreadable", err)
		return
	}
	before := w.alive
	w.alive = make(map[ID]*process, len(ids))
	for _, id := range ids {
		p := before[id]
		delete(before, id)
		if p == nil {
			p = &process{id: id, found: time.Now(), runtime: unknown}
		}
		w.alive[id] = p
		if err := p.sample(w.engine); err == nil {
			w.review(p)
		} else if !isGone(err) {
			w.refuse(p, err)
		}
	}
	for _, p := range before {
		w.retire(p)
	}
	for id := range w.alive {
		// The series now belong to the pid's new owner.
		delete(w.ended, id.PID)
		delete(w.endedSizes, id.PID)
	}
}

func (w *Watcher) refuse(p *process, err error) {
	const maxTold = 10
	p.measured = false
	if p.refused {
		return
	}
	p.refused = true
	w.refused++
	if w.refused > maxTold {
		err = nil
	}
	w.engine.Losses.Error("procmaps", "unreadable", explain(p.id.PID, err))
}

// review keeps the peak, and tells once of a JIT that seems to be off.
func (w *Watcher) review(p *process) {
	const maxInsights = 10
	if p.insight != nil && len(w.insights) < maxInsights && len(p.insight.figures()) > 0 {
		w.insights[p.String()] = p.insight
	}
	r := p.runtime
	switch {
	case p.peak > 0:
		w.noHint[r] = true
		w.peaks[p.String()] = p.peak
		if len(w.peaks) > 2*maxEnded {
			floor := slices.Sorted(maps.Values(w.peaks))[maxEnded]
			maps.DeleteFunc(w.peaks, func(_ string, peak int64) bool { return peak <= floor && len(w.peaks) > maxEnded })
		}
	case r.measure == nil && !w.noHint[r]:
		w.noHint[r] = true
		w.engine.Losses.Warn(fmt.Errorf("%v is Julia, whose mappings say nothing about its JIT; start it as in 'otelstats run -- julia app.jl', or with --runtime julia if a script passes its arguments on", p))
	case r.hint != "" && !w.noHint[r]:
		if w.idle[r] == nil || w.idle[r].age <= p.age {
			w.idle[r] = new(*p)
		}
		if p.age >= warmUp {
			w.hint(p)
		}
	}
}

func (w *Watcher) hint(p *process) {
	if w.noHint[p.runtime] {
		return
	}
	w.noHint[p.runtime] = true
	caveat := ""
	if p.age < time.Second {
		caveat = ", but was watched for under a second, which may be too short"
	}
	w.engine.Losses.Warn(fmt.Errorf("%v showed no JIT memory%s; if its JIT is off, %s", p, caveat, p.runtime.hint))
}

// Expect says that the runtime with this jit.name is measured by other means, so that the user need not be told.
func (w *Watcher) Expect(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range runtimes {
		if r.name == name {
			w.noHint[r] = true
		}
	}
}

func (w *Watcher) retire(p *process) {
	if p.executable != "" && p.perf == nil {
		p.followPerfMap(w.engine)
	}
	p.close()
	if p.measured && p.uncollected && len(w.ended) < maxEnded {
		w.ended[p.id.PID] = p
	}
	if p.sizes != nil && len(w.endedSizes) < maxEnded {
		w.endedSizes[p.id.PID] = p.sizes
	}
}

// observe is a [collect.Source] that takes a sample. A process that has ended is reported once more,
// if it was sampled since the last collection: for a short program, that is the only figure there is.
func (w *Watcher) observe(ps *collect.Points) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sample()
	add := func(p *process) {
		if p.measured && p.uncollected {
			ps.Int(schema.JITUsage, p.bytes, p.origin("procmaps").Attrs...)
			if p.insight != nil {
				p.insight.observe(ps, p)
			}
		}
		p.uncollected = false
	}
	for _, p := range w.alive {
		add(p)
	}
	for _, p := range w.ended {
		add(p)
	}
	clear(w.ended)
}

// counted returns the sizes in the perf maps, as of the latest sample. Those of a process that has ended come once more.
func (w *Watcher) counted() (all []collect.Counted) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.alive {
		all = p.sizes.AppendCounted(all)
	}
	for _, sizes := range w.endedSizes {
		all = sizes.AppendCounted(all)
	}
	clear(w.endedSizes)
	return all
}

// Finish gives the hints that are still due, and returns each process's peak.
func (w *Watcher) Finish() map[string]int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range runtimes {
		if p := w.idle[r]; p != nil {
			w.hint(p)
		}
	}
	return maps.Clone(w.peaks)
}

// Tables returns the limits and the compile figures of the processes that have told any, as last sampled.
func (w *Watcher) Tables() (tables []report.Table) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(w.insights)) {
		tables = append(tables, report.Figures("process.figures", text.Terminal(name), w.insights[name].figures()...))
	}
	return tables
}
