package emit

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// A Mode says how a lock is wanted or held.
type Mode uint8

// The modes.
const (
	Exclusive Mode = iota
	Shared
)

func (m Mode) String() string {
	if m == Shared {
		return "shared"
	}
	return "exclusive"
}

// A Wait is one finished wait.
type Wait struct {
	Name     string
	Mode     Mode
	Start    time.Time
	Duration time.Duration
	Parent   trace.SpanContext // invalid for a root span
	Stack    []uintptr         // the waiter's, if it is in this process
	Holder   *Holder           // nil if none stood out
	Readers  int64             // read locks released meanwhile
	Inferred bool              // Start is a guess
}

// A Holder is the one to blame for a wait. Only Mode is required.
type Holder struct {
	Mode   Mode
	Span   trace.SpanContext
	Stack  []uintptr
	Caller string

	Share float64 // of the wait
	Count int     // of the holds that make up the share

	BlockedOn string            // the lock that the holder itself waited for
	Cause     trace.SpanContext // the nearest sampled span behind that lock
}

// startSpan starts the span of w. The caller ends it with endSpan.
func (r *WaitRecorder) startSpan(w *Wait, s *Series) trace.Span {
	name := text.Name(w.Name)
	attrs := collect.With(s.extra, schema.LockName.String(name), schema.LockMode.String(w.Mode.String()))
	if w.Readers > 0 {
		attrs = append(attrs, schema.Readers.Int64(w.Readers))
	}
	if w.Inferred {
		attrs = append(attrs, schema.Inferred.Bool(true))
	}
	_, span := r.tracer.Start(
		trace.ContextWithSpanContext(context.Background(), w.Parent),
		schema.WaitSpan.Name+" "+name,
		trace.WithTimestamp(w.Start),
		trace.WithAttributes(attrs...),
		trace.WithLinks(w.Holder.links()...),
	)
	// Stacks are slow to resolve, so that waits until the sampler has kept the span.
	if span.IsRecording() {
		span.SetAttributes(slices.Concat(waiterAttributes(w.Stack), w.Holder.attributes())...)
	}
	return span
}

func endSpan(w *Wait, span trace.Span) {
	span.End(trace.WithTimestamp(w.Start.Add(w.Duration)))
}

// MarkUnreported adds an event to the waiter's own span, for a wait that the span limit has left without one.
func MarkUnreported(span trace.Span, lock string, mode Mode, d time.Duration) {
	span.AddEvent(schema.WaitSpan.Name, trace.WithAttributes(
		schema.LockName.String(text.Name(lock)),
		schema.LockMode.String(mode.String()),
		schema.WaitTime.Float64(d.Seconds()),
	))
}

// inExport reports whether the waiter is part of an OpenTelemetry pipeline.
// A span about such a wait would cause another export, which could wait in turn.
func (w *Wait) inExport() bool {
	for f := range callsite.Frames(w.Stack) {
		name, found := strings.CutPrefix(f.Function, "go.opentelemetry.io/otel/")
		if found && (strings.HasPrefix(name, "sdk/") || strings.HasPrefix(name, "exporters/")) {
			return true
		}
	}
	return false
}

func waiterAttributes(stack []uintptr) []attribute.KeyValue {
	return appendKnown(callsite.Caller(stack).Attributes(), schema.Stack, callsite.Trace(stack))
}

// links leads to the holder's span. If that was not sampled, it leads past it to whoever kept the holder waiting.
func (h *Holder) links() []trace.Link {
	switch {
	case h == nil:
		return nil
	case Sampled(h.Span):
		return []trace.Link{{SpanContext: h.Span}}
	case Sampled(h.Cause):
		return []trace.Link{{SpanContext: h.Cause}}
	}
	return nil
}

func (h *Holder) attributes() []attribute.KeyValue {
	if h == nil {
		return nil
	}
	attrs := []attribute.KeyValue{schema.HolderMode.String(h.Mode.String())}
	if h.Share > 0 {
		attrs = append(attrs, schema.HolderShare.Float64(math.Ceil(h.Share*1000)/1000), schema.HolderCount.Int(h.Count))
	}
	// A reader's context is not kept, so a reader without a known span may well have had a sampled one.
	if h.Span.IsValid() || h.Mode == Exclusive {
		attrs = append(attrs, schema.HolderSample.Bool(Sampled(h.Span)))
	}
	// These repeat the link, because Jaeger cannot search for links.
	if Sampled(h.Span) {
		attrs = append(attrs, schema.HolderTrace.String(h.Span.TraceID().String()), schema.HolderSpan.String(h.Span.SpanID().String()))
	}
	attrs = appendKnown(attrs, schema.HolderFunc, text.Name(callsite.Caller(h.Stack).Function))
	attrs = appendKnown(attrs, schema.HolderCaller, text.Name(h.Caller))
	attrs = appendKnown(attrs, schema.HolderStack, callsite.Trace(h.Stack))
	return appendKnown(attrs, schema.BlockedOn, text.Name(h.BlockedOn))
}

func appendKnown(attrs []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, key.String(value))
}

// Sampled reports whether sc stands for a span that a backend will have.
func Sampled(sc trace.SpanContext) bool {
	return sc.IsValid() && sc.IsSampled()
}

// exemplar returns a context from which the SDK takes an exemplar only if span is being recorded.
func exemplar(span trace.Span) context.Context {
	if !span.IsRecording() {
		return context.Background()
	}
	return trace.ContextWithSpanContext(context.Background(), span.SpanContext())
}
