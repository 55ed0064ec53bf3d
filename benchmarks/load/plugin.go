// Package load holds the set-up and the workloads that the benchmarks share.
package load

import (
	"context"
	"testing"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

// An SDK is the real one, with the plugin registered.
type SDK struct {
	Meters  *sdkmetric.MeterProvider
	Tracers *sdktrace.TracerProvider
	// Request is a context in a sampled trace.
	Request context.Context

	reader sdkmetric.Reader
}

// StartPlugin runs a plugin for the length of a benchmark.
func StartPlugin(b *testing.B) SDK {
	s := SDK{reader: sdkmetric.NewManualReader()}
	s.Meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader), sdkmetric.WithView(otelstats.Views()...))
	s.Tracers = sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()))
	plugin, err := otelstats.Register(otelstats.WithMeterProvider(s.Meters), otelstats.WithTracerProvider(s.Tracers))
	fixture.Check(b, err)
	b.Cleanup(func() {
		for _, shutdown := range []func(context.Context) error{plugin.Shutdown, s.Meters.Shutdown, s.Tracers.Shutdown} {
			if err := shutdown(context.Background()); err != nil {
				b.Error(err)
			}
		}
	})
	s.Request, _ = s.Tracers.Tracer("peer").Start(context.Background(), "request")
	return s
}

// ReportCPU makes a benchmark's time the CPU time of the process, from now until stop is called.
// That includes a collection, so that no work which the plugin has put off escapes.
func (s SDK) ReportCPU(b *testing.B) (stop func()) {
	before := cpuTime(b)
	return func() {
		fixture.Check(b, s.reader.Collect(context.Background(), new(metricdata.ResourceMetrics)))
		b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "ns/op")
	}
}
