package export

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// A hangingExporter takes both signals, and never answers.
type hangingExporter struct{}

func (hangingExporter) Export(ctx context.Context, _ *metricdata.ResourceMetrics) error {
	<-ctx.Done()
	return ctx.Err()
}

func (e hangingExporter) ExportSpans(ctx context.Context, _ []sdktrace.ReadOnlySpan) error {
	return e.Export(ctx, nil)
}

func (hangingExporter) Temporality(sdkmetric.InstrumentKind) metricdata.Temporality {
	return metricdata.CumulativeTemporality
}

func (hangingExporter) Aggregation(sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.AggregationDefault{}
}

func (hangingExporter) ForceFlush(context.Context) error { return nil }
func (hangingExporter) Shutdown(context.Context) error   { return nil }

// The time is synctest's, so it is exact.
func TestAOneShotPipelineWaitsForOneWholeTimeout(t *testing.T) {
	for _, interval := range []time.Duration{time.Second, 9 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			to := Destination{Name: "there", Timeout: 10 * time.Second, SDKTimeout: NoTimeout}
			p := NewPipeline(PipelineConfig{
				Metrics: hangingExporter{}, Spans: hangingExporter{}, MetricsTo: to, SpansTo: to, OneShot: true,
				Resource: resource.Empty(), Interval: interval, Losses: new(metrics.Losses),
				Sampler: sdktrace.AlwaysSample(),
				// At its timer the batcher would wait for a mutex, and that stops the clock of synctest.
				SpanDelay: NoTimeout,
			})
			counter, err := p.Meters.Meter("test").Int64Counter("count")
			fixture.Check(t, err)
			counter.Add(t.Context(), 1)
			began := time.Now()
			for range 3 {
				_, span := p.Tracers.Tracer("test").Start(t.Context(), "span")
				span.End()
				p.FlushSpans(t.Context())
			}
			fixture.Contains(t, fmt.Sprint(p.EndMetrics(t.Context())),
				"3 spans not delivered to there: gave up after 10s without an answer", "1 metric point not delivered")
			if took := time.Since(began); took > 12*time.Second {
				t.Errorf("with an interval of %v it took %v", interval, took)
			}
		})
	}
}
