// Command quickstart registers otelstats in an OpenTelemetry pipeline, and exports each of the four signal families
// once. The OTEL_* environment variables set the endpoint and the service name.
package main

import (
	"context"
	"log"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

func main() {
	ctx := context.Background()
	metrics, err := otlpmetricgrpc.New(ctx)
	check(err)
	spans, err := otlptracegrpc.New(ctx)
	check(err)

	meters := sdkmetric.NewMeterProvider(
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)),
		sdkmetric.WithView(otelstats.Views()...)) // exponential histograms
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans))
	stats, err := otelstats.Register(otelstats.WithMeterProvider(meters), otelstats.WithTracerProvider(tracers))
	check(err)

	jitmetrics.NewRecorder("myvm").Compiled(jitmetrics.Size{Code: 3000, Padding: 1096}) // JIT memory and trace sizes

	samples, err := sampler.NewBuffer(sampler.Config{Name: "cpu"}) // a profiler's sample buffer
	check(err)
	samples.WriteStack(0)

	mu := lockwait.Mutex{Name: "cache"} // in place of sync.Mutex
	var requests sync.WaitGroup
	for range 2 {
		requests.Go(func() {
			ctx, span := tracers.Tracer("demo").Start(ctx, "request")
			defer span.End()
			mu.LockTraced(ctx) // the second request gets a lock.wait span, which links to the first
			defer mu.Unlock()
			time.Sleep(200 * time.Millisecond)
		})
	}
	requests.Wait()

	check(stats.Shutdown(ctx)) // before the providers
	check(tracers.Shutdown(ctx))
	check(meters.Shutdown(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
