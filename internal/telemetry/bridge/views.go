package bridge

import (
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// Views returns the views that make an Engine's histograms exponential.
//
// Prometheus takes scales from -4 to 8. Scale 4 is exact to 2%, and 160 buckets hold
// a nanosecond and a year together at scale 1.
func Views() []sdkmetric.View {
	return []sdkmetric.View{sdkmetric.NewView(
		sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindHistogram, Scope: instrumentation.Scope{Name: schema.Scope}},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 4}},
	)}
}
