package bridge

import (
	"context"
	"errors"
	"reflect"
	"runtime"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// Wrap returns a provider that makes each of its spans the current one of the goroutine that starts it.
// Where that cannot work, it warns and returns tp itself.
func Wrap(tp trace.TracerProvider) trace.TracerProvider {
	if _, wrapped := tp.(*wrappedProvider); wrapped || tp == nil {
		return tp
	}
	if !goroutine.Supported() {
		otel.Handle(errors.New("otelstats: this version of Go hides a goroutine's labels, so only LockTraced ties a wait to its request"))
		return tp
	}
	// The placeholder forwards to whichever provider becomes the global one, and that would be its own wrapper.
	if t := reflect.TypeOf(tp); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global" {
		otel.Handle(errors.New("otelstats: WrapTracerProvider was given the global provider before one was set; wrap the provider that you set"))
		return tp
	}
	return &wrappedProvider{tp}
}

type wrappedProvider struct {
	trace.TracerProvider
}

func (p *wrappedProvider) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	return &wrappedTracer{p.TracerProvider.Tracer(name, options...), p}
}

// The SDK's provider has the next four methods, and programs find them by type assertion.

func (p *wrappedProvider) ForceFlush(ctx context.Context) error {
	if inner, ok := p.TracerProvider.(interface{ ForceFlush(context.Context) error }); ok {
		return inner.ForceFlush(ctx)
	}
	return nil
}

func (p *wrappedProvider) Shutdown(ctx context.Context) error {
	if inner, ok := p.TracerProvider.(interface{ Shutdown(context.Context) error }); ok {
		return inner.Shutdown(ctx)
	}
	return nil
}

func (p *wrappedProvider) RegisterSpanProcessor(sp sdktrace.SpanProcessor) {
	if inner, ok := p.TracerProvider.(interface{ RegisterSpanProcessor(sdktrace.SpanProcessor) }); ok {
		inner.RegisterSpanProcessor(sp)
	}
}

func (p *wrappedProvider) UnregisterSpanProcessor(sp sdktrace.SpanProcessor) {
	if inner, ok := p.TracerProvider.(interface{ UnregisterSpanProcessor(sdktrace.SpanProcessor) }); ok {
		inner.UnregisterSpanProcessor(sp)
	}
}

type wrappedTracer struct {
	trace.Tracer
	provider *wrappedProvider
}

func (t *wrappedTracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	var parent *goroutine.Span
	if wrapped, ok := trace.SpanFromContext(ctx).(interface{ wrapper() *wrappedSpan }); ok {
		// The SDK counts a span's children only if it finds its own type in the context.
		parent = wrapped.wrapper().tracked
		ctx = trace.ContextWithSpan(ctx, wrapped.wrapper().Span)
	}
	ctx, inner := t.Tracer.Start(ctx, name, options...)
	if !inner.SpanContext().IsValid() || goroutine.Of(inner) != nil {
		return ctx, inner // tracing is off, or there is another wrapper further in
	}
	ctx, tracked := goroutine.Enter(ctx, name, inner.SpanContext(), parent)
	if tracked == nil {
		return ctx, inner
	}

	wrapped := &wrappedSpan{Span: inner, provider: t.provider, tracked: tracked}
	// A span that is dropped without being ended must not stay in the table of open spans.
	wrapped.cleanup = runtime.AddCleanup(wrapped, (*goroutine.Span).Forget, tracked)
	var span trace.Span = wrapped
	if readable, ok := inner.(sdktrace.ReadWriteSpan); ok {
		span = &wrappedSDKSpan{wrapped, sdkMethods{readOnlySpan{readable}}}
	}
	return trace.ContextWithSpan(ctx, span), span
}

type wrappedSpan struct {
	trace.Span
	provider *wrappedProvider
	tracked  *goroutine.Span
	cleanup  runtime.Cleanup
}

// A wrappedSDKSpan keeps the methods that the SDK's spans have beyond the API.
// They lie one level deeper than those of wrappedSpan, which therefore win.
type wrappedSDKSpan struct {
	*wrappedSpan
	sdkMethods
}

type sdkMethods struct{ readOnlySpan }

type readOnlySpan struct{ sdktrace.ReadOnlySpan }

var _ sdktrace.ReadWriteSpan = (*wrappedSDKSpan)(nil)

func (s *wrappedSpan) wrapper() *wrappedSpan { return s }

// GoroutineSpan implements [goroutine.Carrier].
func (s *wrappedSpan) GoroutineSpan() *goroutine.Span { return s.tracked }

// TracerProvider returns the wrapper, since instrumentation often starts a child from its parent's provider.
func (s *wrappedSpan) TracerProvider() trace.TracerProvider { return s.provider }

func (s *wrappedSpan) End(options ...trace.SpanEndOption) {
	s.cleanup.Stop()
	s.tracked.Exit()
	if waited := s.tracked.WaitTime(emit.Now); waited > 0 {
		s.SetAttributes(schema.WaitTime.Float64(waited.Seconds()))
	}
	// The SDK records a panic on a span whose End was deferred. It can see the
	// panic only if its own End is the deferred call, so the panic is raised again under that.
	defer s.Span.End(options...)
	if s.IsRecording() {
		if panicked := recover(); panicked != nil {
			panic(panicked)
		}
	}
}
