package otelstats

import (
	"errors"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/mutex"
)

// WrapTracerProvider returns a TracerProvider that tracks each goroutine's active span, so that contention in
// Lock, which takes no context, is attributed to the right request. Child goroutines inherit the span.
// When a span ends, it gets the attribute lock.wait.time if goroutines waited under it.
//
//	otel.SetTracerProvider(otelstats.WrapTracerProvider(tp))
//
// An instrumented build tracks the spans of the SDK's providers by itself, and the wrapper then changes nothing.
//
// Spans are sampled, processed and exported by tp as before, and ForceFlush and Shutdown are forwarded to it. A type
// assertion to the SDK's type needs [UnwrapTracerProvider] first. An uninstrumented build keeps the active span in
// the profiler label "otelstats.span". Its value is the same for every span, so it does not split a profile.
//
// A goroutine inherits its creator's span for as long as that span is open. A worker that runs other requests'
// jobs meanwhile should start a span for each job, or pass the job's context to [runtime/pprof.SetGoroutineLabels].
func WrapTracerProvider(tp trace.TracerProvider) trace.TracerProvider {
	warnIfNoLockIsMeasured()
	return export.Wrap(tp)
}

var warnIfNoLockIsMeasured = sync.OnceFunc(func() {
	if !hook.Present() && !mutex.LockwaitIsLinked {
		otel.Handle(errors.New("otelstats: no lock is measured, since this program is not instrumented and does not " +
			"use package lockwait; build it with 'otelstats go build', and without -race"))
	}
})

// UnwrapTracerProvider returns the provider that was given to [WrapTracerProvider].
// It returns any other provider as it is.
//
//	sdk, ok := otelstats.UnwrapTracerProvider(otel.GetTracerProvider()).(*sdktrace.TracerProvider)
func UnwrapTracerProvider(tp trace.TracerProvider) trace.TracerProvider {
	return export.Unwrap(tp)
}

// Hooked reports whether this binary has compile-time instrumentation, from "otelstats go" or "otelstats
// toolexec", which measures every sync.Mutex and sync.RWMutex. It is false under the race detector.
func Hooked() bool {
	return hook.Present()
}
