// Package otlptest holds what a test's endpoint has received, and is such an endpoint, with faults on demand.
package otlptest

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricpb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// Absent is the value of a metric that has no such series.
const Absent = fixture.Absent

// Attrs holds attributes as text.
type Attrs = fixture.Attrs

func attrs(kvs []*commonpb.KeyValue) Attrs {
	out := make(Attrs, len(kvs))
	for _, kv := range kvs {
		switch v := kv.GetValue().GetValue().(type) {
		case *commonpb.AnyValue_StringValue:
			out[kv.GetKey()] = v.StringValue
		case *commonpb.AnyValue_IntValue:
			out[kv.GetKey()] = fmt.Sprint(v.IntValue)
		case *commonpb.AnyValue_DoubleValue:
			out[kv.GetKey()] = fmt.Sprint(v.DoubleValue)
		case *commonpb.AnyValue_BoolValue:
			out[kv.GetKey()] = fmt.Sprint(v.BoolValue)
		}
	}
	return out
}

// A Point is one data point of any kind.
type Point struct {
	Name            string
	Attrs, Resource Attrs
	Start, Time     time.Time
	Delta           bool
	// Value is a number's value, or a histogram's sum.
	Value float64
	Count uint64
	// Exponential is nil for other kinds.
	Exponential *metricpb.ExponentialHistogramDataPoint
}

// A Span is one span.
type Span struct {
	Name              string
	Trace, ID, Parent string
	Start, End        time.Time
	Attrs             Attrs
	Links             []string // span IDs
}

// A Store holds received data. The zero value is empty, and safe for concurrent use.
type Store struct {
	// MetricBytes is the size of all the metrics in protobuf.
	MetricBytes atomic.Int64

	mu     sync.Mutex
	points []Point
	spans  []Span
}

func unix(ns uint64) time.Time { return time.Unix(0, int64(ns)) }

type dataPoint interface {
	GetAttributes() []*commonpb.KeyValue
	GetStartTimeUnixNano() uint64
	GetTimeUnixNano() uint64
}

// AddMetrics stores the points of one request.
func (s *Store) AddMetrics(all []*metricpb.ResourceMetrics) {
	const delta = metricpb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rm := range all {
		s.MetricBytes.Add(int64(proto.Size(rm)))
		resource := attrs(rm.GetResource().GetAttributes())
		for _, scope := range rm.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				add := func(from dataPoint, p Point) {
					p.Name, p.Resource, p.Attrs = m.GetName(), resource, attrs(from.GetAttributes())
					p.Start, p.Time = unix(from.GetStartTimeUnixNano()), unix(from.GetTimeUnixNano())
					s.points = append(s.points, p)
				}
				for _, p := range slices.Concat(m.GetSum().GetDataPoints(), m.GetGauge().GetDataPoints()) {
					isDelta := m.GetSum().GetAggregationTemporality() == delta
					add(p, Point{Value: float64(p.GetAsInt()) + p.GetAsDouble(), Delta: isDelta})
				}
				for _, p := range m.GetHistogram().GetDataPoints() {
					isDelta := m.GetHistogram().GetAggregationTemporality() == delta
					add(p, Point{Value: p.GetSum(), Count: p.GetCount(), Delta: isDelta})
				}
				h := m.GetExponentialHistogram()
				for _, p := range h.GetDataPoints() {
					isDelta := h.GetAggregationTemporality() == delta
					add(p, Point{Value: p.GetSum(), Count: p.GetCount(), Exponential: p, Delta: isDelta})
				}
			}
		}
	}
}

// AddSpans stores the spans of one request.
func (s *Store) AddSpans(all []*tracepb.ResourceSpans) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rs := range all {
		for _, scope := range rs.GetScopeSpans() {
			for _, sp := range scope.GetSpans() {
				span := Span{
					Name: sp.GetName(), Trace: hex.EncodeToString(sp.GetTraceId()),
					ID: hex.EncodeToString(sp.GetSpanId()), Parent: hex.EncodeToString(sp.GetParentSpanId()),
					Start: unix(sp.GetStartTimeUnixNano()), End: unix(sp.GetEndTimeUnixNano()),
					Attrs: attrs(sp.GetAttributes()),
				}
				for _, link := range sp.GetLinks() {
					span.Links = append(span.Links, hex.EncodeToString(link.GetSpanId()))
				}
				s.spans = append(s.spans, span)
			}
		}
	}
}

// History returns every point of a metric that has the given attributes, in order of arrival.
func (s *Store) History(name string, pairs ...string) (found []Point) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.points {
		if p.Name == name && p.Attrs.Has(pairs...) {
			found = append(found, p)
		}
	}
	return found
}

// Series is like History, but with one point for each series: the latest, with deltas summed.
func (s *Store) Series(name string, pairs ...string) []Point {
	latest := make(map[string]Point)
	for _, p := range s.History(name, pairs...) {
		// This is how a backend distinguishes series.
		key := fmt.Sprint(p.Resource["service.name"], p.Resource["service.instance.id"], p.Attrs)
		if p.Delta {
			p.Value, p.Count = p.Value+latest[key].Value, p.Count+latest[key].Count
		}
		latest[key] = p
	}
	return slices.Collect(maps.Values(latest))
}

// Total sums the values and the counts of Series.
func (s *Store) Total(name string, pairs ...string) (value float64, count uint64) {
	for _, p := range s.Series(name, pairs...) {
		value, count = value+p.Value, count+p.Count
	}
	return value, count
}

// Value is the first result of Total, or Absent.
func (s *Store) Value(name string, pairs ...string) float64 {
	if len(s.History(name, pairs...)) == 0 {
		return Absent
	}
	value, _ := s.Total(name, pairs...)
	return value
}

// Spans returns the spans with the given name and attributes, in order of arrival.
func (s *Store) Spans(name string, pairs ...string) (found []Span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, span := range s.spans {
		if span.Name == name && span.Attrs.Has(pairs...) {
			found = append(found, span)
		}
	}
	return found
}
