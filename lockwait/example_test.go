package lockwait_test

import (
	"context"
	"fmt"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func ExampleMutex() {
	var cache struct {
		mu   lockwait.Mutex // was sync.Mutex
		hits int
	}
	handle := func(ctx context.Context) {
		cache.mu.LockTraced(ctx) // a slow wait becomes a span in ctx's trace
		defer cache.mu.Unlock()
		cache.hits++
	}
	handle(context.Background())
	fmt.Println(cache.hits)
	// Output: 1
}

func ExampleRecord() {
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	stats, _ := otelstats.Register(otelstats.WithTracerProvider(tracers))
	ctx, request := tracers.Tracer("shop").Start(context.Background(), "POST /upload")

	slots := make(chan struct{}, 1) // a semaphore, which is taken for the next 10 ms
	slots <- struct{}{}
	start := time.Now()
	time.AfterFunc(10*time.Millisecond, func() { <-slots })

	slots <- struct{}{}
	lockwait.Record(ctx, lockwait.Wait{Name: "uploads", Start: start, Duration: time.Since(start)})

	stats.Shutdown(ctx)
	request.End()
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// lock.wait uploads
	// POST /upload
}
