package locks

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A request is the span under which a goroutine waits or holds. The zero value is none.
type request struct {
	span    emit.Request    // nil if there is none
	tracked *goroutine.Span // nil unless the span is from a wrapped provider
}

// NoContext is passed for a lock that is taken without a context. The goroutine's span is used in its place.
var NoContext context.Context

// requestOf returns the span in ctx or, for [NoContext], the calling goroutine's.
// It also reports whether the goroutine is one of otelstats' own.
func requestOf(ctx context.Context) (r request, own bool) {
	tracked, own := goroutine.Current()
	switch {
	case ctx != NoContext:
		return requestIn(ctx), own
	case tracked != nil:
		return request{tracked, tracked}, own
	}
	return request{}, own
}

func requestIn(ctx context.Context) request {
	span := trace.SpanFromContext(ctx)
	if tracked := goroutine.Of(span); tracked != nil {
		return request{tracked, tracked}
	}
	if !span.SpanContext().IsValid() {
		return request{}
	}
	return request{span: span}
}

func (r request) spanContext() trace.SpanContext {
	if r.span == nil {
		return trace.SpanContext{}
	}
	return r.span.SpanContext()
}

// parent returns the parent for a wait's span, which is none if the request is not sampled.
func (r request) parent() trace.SpanContext {
	if sc := r.spanContext(); emit.Sampled(sc) {
		return sc
	}
	return trace.SpanContext{}
}

// spanToMark returns the span that must show a wait itself, if any: one whose wait was
// due a span but got none, and that no wrapped provider will give a total.
func (r request) spanToMark(verdict emit.Verdict) trace.Span {
	span, unwrapped := r.span.(trace.Span)
	if verdict != emit.Limited || !unwrapped || !emit.Sampled(span.SpanContext()) {
		return nil
	}
	return span
}

// unreported is the context of a holder whose span is to be marked. That calls the SDK, so it waits for the unlock.
type unreported struct {
	context.Context
	span   trace.Span
	lock   string
	waited time.Duration
}
