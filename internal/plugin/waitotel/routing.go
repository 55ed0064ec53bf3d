package waitotel

import (
	"reflect"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// Routing determines which tracer provider gets a span.
type Routing struct {
	// Default returns the provider for root spans and stuck traces. It is called for each, and must not block.
	Default func() trace.TracerProvider
	// IsSole sends every span to the default provider, and lets it refer to any other span. Otherwise a wait
	// under a span goes to that span's provider, and refers to no span that is known to be another provider's.
	IsSole bool
}

// A destination is the provider that gets one span or trace.
type destination struct {
	provider trace.TracerProvider
	isSole   bool
}

// destination returns where a wait under a span goes. The span may be nil.
func (r Routing) destination(under *goroutine.Span) destination {
	if under != nil && !r.IsSole {
		if provider := providerOf(under); provider != nil {
			return destination{provider: provider}
		}
	}
	return destination{r.Default(), r.IsSole}
}

// isForeign reports whether a span, which may be nil, must be hidden from d.
func (d destination) isForeign(span *goroutine.Span) bool {
	return span != nil && !d.isSole && differ(d.provider, providerOf(span))
}

// redact returns a copy of a holder, which may be nil, without its foreign spans.
func (d destination) redact(h *wait.Holder) *wait.Holder {
	if h == nil {
		return nil
	}
	redacted := *h
	if d.isForeign(h.Span) {
		redacted.Span, redacted.Request = nil, nil
	}
	if d.isForeign(h.Request) {
		redacted.Request = nil
	}
	if d.isForeign(h.Cause) {
		redacted.Cause = nil
	}
	return &redacted
}

// providerOf returns the provider that made a span, or nil if that is unknown, as for a remote parent.
func providerOf(span *goroutine.Span) trace.TracerProvider {
	if provider, ok := span.Provider.(trace.TracerProvider); ok && !IsPlaceholder(provider) {
		return provider
	}
	return nil
}

// differ reports whether two providers are known not to be the same. One of another type may be a wrapper.
func differ(a, b trace.TracerProvider) bool {
	x, y := identity(a), identity(b)
	return reflect.TypeOf(x) == reflect.TypeOf(y) && x != y
}

// identity returns a comparable value that identifies a provider, with or without otelstats' wrapper.
func identity(provider trace.TracerProvider) any {
	if wrapper, ok := provider.(interface{ Unwrap() trace.TracerProvider }); ok {
		provider = wrapper.Unwrap()
	}
	if provider != nil && !reflect.ValueOf(provider).Comparable() {
		return reflect.TypeOf(provider)
	}
	return provider
}

// IsPlaceholder reports whether a provider is one that the API returns when there is no
// real one: the global provider before it has been set, or that of a bare span context.
func IsPlaceholder(provider any) bool {
	t := reflect.TypeOf(provider)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == "go.opentelemetry.io/otel/internal/global" || t.PkgPath() == "go.opentelemetry.io/otel/trace"
}

// TracerOf returns otelstats' own tracer from a provider.
func TracerOf(provider trace.TracerProvider) trace.Tracer {
	return provider.Tracer(schema.Scope, trace.WithInstrumentationVersion(version.String()))
}
