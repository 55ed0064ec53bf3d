// Package jitmetrics records the memory usage, trace sizes and compile times of a JIT compiler written in Go.
// A JIT trace is any compiled unit, such as a function or a module, and is unrelated to a distributed trace.
//
// A [Recorder] keeps its totals whether or not the program has called otelstats.Register. This package links
// only the OpenTelemetry API, so a VM can use it without choosing an SDK for its users.
//
// The packages below this one read what other runtimes write about their JITs.
package jitmetrics

import (
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// Size is the memory of one compiled unit, in bytes. Negative parts count as zero.
// The zero Size means that the size is not known: the unit is counted, but adds to no metric of bytes.
type Size struct {
	Code       int64 // machine code
	Trampoline int64 // jumps to far targets
	Data       int64 // constants and tables
	Padding    int64 // alignment, and the rest of the last page
	Other      int64 // whatever is left, or all of it if the parts are unknown
}

// A Recorder reports one JIT. It is safe for concurrent use.
// A nil or zero Recorder records nothing, so telemetry can be optional without a check at each call.
type Recorder struct {
	key    *metrics.Key // nil in the zero Recorder
	remove func()

	mu     sync.Mutex
	totals totals
}

// NewRecorder returns a Recorder that reports under the given jit.name until it is closed.
// Recorders with the same name and attributes are summed.
//
// The 256 recorders that hold the most memory have their own series of jit.memory.usage and of the other current
// values. The first 256 to report have their own counters and histograms. The rest are summed as "_OTHER".
func NewRecorder(name string) *Recorder { return newRecorder(keyOfName(name), totals{isNew: true}) }

// With returns a Recorder of the same JIT whose metrics and spans also carry attrs, such as a tenant.
// The new Recorder has its own Close, after which only its counters are kept. If r is closed, it records nothing.
//
// Values other than numbers and booleans become strings of at most 256 bytes. Keys that the recorder itself
// sets, such as jit.name, are ignored. Past the cardinality limit, the value of each attribute is "_OTHER".
func (r *Recorder) With(attrs ...attribute.KeyValue) *Recorder {
	if !r.lockIfOpen() {
		return nil
	}
	r.totals.isNew = false
	r.mu.Unlock()
	return newRecorder(keyWith(r.key, attrs), totals{})
}

func newRecorder(key *metrics.Key, initial totals) *Recorder {
	r := &Recorder{key: key, totals: initial}
	r.remove = emit.Sources.Add(r.observe)
	return r
}

// Compiled records a unit that was compiled: its memory, its size and one compilation.
// To time the compilation too, use [Recorder.Start] instead.
func (r *Recorder) Compiled(size Size) *Code {
	return &Code{recorder: r, bytes: r.add(size, true)}
}

// Loaded records a unit that was loaded from a cache: memory, but no compilation.
func (r *Recorder) Loaded(size Size) *Code {
	return &Code{recorder: r, bytes: r.add(size, false)}
}

// Close ends the Recorder. Memory that it still holds counts as freed. Its counters stay, and a new Recorder with the
// same name and attributes continues them. A compilation in flight still counts when it ends.
// Later calls to any method do nothing.
func (r *Recorder) Close() {
	if !r.lockIfOpen() {
		return
	}
	r.totals.closed = true
	r.mu.Unlock()
	r.remove()
}

// lockIfOpen reports whether r is open. If so, the caller must unlock r.mu.
func (r *Recorder) lockIfOpen() bool {
	if r == nil || r.key == nil {
		return false
	}
	r.mu.Lock()
	if r.totals.closed {
		r.mu.Unlock()
		return false
	}
	return true
}

func (r *Recorder) add(size Size, compiled bool) (bytes int64) {
	if !r.lockIfOpen() {
		return 0
	}
	bytes = r.totals.addUnit(size, compiled)
	r.mu.Unlock()
	if plugin := emit.JIT.Load(); plugin != nil && compiled && bytes > 0 {
		plugin.Size(emit.OriginOf(r.key), bytes)
	}
	return bytes
}

// count ends a compilation in the totals. It returns the bytes of the unit, which is nil if there is none.
func (r *Recorder) count(elapsed time.Duration, unit *Size) (bytes int64) {
	if r.lockIfOpen() {
		defer r.mu.Unlock()
		return r.totals.endCompilation(elapsed, unit)
	}
	// The final totals of r have been read. A source that is removed at once adds its counts to them.
	late := totals{closed: true}
	bytes = late.endCompilation(elapsed, unit)
	remove := emit.Sources.Add(func(ps *metrics.Points) { late.fill(ps.Row(r.key)) })
	remove()
	return bytes
}

func (r *Recorder) observe(ps *metrics.Points) {
	row := ps.Row(r.key)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.fill(row)
}

// Code represents the memory of one compiled or loaded unit.
type Code struct {
	recorder *Recorder
	bytes    int64
	freed    atomic.Bool
}

// Free records that the unit's memory was released. Call it where the memory is unmapped, which can be
// later than where the unit is closed. Only the first call counts, and c may be nil.
func (c *Code) Free() {
	if c != nil && !c.freed.Swap(true) {
		c.recorder.free(c.bytes)
	}
}

func (r *Recorder) free(bytes int64) {
	if r.lockIfOpen() {
		r.totals.freeUnit(bytes)
		r.mu.Unlock()
	}
}
