package lockwait_test

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/metric/noop"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wiring"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
)

// startPlugin stands in for otelstats.Register in the examples, since this package's tests must not link the
// exporters. The function that it returns stops measuring, and prints the spans of the given name.
func startPlugin() (trace.Tracer, func(name string)) {
	recorder := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	var session *wiring.Session
	var err error
	goroutine.AsOwn(func() {
		session, err = wiring.Start(wiring.Config{
			Meters: noop.NewMeterProvider(), Tracers: tracers, Policy: wait.DefaultPolicy, Losses: new(metrics.Losses),
		})
	})
	if err != nil {
		panic(err)
	}
	return tracers.Tracer("example"), func(name string) {
		goroutine.AsOwn(func() {
			err = session.Stop(context.Background())
			session.Close(context.Background())
		})
		if err != nil {
			panic(err)
		}
		printSpans(recorder.Ended(), name)
	}
}

func printSpans(spans []sdktrace.ReadOnlySpan, name string) {
	names := make(map[trace.SpanID]string)
	for _, span := range spans {
		names[span.SpanContext().SpanID()] = span.Name()
	}
	for _, span := range spans {
		if span.Name() != name {
			continue
		}
		fmt.Println(name)
		fmt.Println("  parent:", names[span.Parent().SpanID()])
		for _, key := range []string{"lock.kind", "lock.mode"} {
			if value, ok := enginetest.Text(span.Attributes())[key]; ok {
				fmt.Printf("  %s: %s\n", key, value)
			}
		}
		for _, link := range span.Links() {
			fmt.Println("  link:", names[link.SpanContext.SpanID()])
		}
	}
}
