package export

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

// An encoder turns successive snapshots of another process into metrics for one reader. Those bypass the SDK:
// a meter provider has a single resource, its series cannot begin before it did, and no instrument takes
// a histogram that is already counted. So the encoder applies the temporality itself.
type encoder struct {
	deltaCounters, deltaHistograms bool

	// These describe the previous snapshot, so series that have ended are forgotten.
	at         time.Time
	totals     metrics.Points
	histograms map[attribute.Distinct]exportedHistogram
}

type exportedHistogram struct {
	metrics.Counted
	// since is the start time of its cumulative points. It is later than Start if the count has restarted.
	since time.Time
}

func (e *encoder) encode(s *metrics.Service) (scopes []metricdata.ScopeMetrics) {
	now := time.Now()
	add := func(name string, all []metricdata.Metrics) {
		if len(all) > 0 {
			scopes = append(scopes, inScope(name, all...))
		}
	}
	add(schema.ProducerScope, e.encodeHistograms(s.Counted, now))
	add(schema.Scope, e.encodePoints(s, now))
	e.at = now
	return scopes
}

// skip marks what s has counted so far as exported, except for histograms that began after s did.
func (e *encoder) skip(s metrics.Service) {
	s.Counted = slices.DeleteFunc(slices.Clone(s.Counted), func(c metrics.Counted) bool {
		return c.Start.After(s.Start.Add(time.Second))
	})
	e.encode(&s)
}

func (e *encoder) encodeHistograms(all []metrics.Counted, now time.Time) []metricdata.Metrics {
	previous := e.histograms
	e.histograms = make(map[attribute.Distinct]exportedHistogram, len(all))
	if len(all) == 0 {
		return nil
	}
	data := metricdata.ExponentialHistogram[float64]{Temporality: metricdata.CumulativeTemporality}
	if e.deltaHistograms {
		data.Temporality = metricdata.DeltaTemporality
	}
	for _, c := range all {
		last, known := previous[c.Attrs.Equivalent()]
		added, rising := c.Since(&last.Histogram)
		continued := known && rising && c.Start.Equal(last.Start)
		since := c.Start
		if continued {
			since = last.since
		} else if known && since.Before(e.at) {
			since = e.at
		}
		e.histograms[c.Attrs.Equivalent()] = exportedHistogram{c, since}

		if e.deltaHistograms && continued { // even if it is empty, so that each point starts where the last one ended
			data.DataPoints = append(data.DataPoints, point(&added, c.Attrs, e.at, now))
		} else {
			data.DataPoints = append(data.DataPoints, point(&c.Histogram, c.Attrs, since, now))
		}
	}
	return []metricdata.Metrics{describe(schema.TraceSize, data)}
}

// point converts h to scale 0, where the bucket with index i ends at 2^(i+1).
func point(
	h *metrics.Histogram, attrs attribute.Set, start, now time.Time,
) metricdata.ExponentialHistogramDataPoint[float64] {
	p := metricdata.ExponentialHistogramDataPoint[float64]{
		Attributes: attrs, StartTime: start, Time: now,
		Count: h.Count(), Sum: float64(h.Sum), ZeroCount: h.Zeros,
	}
	if first := slices.IndexFunc(h.Buckets[:], func(n uint64) bool { return n > 0 }); first >= 0 {
		end := len(h.Buckets)
		for h.Buckets[end-1] == 0 {
			end--
		}
		counts := slices.Clone(h.Buckets[first:end])
		p.PositiveBucket = metricdata.ExponentialBucket{Offset: int32(first) - 1, Counts: counts}
	}
	return p
}

