package otlp

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
)

// pointBatch keeps a request under gRPC's 4 MiB: none of our points passes 6 kB.
const pointBatch = 500

func meterOptions(exporter sdkmetric.Exporter, r *route) []sdkmetric.Option {
	c := &r.pipeline.config
	temporality := exporter.Temporality(sdkmetric.InstrumentKindHistogram)
	reader := []sdkmetric.PeriodicReaderOption{
		sdkmetric.WithMaxExportBatchSize(pointBatch),
		sdkmetric.WithProducer(bridge.NewProducer(temporality, r.pipeline.counted.Read)),
	}
	if c.Interval > 0 {
		reader = append(reader, sdkmetric.WithInterval(c.Interval))
	}
	checked := metricExporter{exporter, r, temporality == metricdata.CumulativeTemporality}
	options := []sdkmetric.Option{sdkmetric.WithReader(sdkmetric.NewPeriodicReader(checked, reader...))}
	if !strings.EqualFold(getenv(envPrefix+"METRICS_DEFAULT_HISTOGRAM_AGGREGATION"), "explicit_bucket_histogram") {
		options = append(options, sdkmetric.WithView(bridge.Views()...))
	}
	// Our sources cap their own series, and keep jit.source apart in what they fold.
	return append(options, sdkmetric.WithCardinalityLimit(0))
}

type metricExporter struct {
	sdkmetric.Exporter
	route      *route
	cumulative bool
}

// Export returns no error: the route has reported it.
func (e metricExporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	if n := countPoints(rm); n > 0 {
		e.route.send(ctx, int64(n), e.cumulative, func(ctx context.Context) error { return e.Exporter.Export(ctx, rm) })
	}
	return nil
}

func countPoints(rm *metricdata.ResourceMetrics) (n int) {
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				n += len(data.DataPoints)
			case metricdata.Sum[float64]:
				n += len(data.DataPoints)
			case metricdata.Gauge[float64]:
				n += len(data.DataPoints)
			case metricdata.Histogram[float64]:
				n += len(data.DataPoints)
			case metricdata.ExponentialHistogram[float64]:
				n += len(data.DataPoints)
			}
		}
	}
	return n
}
