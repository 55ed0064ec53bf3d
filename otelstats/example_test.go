package otelstats_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

// This is a complete OTLP pipeline, to $OTEL_EXPORTER_OTLP_ENDPOINT.
func ExampleRegister_otlp() {
	ctx := context.Background()
	metrics, err := otlpmetricgrpc.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	spans, err := otlptracegrpc.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	meters := sdkmetric.NewMeterProvider(
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)), sdkmetric.WithView(otelstats.Views()...))
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans))
	otel.SetMeterProvider(meters)
	otel.SetTracerProvider(otelstats.WrapTracerProvider(tracers))
	stats, err := otelstats.Register()
	if err != nil {
		log.Fatal(err)
	}

	// The program runs here.

	if err := errors.Join(stats.Shutdown(ctx), tracers.Shutdown(ctx), meters.Shutdown(ctx)); err != nil {
		log.Print(err)
	}
}

func ExampleRegister() {
	ctx := context.Background()

	// The program's own pipeline. The producer and the views are optional.
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(otelstats.NewProducer()))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithView(otelstats.Views()...))

	stats, err := otelstats.Register(otelstats.WithMeterProvider(meters))
	if err != nil {
		log.Fatal(err)
	}
	defer stats.Shutdown(ctx)

	vm := jitmetrics.NewRecorder("myvm")
	defer vm.Close()
	vm.Compiled(jitmetrics.Size{Code: 4096})

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		fmt.Println(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "jit.memory.usage" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
		}
	}
	// Output: jit.memory.usage 4096
}

func ExampleStart() {
	ctx := context.Background()
	stats, err := otelstats.Start(ctx, otelstats.WithFiles("/tmp/py_stats")) // to $OTEL_EXPORTER_OTLP_ENDPOINT
	if err != nil {
		log.Fatal(err)
	}

	// The program runs here. Its own spans can go the same way.
	_, span := stats.TracerProvider().Tracer("app").Start(ctx, "request")
	span.End()

	if err := stats.Shutdown(ctx); err != nil {
		log.Print(err) // counts what was not delivered
	}
}

func ExamplePlugin() {
	ctx, spans := context.Background(), tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	stats, err := otelstats.Register(otelstats.WithTracerProvider(tracers))
	if err != nil {
		log.Fatal(err)
	}
	defer stats.Shutdown(ctx)

	lockwait.Record(ctx, lockwait.Wait{Name: "journal", Duration: time.Second})

	// Spans of waits are created in the background, so flush before a serverless function is frozen.
	if err := stats.ForceFlush(ctx); err != nil {
		log.Print(err)
	}
	fmt.Println(spans.Ended()[0].Name())
	// Output: lock.wait journal
}

func ExampleOption() {
	ctx, spans := context.Background(), tracetest.NewSpanRecorder()
	stats, err := otelstats.Register(
		otelstats.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
		otelstats.WithRootSpanThreshold(time.Minute),
	)
	if err != nil {
		log.Fatal(err)
	}

	lockwait.Record(ctx, lockwait.Wait{Name: "short", Duration: time.Second})
	lockwait.Record(ctx, lockwait.Wait{Name: "long", Duration: time.Hour})

	if err := stats.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output: lock.wait long
}

func ExampleWrapTracerProvider() {
	spans := tracetest.NewSpanRecorder()
	tracers := otelstats.WrapTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	stats, err := otelstats.Register(otelstats.WithTracerProvider(tracers))
	if err != nil {
		log.Fatal(err)
	}

	mu := lockwait.Mutex{Name: "cache"}
	mu.Lock()
	time.AfterFunc(400*time.Millisecond, mu.Unlock)

	ctx, request := tracers.Tracer("shop").Start(context.Background(), "GET /item")
	mu.Lock() // takes no context: the wrapper has tracked this goroutine's span
	defer mu.Unlock()
	request.End()

	if err := stats.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Ended() {
		if span.Parent().SpanID() == request.SpanContext().SpanID() {
			fmt.Println(span.Name())
		}
	}
	// Output: lock.wait cache
}
