package goroutine

import (
	"context"
	"runtime/pprof"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
)

// A Span is what otelstats keeps about one of the program's spans. It does not refer to the span itself.
type Span struct {
	name    string
	context trace.SpanContext
	ended   atomic.Bool

	parent *Span // the nearest ancestor in the trace that was open at the start
	waits  waitAccount

	owner          uintptr // the goroutine that started it
	outer          *Span   // the span that was current there, if both are on one track
	depth          int     // the length of the chain of outer spans
	before, during labels  // the owner's labels

	tableEntry
}

// maxDepth bounds a track, and with it the time of a lookup and the memory that one span can keep alive.
const maxDepth = 64

// Current returns the open span that the calling goroutine works under, or nil.
// It also reports whether this is one of otelstats' own goroutines, which have none.
func Current() (span *Span, own bool) {
	label := currentLabels().ours()
	if label == ownLabel {
		return nil, true
	}
	return lookUp(label), false
}

// Enter makes a span that has just started the current one, for the calling goroutine and for those that
// it starts. The caller must call [Span.Exit]. The parent is the span that ctx held before, or nil.
//
// The returned context carries the label too, because pprof.Do replaces a goroutine's labels by a context's.
// Enter returns a nil Span if the goroutine cannot have one.
func Enter(ctx context.Context, name string, sc trace.SpanContext, parent *Span) (context.Context, *Span) {
	current, own := Current()
	if own || !Supported() {
		return ctx, nil
	}
	s := &Span{name: name, context: sc, owner: id(), before: currentLabels()}
	s.parent = parent.nearestOpen(sc.TraceID())
	if s.nestsIn(current, parent) {
		s.outer = current
		s.depth = current.depth + 1
	}
	insert(s, current)

	ours := pprof.Labels(labelKey, s.label)
	labelled := pprof.WithLabels(ctx, ours)
	if labelsIn(ctx) == s.before {
		s.during = labelsIn(labelled)
	} else {
		// The goroutine and the context each keep the labels that the program gave them.
		s.during = labelsIn(pprof.WithLabels(s.before, ours))
	}
	pprof.SetGoroutineLabels(s.during)
	return labelled, s
}

// nestsIn reports whether s continues the work of the goroutine's current span. It does not when
// a dispatcher starts one job's span after another, and hands each to a worker.
func (s *Span) nestsIn(current, parent *Span) bool {
	if current == nil || current.owner != s.owner || current.depth == maxDepth {
		return false
	}
	return current == parent || current.context.TraceID() == s.context.TraceID()
}

// nearestOpen returns s or its nearest ancestor that is still open, if that is in the given trace.
func (s *Span) nearestOpen(in trace.TraceID) *Span {
	for s != nil && s.Ended() {
		s = s.parent
	}
	if s == nil || s.context.TraceID() != in {
		return nil
	}
	return s
}

// Exit ends s. Any goroutine may call it, any number of times. If the goroutine that started s
// calls it while s is current, that goroutine gets its earlier labels back.
func (s *Span) Exit() {
	s.Forget()
	if id() != s.owner || currentLabels() != s.during {
		return
	}
	restored := s.before
	for outer := s.outer; outer != nil && outer.Ended() && outer.during == restored; outer = outer.outer {
		restored = outer.before
	}
	pprof.SetGoroutineLabels(restored)
}

// Forget ends s without touching any goroutine's labels.
func (s *Span) Forget() {
	if !s.ended.Swap(true) {
		remove(s)
	}
}

// Name returns the name with which the span was started.
func (s *Span) Name() string { return s.name }

// SpanContext returns the span's identity.
func (s *Span) SpanContext() trace.SpanContext { return s.context }

// Parent returns the nearest ancestor that was open when s started, or nil.
func (s *Span) Parent() *Span { return s.parent }

// Ended reports whether the span has ended.
func (s *Span) Ended() bool { return s.ended.Load() }

// A Carrier is a span from a wrapped provider.
type Carrier interface {
	GoroutineSpan() *Span
}

// Of returns what is kept about span, or nil if that is not from a wrapped provider.
func Of(span trace.Span) *Span {
	if carrier, ok := span.(Carrier); ok {
		return carrier.GoroutineSpan()
	}
	return nil
}
