package otelstats

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/source/locks"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
)

// WrapTracerProvider returns a provider that ties each goroutine, and those that it starts, to its current span.
// A wait in a plain Lock then appears under the request that waited, with a link to the request that held the
// lock. Each span under which goroutines waited gets the attribute lock.wait.time when it ends.
//
//	otel.SetTracerProvider(otelstats.WrapTracerProvider(tp))
//
// Spans are sampled, processed and exported by tp as before, and the result passes
// ForceFlush and Shutdown on to it. The tie is a profiler label, "otelstats.span", beside the program's own.
//
// A goroutine that outlives the span in which it was started has no span. But for as long as that span
// is open, the goroutine's waits are charged to it, even if it is a pool's worker that is busy with another
// request's job. Such a worker should start a span for each job, or pass the job's context to
// [runtime/pprof.SetGoroutineLabels].
func WrapTracerProvider(tp trace.TracerProvider) trace.TracerProvider {
	return bridge.Wrap(tp)
}

// Hooked reports whether this binary was built with "otelstats go" or "otelstats toolexec", so that a
// plugin measures the waits for every sync.Mutex and sync.RWMutex. It is false under the race detector.
func Hooked() bool {
	return locks.Hooked()
}
