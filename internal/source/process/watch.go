// Package process measures the JITs of other processes, and of their descendants, from outside.
package process

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/procmaps"
)

const (
	// warmUp is how long a runtime may go without JIT memory before the user is told.
	warmUp = 10 * time.Second
	// maxEnded bounds the processes that wait for a collection after their end, and the peaks that are kept.
	maxEnded = 1024
)

// A Watcher samples a family of processes. It is safe for concurrent use.
type Watcher struct {
	losses *collect.Ledger

	mu      sync.Mutex
	family  Family
	alive   map[ID]*process
	ended   map[int]*process // by pid, until a collection has had their last figures
	counted []collect.Counted
	peaks   map[string]int64
	settled map[*runtime]bool     // it has shown JIT memory, or the hint has been given
	idle    map[*runtime]*process // the oldest process of each of the others
	refused int
}

// New returns a Watcher of no processes.
func New(losses *collect.Ledger) *Watcher {
	return &Watcher{
		losses: losses,
		alive:  make(map[ID]*process), ended: make(map[int]*process), peaks: make(map[string]int64),
		settled: make(map[*runtime]bool), idle: make(map[*runtime]*process),
	}
}

// Check reports why a process cannot be watched, if it cannot.
func Check(pid int) error {
	p, err := Stat(pid)
	if err == nil && p.Zombie {
		return fmt.Errorf("process %d has ended", pid)
	} else if err == nil {
		_, err = procmaps.Process(pid)
	}
	return explain(pid, err)
}

func explain(pid int, err error) error {
	switch {
	case err == nil:
		return nil
	case Gone(err):
		return fmt.Errorf("there is no process %d", pid)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no right to read process %d: run otelstats as the same user, or with CAP_SYS_PTRACE: %w", pid, err)
	}
	return fmt.Errorf("reading process %d: %w", pid, err)
}

// Add watches a process and its descendants.
func (w *Watcher) Add(pid int) error {
	p, err := Stat(pid)
	if err != nil {
		return explain(pid, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.family.Add(p.ID)
	return nil
}

// Sample measures every process now.
func (w *Watcher) Sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sample()
}

// Alive returns the number of processes at the latest sample, and one of their IDs if there is any.
func (w *Watcher) Alive() (example ID, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id := range w.alive {
		return id, len(w.alive)
	}
	return ID{}, 0
}

func (w *Watcher) sample() {
	ids, err := w.family.Scan()
	if err != nil {
		w.losses.Error("procmaps", "unreadable", err)
		return
	}
	before := w.alive
	w.alive = make(map[ID]*process, len(ids))
	for _, id := range ids {
		p := before[id]
		if delete(before, id); p == nil {
			p = &process{id: id, found: time.Now(), runtime: unknown}
		}
		w.alive[id] = p
		if err := p.sample(); err == nil {
			p.followPerfMap(w.losses)
			w.review(p)
		} else if !Gone(err) {
			w.refuse(p, err)
		}
	}
	for _, p := range before {
		w.retire(p)
	}
	for id := range w.alive {
		delete(w.ended, id.PID) // its series now belong to the pid's new owner
	}
}

func (w *Watcher) refuse(p *process, err error) {
	const maxTold = 10
	if p.measured = false; p.refused {
		return
	}
	p.refused = true
	if w.refused++; w.refused > maxTold {
		err = nil
	}
	w.losses.Error("procmaps", "unreadable", explain(p.id.PID, err))
}

// review keeps the peak, and tells once of a JIT that seems to be off.
func (w *Watcher) review(p *process) {
	r := p.runtime
	switch {
	case p.peak > 0:
		w.settled[r] = true
		if w.peaks[p.String()] = p.peak; len(w.peaks) > 2*maxEnded {
			floor := slices.Sorted(maps.Values(w.peaks))[maxEnded]
			maps.DeleteFunc(w.peaks, func(_ string, peak int64) bool { return peak <= floor && len(w.peaks) > maxEnded })
		}
	case r.bytes == nil && !w.settled[r]:
		w.settled[r] = true
		w.losses.Warn(fmt.Errorf("%v is Julia, whose mappings say nothing about its JIT; start it directly, as in 'otelstats run -- julia app.jl'", p))
	case r.hint != "" && !w.settled[r]:
		if w.idle[r] == nil || w.idle[r].age <= p.age {
			w.idle[r] = new(*p)
		}
		if p.age >= warmUp {
			w.hint(p)
		}
	}
}

func (w *Watcher) hint(p *process) {
	if w.settled[p.runtime] {
		return
	}
	w.settled[p.runtime] = true
	caveat := ""
	if p.age < time.Second {
		caveat = ", but was watched for under a second, which may be too short"
	}
	w.losses.Warn(fmt.Errorf("%v showed no JIT memory%s; if its JIT is off, %s", p, caveat, p.runtime.hint))
}

// ExpectJulia says that Julia is measured by other means, so that the user need not be told.
func (w *Watcher) ExpectJulia() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settled[recognise("julia")] = true
}

func (w *Watcher) retire(p *process) {
	if p.executable != "" {
		p.followPerfMap(w.losses)
	}
	if p.close(); len(w.ended) < maxEnded && (p.measured && p.unseen || p.perf != nil) {
		w.ended[p.id.PID] = p
	}
}

// Observe is an [collect.Source] that takes a sample. A process that has ended is reported once more,
// if it was sampled since the last collection: for a short program, that is the only figure there is.
func (w *Watcher) Observe(ps *collect.Points) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sample()
	w.counted = nil
	report := func(p *process) {
		if p.measured && p.unseen {
			ps.Int(schema.JITUsage, p.bytes, p.origin("procmaps").Attrs...)
		}
		if p.unseen = false; p.sizes.Count() > 0 {
			w.counted = append(w.counted, collect.Counted{Attrs: collect.NewAttrs(p.origin("perfmap").Attrs), Start: p.sizes.start, Histogram: p.sizes.Histogram})
		}
	}
	for _, p := range w.alive {
		report(p)
	}
	for _, p := range w.ended {
		report(p)
	}
	clear(w.ended)
}

// Counted returns the sizes in the perf maps, as of the latest collection.
func (w *Watcher) Counted() []collect.Counted {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counted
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
