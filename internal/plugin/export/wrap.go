package export

import (
	"context"
	"errors"
	"reflect"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

// Wrap returns a provider that makes each of its spans the current one of the goroutine that starts it.
// Where that cannot work, it warns and returns tp itself.
func Wrap(tp trace.TracerProvider) trace.TracerProvider {
	if _, wrapped := tp.(*wrappedProvider); wrapped || tp == nil {
		return tp
	}
	if !goroutine.Supported() {
		otel.Handle(errors.New("otelstats: this version of Go hides a goroutine's labels, " +
			"so only LockTraced attributes a wait to its request"))
		return tp
	}
	// The placeholder forwards to whichever provider becomes the global one, and that would be its own wrapper.
	if waitotel.IsPlaceholder(tp) {
		otel.Handle(errors.New("otelstats: WrapTracerProvider was given the global provider before one was set; " +
			"wrap the provider that you set"))
		return tp
	}
	waitotel.FollowSDK()
	return &wrappedProvider{tp}
}

// Unwrap undoes [Wrap]. It returns any other provider as it is.
func Unwrap(tp trace.TracerProvider) trace.TracerProvider {
	if wrapped, ok := tp.(*wrappedProvider); ok {
		return wrapped.Unwrap()
	}
	return tp
}

type wrappedProvider struct {
	trace.TracerProvider
}

func (p *wrappedProvider) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	return &wrappedTracer{p.TracerProvider.Tracer(name, options...), p}
}

// Unwrap returns the provider that was wrapped.
func (p *wrappedProvider) Unwrap() trace.TracerProvider { return p.TracerProvider }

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

func (t *wrappedTracer) Start(
	ctx context.Context, name string, options ...trace.SpanStartOption,
) (context.Context, trace.Span) {
	parent := trace.SpanFromContext(ctx)
	if wrapped, ok := parent.(interface{ inner() trace.Span }); ok {
		// The SDK counts a span's children only if it finds its own type in the context.
		ctx = trace.ContextWithSpan(ctx, wrapped.inner())
	}
	ctx, inner := t.Tracer.Start(ctx, name, options...)
	if waitotel.TrackedOf(inner) != nil {
		return ctx, inner // The SDK is patched, or there is another wrapper further in.
	}
	tracked, before := waitotel.Track(name, inner.SpanContext(), waitotel.TrackedOf(parent), t.provider.TracerProvider)
	if tracked == nil {
		return ctx, inner
	}
	span := newWrappedSpan(wrappedSpan{Span: inner, provider: t.provider, tracked: tracked, before: before})
	return trace.ContextWithSpan(tracked.Carry(ctx), span), span
}

type wrappedSpan struct {
	trace.Span
	provider *wrappedProvider
	tracked  *waitotel.Tracked
	before   *goroutine.Span
}

// A wrappedSDKSpan keeps the methods that the SDK's spans have beyond the API.
// They lie one level deeper than those of wrappedSpan, which therefore win.
type wrappedSDKSpan struct {
	wrappedSpan
	sdkMethods
}

type sdkMethods struct{ readOnlySpan }

type readOnlySpan struct{ sdktrace.ReadOnlySpan }

var _ sdktrace.ReadWriteSpan = (*wrappedSDKSpan)(nil)

func newWrappedSpan(s wrappedSpan) trace.Span {
	if readable, ok := s.Span.(sdktrace.ReadWriteSpan); ok {
		return &wrappedSDKSpan{s, sdkMethods{readOnlySpan{readable}}}
	}
	return new(s)
}

func (s *wrappedSpan) inner() trace.Span { return s.Span }

// OtelstatsTracked implements [waitotel.Carrier].
func (s *wrappedSpan) OtelstatsTracked() any { return s.tracked }

// TracerProvider returns the wrapper, since instrumentation often starts a child from its parent's provider.
func (s *wrappedSpan) TracerProvider() trace.TracerProvider { return s.provider }

func (s *wrappedSpan) SetName(name string) {
	s.tracked.Rename(name)
	s.Span.SetName(name)
}

func (s *wrappedSpan) End(options ...trace.SpanEndOption) {
	s.tracked.Finish(s.Span, s.before, 0)
	// The SDK records a panic on a span whose End was deferred. It can see the
	// panic only if its own End is the deferred call, so the panic is raised again under that.
	defer s.Span.End(options...)
	if s.IsRecording() && recordsPanics(s.Span.TracerProvider()) {
		if panicked := recover(); panicked != nil {
			panic(panicked)
		}
	}
}

// panicOption is the field in which the SDK keeps [sdktrace.WithoutPanicRecording]. It has no getter.
var panicOption, hasPanicOption = reflect.TypeFor[sdktrace.TracerProvider]().FieldByName("panicRecordingDisabled")

// recordsPanics reports whether a provider recovers a panic at the end of a span, as the SDK's does by default.
func recordsPanics(provider trace.TracerProvider) bool {
	sdk, isSDK := provider.(*sdktrace.TracerProvider)
	if !isSDK || !hasPanicOption {
		return isSDK
	}
	return reflect.ValueOf(sdk).Elem().FieldByIndex(panicOption.Index).IsZero()
}
