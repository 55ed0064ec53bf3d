package waitotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/requesttime"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// A Tracked is one of the program's spans whose start and end are reported to otelstats.
// Goroutines can retain it long after its end, so it does not refer to the SDK's span.
type Tracked struct {
	goroutine.Span
	context trace.SpanContext
}

// Track makes a span that has just started the calling goroutine's current span. It returns nil if the span or the
// goroutine is not tracked. Otherwise the caller must call [Tracked.Finish] with the span that was current before.
func Track(
	name string, sc trace.SpanContext, parent *goroutine.Span, provider trace.TracerProvider,
) (t *Tracked, before *goroutine.Span) {
	before, isOwn := goroutine.Current()
	if isOwn || !sc.IsValid() {
		return nil, nil
	}
	t = new(Tracked)
	t.enter(name, sc, parent, before, provider)
	return t, before
}

func (t *Tracked) enter(name string, sc trace.SpanContext, parent, before *goroutine.Span, by trace.TracerProvider) {
	t.context, t.ID, t.Origin = sc, idOf(sc, by), t
	t.Enter(name, parent, before)
}

// Finish is called just before a span ends. It sets lock.wait.time on the span, unless that is nil.
func (t *Tracked) Finish(span trace.Span, before any, _ time.Duration) {
	t.Exit(before.(*goroutine.Span))
	if waited := t.WaitTime(wait.Now); waited > 0 && span != nil {
		span.SetAttributes(schema.WaitTime.Float64(waited.Seconds()))
	}
}

// A timed is a sampled span of an instrumented SDK, which also gets request time.
type timed struct {
	timer requesttime.Timer
	Tracked
}

// Finish is like [Tracked.Finish], and is called just after the SDK has read the time.
func (t *timed) Finish(span trace.Span, before any, duration time.Duration) {
	usage, ok := t.timer.Stop(duration)
	t.Tracked.Finish(span, before, duration)
	if ok {
		t.timer.Report(span.(requesttime.Span), duration, &usage)
	}
}

// A Carrier is a span that may be tracked. Its method returns what [Track] or the SDK's listener has, or nil.
type Carrier interface {
	OtelstatsTracked() any
}

// TrackedOf returns the engine's state of a span, or nil if the span is not tracked.
func TrackedOf(span trace.Span) *goroutine.Span {
	if carrier, ok := span.(Carrier); ok {
		switch t := carrier.OtelstatsTracked().(type) {
		case *Tracked:
			return &t.Span
		case *timed:
			return &t.Span
		}
	}
	return nil
}

// Requests implements [wait.Requests].
type Requests struct{}

// SpanIn implements [wait.Requests]. The origin of a span that is not tracked is the span itself.
func (Requests) SpanIn(ctx context.Context) *goroutine.Span {
	span := trace.SpanFromContext(ctx)
	if tracked := TrackedOf(span); tracked != nil {
		return tracked
	}
	if sc := span.SpanContext(); sc.IsValid() {
		return &goroutine.Span{ID: idOf(sc, span.TracerProvider()), Origin: span}
	}
	return nil
}

// Mark implements [wait.Requests].
func (Requests) Mark(span *goroutine.Span, lock string, mode wait.Mode, d time.Duration) {
	span.Origin.(trace.Span).AddEvent(schema.WaitSpan.Name, trace.WithAttributes(
		schema.LockName.String(text.Name(lock)),
		modeAttribute(mode),
		schema.WaitTime.Float64(d.Seconds()),
	))
}

func idOf(sc trace.SpanContext, provider trace.TracerProvider) goroutine.ID {
	return goroutine.ID{Trace: sc.TraceID(), Span: sc.SpanID(), Sampled: sc.IsSampled(), Provider: provider}
}

// sampledContext returns the context of a span that a backend will have, and an invalid one for any other.
func sampledContext(span *goroutine.Span) trace.SpanContext {
	if !span.IsSampled() {
		return trace.SpanContext{}
	}
	if t, ok := span.Origin.(*Tracked); ok {
		return t.context
	}
	return span.Origin.(trace.Span).SpanContext()
}

// nameOf returns a span's current name, or "" if that is unknown.
func nameOf(span *goroutine.Span) string {
	const maxBytes = 128
	if span == nil {
		return ""
	}
	if named, ok := span.Origin.(interface{ Name() string }); ok {
		return text.Cut(named.Name(), maxBytes)
	}
	return ""
}
