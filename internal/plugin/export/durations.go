package export

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

// Durations counts lock.wait.duration for the one reader of a pipeline of our own, which takes it as a
// producer. It gives the points that the SDK's instrument would, in much less time for each wait.
type Durations struct {
	temporality metricdata.Temporality
	explicit    bool // It has the schema's boundaries, in place of exponential buckets.
	filter      exemplar.Filter

	mu     sync.Mutex
	series map[attribute.Distinct]*durationSeries
	// collected is when the last point ended, and so where a delta begins.
	collected time.Time
}

type durationSeries struct {
	attrs     attribute.Set
	exemplars exemplar.Reservoir
	start     time.Time // zero until it has a value

	count, zeros  uint64
	sum, min, max float64
	exponential   exponentialBuckets
	explicit      []uint64
}

// NewDurations returns an empty Durations.
func NewDurations(temporality metricdata.Temporality, explicit bool, filter exemplar.Filter) *Durations {
	return &Durations{
		temporality: temporality, explicit: explicit, filter: filter,
		series: make(map[attribute.Distinct]*durationSeries), collected: time.Now(),
	}
}

// Series is a [waitotel.Histogram].
func (d *Durations) Series(attrs attribute.Set) waitotel.HistogramSeries {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.series[attrs.Equivalent()]
	if s == nil {
		s = &durationSeries{attrs: attrs}
		d.series[attrs.Equivalent()] = s
	}
	return durationRecorder{d, s}
}

type durationRecorder struct {
	*Durations
	of *durationSeries
}

func (r durationRecorder) Record(ctx context.Context, seconds float64, count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record(r.of, seconds, uint64(count))
	if r.filter(ctx) {
		r.of.exemplars.Offer(ctx, time.Now(), exemplar.NewValue(seconds), nil)
	}
}

func (r durationRecorder) RecordAll(durations []time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range durations {
		r.record(r.of, float64(d)/1e9, 1)
	}
}

func (d *Durations) record(s *durationSeries, seconds float64, count uint64) {
	if s.count == 0 {
		d.begin(s, seconds)
	}
	s.count += count
	s.sum += seconds * float64(count)
	s.min, s.max = min(s.min, seconds), max(s.max, seconds)
	switch {
	case d.explicit:
		bucket, _ := slices.BinarySearch(schema.WaitDuration.Boundaries(), seconds)
		s.explicit[bucket] += count
	case seconds > 0:
		s.exponential.add(seconds, count)
	default:
		s.zeros += count
	}
}

// begin prepares a series for its first value.
func (d *Durations) begin(s *durationSeries, first float64) {
	const maxExemplars = 20 // as in the SDK
	s.start, s.min, s.max = time.Now(), first, first
	if d.explicit {
		boundaries := schema.WaitDuration.Boundaries()
		s.explicit, s.exemplars = make([]uint64, len(boundaries)+1), exemplar.NewHistogramReservoir(boundaries)
	} else {
		s.exemplars = exemplar.NewFixedSizeReservoir(maxExemplars)
	}
}

// Produce implements the SDK's Producer. It never returns an error.
func (d *Durations) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	explicit := metricdata.Histogram[float64]{Temporality: d.temporality}
	exponential := metricdata.ExponentialHistogram[float64]{Temporality: d.temporality}
	since, now := d.collected, time.Now()
	d.collected = now
	for _, s := range d.series {
		if s.count == 0 {
			continue
		}
		if d.temporality == metricdata.DeltaTemporality {
			s.start = since
		}
		if d.explicit {
			explicit.DataPoints = append(explicit.DataPoints, s.explicitPoint(now))
		} else {
			exponential.DataPoints = append(exponential.DataPoints, s.exponentialPoint(now))
		}
		if d.temporality == metricdata.DeltaTemporality {
			*s = durationSeries{attrs: s.attrs}
		}
	}

	var data metricdata.Aggregation = exponential
	if d.explicit {
		data = explicit
	}
	if pointsOf[float64](data) == 0 {
		return nil, nil
	}
	return []metricdata.ScopeMetrics{inScope(schema.Scope, describe(schema.WaitDuration, data))}, nil
}

func (s *durationSeries) explicitPoint(now time.Time) metricdata.HistogramDataPoint[float64] {
	return metricdata.HistogramDataPoint[float64]{
		Attributes: s.attrs, StartTime: s.start, Time: now, Exemplars: s.collectExemplars(),
		Count: s.count, Sum: s.sum, Min: metricdata.NewExtrema(s.min), Max: metricdata.NewExtrema(s.max),
		Bounds: schema.WaitDuration.Boundaries(), BucketCounts: slices.Clone(s.explicit),
	}
}

func (s *durationSeries) exponentialPoint(now time.Time) metricdata.ExponentialHistogramDataPoint[float64] {
	scale, buckets := s.exponential.fitted()
	return metricdata.ExponentialHistogramDataPoint[float64]{
		Attributes: s.attrs, StartTime: s.start, Time: now, Exemplars: s.collectExemplars(),
		Count: s.count, Sum: s.sum, Min: metricdata.NewExtrema(s.min), Max: metricdata.NewExtrema(s.max),
		Scale: scale, ZeroCount: s.zeros, PositiveBucket: buckets,
	}
}

func (s *durationSeries) collectExemplars() (all []metricdata.Exemplar[float64]) {
	var kept []exemplar.Exemplar
	s.exemplars.Collect(&kept)
	for _, e := range kept {
		all = append(all, metricdata.Exemplar[float64]{
			Time: e.Time, Value: e.Value.Float64(), TraceID: e.TraceID, SpanID: e.SpanID,
		})
	}
	return all
}
