package sampler

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"
	"weak"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

const defaultMaxObjects = 1 << 20

// TracerConfig describes a [Tracer].
type TracerConfig struct {
	// Name is the alloc.tracer.name of the tracer's metrics. Tracers with one name are summed.
	// The 256 tracers that retain the most have their own series of retained memory, and the first 256
	// to report have their own counters. The rest are summed as "_OTHER".
	Name string
	// MaxObjects limits the objects that are tracked at one time. If it is not positive, the limit is 1,048,576.
	MaxObjects int
}

// A Tracer records where objects were allocated, and for which request, without keeping them alive.
// It starts out collecting; [Tracer.Drain] and [Tracer.Stop] lead to its other two states.
// It is safe for concurrent use. A nil Tracer tracks nothing.
//
// An object counts as freed once a garbage collection has found it unreachable. Some pointers are special:
//   - One into an object stands for the whole allocation, and only that same pointer looks it up.
//   - Objects under 16 bytes that hold no pointers share an allocation, and live while any neighbour does.
//   - Zero-size objects, package-level variables and memory outside the Go heap are never freed.
//     They are not tracked, and count as Untracked.
//
// Track never waits for a scan of all objects. Each call checks a few hundred at most, so a large
// Tracer that is full can still drop objects for a moment after a garbage collection has freed some.
type Tracer[T any] struct {
	remove  func() // nil in the zero Tracer
	objects table[T]
	totals  tracerTotals
	calls   atomic.Uint32 // of Track, to pace the sweep
}

// sweepEvery is the number of objects that are tracked for each step of the sweep. A step examines several
// times as many, so the sweep keeps up with a program that makes nothing but garbage.
const sweepEvery = 64

// NewTracer returns a collecting Tracer that reports its sites as alloc.site.* until it is closed.
// An object counts as retained once it has survived a garbage collection.
func NewTracer[T any](c TracerConfig) *Tracer[T] {
	t := new(Tracer[T])
	t.totals.maxObjects = cmp.Or(max(c.MaxObjects, 0), defaultMaxObjects)
	t.objects.totals = &t.totals

	reporter := emit.NewTracerReporter(c.Name)
	t.remove = emit.Sources.Add(func(ps *metrics.Points) {
		t.objects.sweep()
		t.totals.observe(ps, reporter)
	})
	return t
}

func (t *Tracer[T]) exists() bool { return t != nil && t.remove != nil }

// Track records that the caller has just allocated *p, with the caller's stack, up to 128 frames of it.
// Size is the object's bytes, such as a slice's capacity; if it is not positive, the size of T is used.
// An object that is tracked already keeps its first record, and nil is ignored.
func (t *Tracer[T]) Track(p *T, size int64) { t.track(p, size, trace.SpanContext{}) }

// TrackTraced is like Track, and also records the span in ctx. It does not keep ctx.
func (t *Tracer[T]) TrackTraced(ctx context.Context, p *T, size int64) {
	t.track(p, size, trace.SpanContextFromContext(ctx))
}

func (t *Tracer[T]) track(p *T, size int64, span trace.SpanContext) {
	if !t.exists() || p == nil || !t.admit(p) {
		return
	}
	if unsafe.Sizeof(*p) == 0 || !inHeap(p) {
		t.totals.countUntracked()
		return
	}
	size = cmp.Or(max(size, 0), int64(unsafe.Sizeof(*p)))
	o := object[T]{pointer: weak.Make(p), size: size, time: time.Now().UnixNano()}
	if span.IsValid() {
		o.span = new(span)
	}
	var pcs [callsite.UnwindDepth]uintptr
	depth := runtime.Callers(3, pcs[:])
	t.objects.add(p, o, pcs[:depth])
}

// admit reports whether one more object is wanted and fits, before any time is spent on it.
func (t *Tracer[T]) admit(p *T) bool {
	wanted, hasSpace := t.totals.wants()
	if !wanted {
		return false
	}
	if !hasSpace || t.calls.Add(1)%sweepEvery == 0 {
		t.objects.sweepStep()
		_, hasSpace = t.totals.wants()
	}
	if hasSpace {
		return true
	}
	if _, isTracked := t.objects.find(p); !isTracked {
		t.totals.countOverflow()
	}
	return false
}

// An Allocation describes where and when an object was allocated.
type Allocation struct {
	Stack []Frame // innermost first
	Size  int64
	Time  time.Time
	Span  trace.SpanContext // invalid if there was none
}

// Lookup returns the record of *p, and whether there is one.
func (t *Tracer[T]) Lookup(p *T) (Allocation, bool) {
	if !t.exists() || p == nil {
		return Allocation{}, false
	}
	o, ok := t.objects.find(p)
	if !ok {
		return Allocation{}, false
	}
	a := Allocation{Stack: slices.Clone(o.stack.frames()), Size: o.size, Time: time.Unix(0, o.time)}
	if o.span != nil {
		a.Span = *o.span
	}
	return a, true
}

// Snapshot returns the tracked objects that no garbage collection has freed yet.
// Unlike the metrics, it includes those that were tracked since the last one.
func (t *Tracer[T]) Snapshot() Snapshot {
	if !t.exists() {
		return Snapshot{}
	}
	t.objects.sweep()
	return t.objects.snapshot()
}

// Drain makes the Tracer ignore new objects. It still notices frees.
func (t *Tracer[T]) Drain() { t.enter(draining) }

// Stop freezes the result: from now on the Tracer notices neither new objects nor frees.
func (t *Tracer[T]) Stop() { t.enter(stopped) }

// Close stops the Tracer and ends the series of its live objects. Its counters stay,
// and a new Tracer of that name continues them. The result can still be read.
func (t *Tracer[T]) Close() {
	if t.exists() {
		t.Stop()
		t.remove()
	}
}

func (t *Tracer[T]) enter(state tracerState) {
	if t.exists() {
		t.objects.sweep()
		t.totals.enter(state)
	}
}

// Retained calls run with a new Tracer, collects garbage, and returns the tracked objects that survived.
func Retained[T any](c TracerConfig, run func(*Tracer[T])) Snapshot {
	t := NewTracer[T](c)
	defer t.Close()
	run(t)
	t.Drain()
	// It takes two collections to empty a sync.Pool.
	runtime.GC()
	runtime.GC()
	return t.Snapshot()
}
