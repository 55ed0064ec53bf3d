package waitotel

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/requesttime"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// FollowSDK makes the SDK's tracers report each span from now on, if they are instrumented.
func FollowSDK() {
	if hook.Present() && goroutine.Supported() {
		hook.ListenToSpans(sdkListener{})
	}
}

// A Flusher passes the pending wait spans to one of the SDK's tracer providers, before the provider flushes.
// It reports whether a span is still blocked in the provider's sampler, processors or exporter.
type Flusher func(ctx context.Context, provider trace.TracerProvider, isLast bool) (isBlocked bool)

// flusher is global because the listener is. It is nil if no engine runs.
var flusher atomic.Pointer[Flusher]

// FlushWithSDK makes the SDK's tracer providers call f, if they are instrumented, until stop is called.
func FlushWithSDK(f Flusher) (stop func()) {
	flusher.Store(&f)
	return func() { flusher.CompareAndSwap(&f, nil) }
}

// An sdkListener is what the patched packages call. Their interfaces for it are in internal/gobuild/added.
type sdkListener struct{}

// SpanStarted is called with the context that holds the span's parent.
func (sdkListener) SpanStarted(
	ctx context.Context, name string, sc trace.SpanContext, provider trace.TracerProvider,
) (tracked, before any) {
	parent := trace.SpanFromContext(ctx)
	if sc.IsSampled() && sc.IsValid() && requesttime.IsRunning() {
		if current, isOwn := goroutine.Current(); !isOwn {
			t := new(timed)
			t.enter(name, sc, TrackedOf(parent), current, provider)
			t.timer.Start(parent.SpanContext())
			return t, current
		}
	}
	t, current := Track(name, sc, TrackedOf(parent), provider)
	if t == nil {
		return nil, nil
	}
	return t, current
}

// Adopt is called when a goroutine takes on the profiler labels of a context.
func (sdkListener) Adopt(ctx context.Context) {
	goroutine.Adopt(TrackedOf(trace.SpanFromContext(ctx)))
}

// Flushing is called before a provider flushes.
func (sdkListener) Flushing(ctx context.Context, provider trace.TracerProvider) {
	withFlusher(func(flush Flusher) { flush(ctx, provider, false) })
}

// ShuttingDown is called before a provider shuts down, with a function that shuts down its span processors.
// It reports whether it has done so in the provider's place.
//
// That happens if a wait's span is blocked inside the provider. The SDK would wait for it, perhaps forever:
// a span processor or an exporter may need a lock that the caller of Shutdown holds.
func (sdkListener) ShuttingDown(
	ctx context.Context, provider trace.TracerProvider, stopProcessors func(context.Context) error,
) (isDone bool, err error) {
	withFlusher(func(flush Flusher) {
		if isDone = flush(ctx, provider, true); isDone {
			err = shutDownAround(ctx, provider, stopProcessors, flush)
		}
	})
	return isDone, err
}

// shutDownAround delivers the application's spans, and leaves what has to wait for our span to another goroutine.
func shutDownAround(
	ctx context.Context, provider trace.TracerProvider, stopProcessors func(context.Context) error, flush Flusher,
) error {
	sdk := provider.(interface {
		ForceFlush(context.Context) error
		Shutdown(context.Context) error
	})
	// The caller has not requested this flush, and a processor may need the same lock for it. So it has a timeout.
	const exportTimeout = 30 * time.Second // the SDK's default
	flushing, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	flushed := make(chan error, 1)
	go func() { flushed <- sdk.ForceFlush(flushing) }()
	var err error
	select {
	case err = <-flushed:
	case <-flushing.Done():
	}

	stopping, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() {
		result <- stopProcessors(ctx)
		cancel()
		_ = sdk.Shutdown(ctx) // The processors are stopped, so this only marks the provider.
	}()
	if isBlocked := flush(stopping, provider, true); isBlocked && stopping.Err() == nil {
		return err
	}
	select {
	case stopErr := <-result:
		return errors.Join(err, stopErr)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// withFlusher calls f if an engine runs, unless otelstats has made the call that led here.
func withFlusher(f func(Flusher)) {
	flush := flusher.Load()
	if _, isOwn := goroutine.Current(); flush != nil && !isOwn && !wait.InBubble() {
		goroutine.AsOwn(func() { f(*flush) })
	}
}
