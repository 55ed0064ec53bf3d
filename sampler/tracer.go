package sampler

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"
	"weak"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

const defaultMaxObjects = 1 << 20

// TracerConfig describes a [Tracer].
type TracerConfig struct {
	// Name is the alloc.tracer.name of the tracer's metrics. Tracers with one name are summed.
	Name string
	// MaxObjects caps the objects that are tracked at one time. If it is not positive, the cap is 1,048,576.
	MaxObjects int
}

type tracerState int

const (
	collecting tracerState = iota
	draining
	stopped
)

// A Tracer remembers where objects were allocated, and for which request, without keeping them alive.
// It starts out collecting; [Tracer.Drain] and [Tracer.Stop] lead to its other two states.
// It is safe for concurrent use. A nil Tracer tracks nothing.
//
// An object counts as freed once a garbage collection has found it unreachable. Mind these pointers:
//   - One into an object stands for the whole allocation, and only that same pointer looks it up.
//   - Objects under 16 bytes that hold no pointers share an allocation, and live while any neighbour does.
//   - Zero-size objects, package-level variables and memory outside the Go heap are never freed.
//     They are not tracked, and count as Untracked.
type Tracer[T any] struct {
	maxObjects int
	remove     func()

	mu      sync.Mutex
	state   tracerState
	objects map[uintptr]object[T] // by address: heap objects do not move
	ledger  ledger
	sweepAt int    // the number of objects at which to look for freed ones
	sweptIn uint64 // the number of garbage collections at the last look
}

type object[T any] struct {
	pointer weak.Pointer[T]
	stack   *stack
	span    *trace.SpanContext // nil if there is none
	size    int64
	time    int64 // Unix nanoseconds
}

// NewTracer returns a collecting Tracer that reports its sites as alloc.site.* until it is closed.
func NewTracer[T any](c TracerConfig) *Tracer[T] {
	t := &Tracer[T]{maxObjects: cmp.Or(max(c.MaxObjects, 0), defaultMaxObjects), objects: make(map[uintptr]object[T]), ledger: newLedger()}
	name := schema.AllocTracer.String(text.NameOrUnknown(c.Name))
	reporter := emit.NewAllocReporter("tracer", name)
	t.remove = emit.Sources.Join(collect.Group{Key: "tracer " + name.Value.AsString()}, func(ps *collect.Points) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sweep()
		t.ledger.observe(ps, reporter)
		ps.Int(schema.Errors, t.ledger.overflowed, name, schema.Source.String("tracer"), schema.ErrorType.String("overflow"))
	})
	return t
}

// Track records that the caller has just allocated *p, with the caller's stack, up to 128 frames of it.
// Size is the bytes to charge, such as a slice's capacity; if it is not positive, the size of T is charged.
// An object that is tracked already keeps its first record, and nil is ignored.
func (t *Tracer[T]) Track(p *T, size int64) { t.track(p, size, trace.SpanContext{}) }

// TrackTraced is like Track, and also records the span in ctx. It does not keep ctx.
func (t *Tracer[T]) TrackTraced(ctx context.Context, p *T, size int64) {
	t.track(p, size, trace.SpanContextFromContext(ctx))
}

func (t *Tracer[T]) track(p *T, size int64, span trace.SpanContext) {
	if t == nil || p == nil || !t.admit(p) {
		return
	}
	o := object[T]{size: cmp.Or(max(size, 0), int64(unsafe.Sizeof(*p))), time: time.Now().UnixNano()}
	heap := unsafe.Sizeof(*p) > 0 && inHeap(p)
	if heap {
		o.pointer = weak.Make(p)
	}
	if span.IsValid() {
		o.span = new(span)
	}
	var pcs [maxDepth]uintptr
	depth := runtime.Callers(3, pcs[:])

	t.mu.Lock()
	defer t.mu.Unlock()
	old, reused := t.objects[address(p)]
	switch {
	case t.state != collecting, reused && old.pointer == o.pointer:
		return
	case !heap:
		t.ledger.untracked++
		return
	case reused:
		t.ledger.free(old.stack, old.size)
	case len(t.objects) >= t.maxObjects: // others took the last places since admit
		t.ledger.overflowed++
		return
	}
	o.stack = t.ledger.allocate(pcs[:depth], o.size)
	t.objects[address(p)] = o
}

// admit reports whether one more object is wanted and has room, before any time is spent on it.
func (t *Tracer[T]) admit(p *T) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != collecting {
		return false
	}
	if len(t.objects) >= min(t.sweepAt, t.maxObjects) {
		t.sweep()
		t.sweepAt = 2*len(t.objects) + 1024
	}
	if len(t.objects) < t.maxObjects {
		return true
	}
	if t.objects[address(p)].pointer.Value() != p {
		t.ledger.overflowed++
	}
	return false
}

// sweep forgets the objects that have been freed. Only a garbage collection can change which those are.
func (t *Tracer[T]) sweep() {
	cycles := gcCycles()
	if t.state == stopped || cycles == t.sweptIn {
		return
	}
	t.sweptIn = cycles
	for key, o := range t.objects {
		if o.pointer.Value() == nil {
			t.ledger.free(o.stack, o.size)
			delete(t.objects, key)
		}
	}
}

// An Allocation tells where an object came from.
type Allocation struct {
	Stack []Frame // innermost first
	Size  int64
	Time  time.Time
	Span  trace.SpanContext // invalid if there was none
}

// Lookup returns the record of *p, and whether there is one.
func (t *Tracer[T]) Lookup(p *T) (Allocation, bool) {
	if t == nil || p == nil {
		return Allocation{}, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	o, ok := t.objects[address(p)]
	if !ok || o.pointer.Value() != p {
		return Allocation{}, false
	}
	a := Allocation{Stack: slices.Clone(o.stack.frames()), Size: o.size, Time: time.Unix(0, o.time)}
	if o.span != nil {
		a.Span = *o.span
	}
	return a, true
}

// Snapshot returns the tracked objects that no garbage collection has freed yet.
func (t *Tracer[T]) Snapshot() Snapshot {
	if t == nil {
		return Snapshot{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	return t.ledger.snapshot()
}

// Drain makes the Tracer ignore new objects. It still notices frees.
func (t *Tracer[T]) Drain() { t.enter(draining) }

// Stop freezes the result: from now on the Tracer notices neither new objects nor frees.
func (t *Tracer[T]) Stop() { t.enter(stopped) }

// Close stops the Tracer and ends its series. The result can still be read.
func (t *Tracer[T]) Close() {
	t.Stop()
	if t != nil && t.remove != nil {
		t.remove()
	}
}

func (t *Tracer[T]) enter(state tracerState) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	t.state = max(t.state, state)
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