func (e *encoder) encodePoints(s *metrics.Service, now time.Time) (all []metricdata.Metrics) {
	byMetric := make(map[*schema.Metric][]metrics.Point)
	for p := range s.Points.All() {
		byMetric[p.Metric] = append(byMetric[p.Metric], p)
	}
	var totals metrics.Points
	for m, points := range byMetric {
		over := period{metricdata.CumulativeTemporality, s.Start, now}
		if m.Kind == schema.Counter && e.deltaCounters {
			over = period{metricdata.DeltaTemporality, e.at, now}
			for i, p := range points {
				totals.Raise(p)
				points[i] = e.totals.Raise(p)
			}
		}
		if m.Number == schema.Float {
			all = append(all, describe(m, aggregate(m, over, points, func(p metrics.Point) float64 { return p.Float })))
		} else {
			all = append(all, describe(m, aggregate(m, over, points, func(p metrics.Point) int64 { return p.Int })))
		}
	}
	e.totals = totals
	return all
}

// A period is the time that a point covers.
type period struct {
	temporality metricdata.Temporality
	start, end  time.Time
}

func aggregate[N int64 | float64](
	m *schema.Metric, over period, points []metrics.Point, value func(metrics.Point) N,
) metricdata.Aggregation {
	data := make([]metricdata.DataPoint[N], len(points))
	for i, p := range points {
		data[i] = metricdata.DataPoint[N]{Attributes: p.Attrs, StartTime: over.start, Time: over.end, Value: value(p)}
	}
	if m.Kind == schema.Gauge {
		return metricdata.Gauge[N]{DataPoints: data}
	}
	return metricdata.Sum[N]{DataPoints: data, Temporality: over.temporality, IsMonotonic: m.Kind == schema.Counter}
}

func describe(m *schema.Metric, data metricdata.Aggregation) metricdata.Metrics {
	return metricdata.Metrics{Name: m.Name, Description: m.Description, Unit: m.Unit, Data: data}
}

func inScope(name string, all ...metricdata.Metrics) metricdata.ScopeMetrics {
	return metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: name, Version: version.String()}, Metrics: all}
}

// A Producer gives one reader the histograms of JIT trace sizes that were counted outside the SDK.
type Producer struct {
	read func() []metrics.Counted

	mu      sync.Mutex
	encoder encoder
}

// NewProducer returns a Producer of what read returns.
func NewProducer(temporality metricdata.Temporality, read func() []metrics.Counted) *Producer {
	return &Producer{read: read, encoder: encoder{deltaHistograms: temporality == metricdata.DeltaTemporality}}
}

// Produce implements [sdkmetric.Producer]. It never returns an error.
func (p *Producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.encoder.encode(&metrics.Service{Counted: p.read()}), nil
}

// serviceEncoders holds an encoder for each service of the latest collection.
type serviceEncoders map[metrics.ServiceKey]*encoder

// encode returns the metrics of each service that has any. It forgets the services that are not among them.
func (encoders *serviceEncoders) encode(
	services []*metrics.Service, temporality sdkmetric.TemporalitySelector,
) (all []*metricdata.ResourceMetrics) {
	next := make(serviceEncoders, len(services))
	for _, s := range services {
		key := metrics.KeyOf(s.Resource)
		e := (*encoders)[key]
		if e == nil {
			e = &encoder{
				deltaCounters:   temporality(sdkmetric.InstrumentKindObservableCounter) == metricdata.DeltaTemporality,
				deltaHistograms: temporality(sdkmetric.InstrumentKindHistogram) == metricdata.DeltaTemporality,
				at:              s.Start,
			}
			if s.IsOlder {
				e.skip(*s)
			}
		}
		next[key] = e
		if scopes := e.encode(s); len(scopes) > 0 {
			all = append(all, &metricdata.ResourceMetrics{Resource: ServiceResource(s.Resource), ScopeMetrics: scopes})
		}
	}
	*encoders = next
	return all
}

var sdkAttributes = sync.OnceValue(func() []attribute.KeyValue {
	sdk, _ := resource.New(context.Background(), resource.WithTelemetrySDK()) // that detector cannot fail
	return sdk.Attributes()
})

// ServiceResource returns a resource with the given attributes, and those that name the SDK.
func ServiceResource(attrs attribute.Set) *resource.Resource {
	return resource.NewSchemaless(metrics.With(sdkAttributes(), attrs.ToSlice()...)...)
}
