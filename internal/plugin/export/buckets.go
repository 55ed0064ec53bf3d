package export

import (
	"math"
	"slices"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// The size and the finest scale of our exponential histograms.
//
// Prometheus takes scales from -4 to 8. Scale 4 is exact to 2%, and 160 buckets hold
// a nanosecond and a year together at scale 1.
const (
	maxBuckets = 160
	maxScale   = 4
)

// Views returns the views that make otelstats' histograms exponential.
func Views() []sdkmetric.View {
	return []sdkmetric.View{sdkmetric.NewView(
		sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindHistogram, Scope: instrumentation.Scope{Name: schema.Scope}},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{
			MaxSize: maxBuckets, MaxScale: maxScale,
		}},
	)}
}

// exponentialBuckets counts positive values at the finest scale, in as many buckets
// as they span. All the lengths of a time.Duration span a thousand. The zero value is empty.
type exponentialBuckets struct {
	offset int
	counts []uint64
}

// upperBounds has those of the buckets between 1 and 2, at the finest scale.
var upperBounds = func() (bounds [1 << maxScale]float64) {
	for i := range bounds {
		bounds[i] = math.Exp2(float64(i+1) / (1 << maxScale))
	}
	return bounds
}()

// bucketOf returns the specification's index for a positive value, without computing a logarithm.
func bucketOf(value float64) int {
	fraction, exponent := math.Frexp(value)
	if fraction == 0.5 { // A bucket includes its upper bound.
		return (exponent-1)<<maxScale - 1
	}
	// The bounds lie less than two buckets below a straight line.
	within := int((2*fraction - 1) * (1 << maxScale))
	for 2*fraction > upperBounds[within] {
		within++
	}
	return (exponent-1)<<maxScale + within
}

func (b *exponentialBuckets) add(value float64, count uint64) {
	index := bucketOf(value)
	switch {
	case len(b.counts) == 0:
		b.offset, b.counts = index, make([]uint64, 1)
	case index < b.offset:
		b.offset, b.counts = index, slices.Concat(make([]uint64, b.offset-index), b.counts)
	case index >= b.offset+len(b.counts):
		b.counts = slices.Concat(b.counts, make([]uint64, index+1-b.offset-len(b.counts)))
	}
	b.counts[index-b.offset] += count
}

// fitted returns the buckets at the finest scale at which they are few enough.
func (b *exponentialBuckets) fitted() (scale int32, buckets metricdata.ExponentialBucket) {
	if len(b.counts) == 0 {
		return maxScale, buckets
	}
	first, last, shift := b.offset, b.offset+len(b.counts)-1, 0
	for last>>shift-first>>shift >= maxBuckets {
		shift++
	}
	buckets.Offset = int32(first >> shift)
	buckets.Counts = make([]uint64, last>>shift-first>>shift+1)
	for i, count := range b.counts {
		buckets.Counts[(first+i)>>shift-first>>shift] += count
	}
	return int32(maxScale - shift), buckets
}
