package benchmarks

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/otelstats"
)

// sdk is the real SDK with the plugin on, and a context in a sampled trace.
type sdk struct {
	ctx    context.Context
	meter  metric.Meter
	tracer trace.Tracer
}

func startPlugin(b *testing.B) sdk {
	mp := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()), sdkmetric.WithView(otelstats.Views()...))
	tp := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()))
	plugin, err := otelstats.Register(otelstats.WithMeterProvider(mp), otelstats.WithTracerProvider(tp))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		for _, shutdown := range []func(context.Context) error{plugin.Shutdown, mp.Shutdown, tp.Shutdown} {
			if err := shutdown(context.Background()); err != nil {
				b.Error(err)
			}
		}
	})
	s := sdk{meter: mp.Meter("peer"), tracer: tp.Tracer("peer")}
	s.ctx, _ = s.tracer.Start(context.Background(), "request")
	return s
}
