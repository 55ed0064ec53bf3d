package waitotel

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
)

// A Histogram is the destination of lock.wait.duration. It returns the series with the given attributes.
type Histogram func(attribute.Set) HistogramSeries

// A HistogramSeries records the durations of waits. It is safe for concurrent use.
type HistogramSeries interface {
	// Record counts waits of one duration. The context is for an exemplar.
	Record(ctx context.Context, seconds float64, count int64)
	// RecordAll counts waits that get no exemplar.
	RecordAll([]time.Duration)
}

// Instrument returns the Histogram that makes one call of the SDK's instrument for each wait.
func Instrument(p *metrics.Publisher) Histogram {
	return func(attrs attribute.Set) HistogramSeries {
		return instrumentSeries{p, []metric.RecordOption{metric.WithAttributeSet(attrs)}}
	}
}

type instrumentSeries struct {
	publisher *metrics.Publisher
	options   []metric.RecordOption
}

func (s instrumentSeries) Record(ctx context.Context, seconds float64, count int64) {
	for range count {
		s.publisher.Record(ctx, schema.WaitDuration, seconds, s.options...)
	}
}

func (s instrumentSeries) RecordAll(durations []time.Duration) {
	for _, d := range durations {
		s.Record(context.Background(), d.Seconds(), 1)
	}
}

// Metrics holds the series of a program's locks. It is safe for concurrent use.
type Metrics struct {
	// Limits may be replaced before the first use, by the limits that a provider has had so far.
	Limits *metrics.LockLimits

	durations Histogram

	mu     sync.Mutex
	series map[wait.Lock]*Series
	// gauged has the series whose waits in progress are known, so that their gauges are zero if there are none.
	gauged map[*Series]bool
	// stalled has the mutexes past the cardinality limit that have gauges of their own, and when each last had a waiter.
	stalled     map[wait.Lock]time.Time
	holderTimes map[holderKey]float64 // seconds, since 100,000 waiters would overflow a Duration in a day
}

type holderKey struct {
	series *Series
	caller string
}

// NewMetrics returns an empty Metrics.
func NewMetrics(durations Histogram) *Metrics {
	return &Metrics{
		Limits: new(metrics.LockLimits), durations: durations,
		series: make(map[wait.Lock]*Series), gauged: make(map[*Series]bool), stalled: make(map[wait.Lock]time.Time),
		holderTimes: make(map[holderKey]float64),
	}
}

// SeriesOf returns the series for a lock, or the overflow series past the cardinality limit.
func (m *Metrics) SeriesOf(lock wait.Lock) *Series {
	lock.Name = text.Name(lock.Name)
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.series[lock]; s != nil {
		return s
	}
	lock.Name = strings.Clone(lock.Name) // It may be a substring of a long text.
	key := metrics.LockKey{Name: lock.Name, Kind: lock.Kind.String()}
	if lock.Name != schema.Overflow && !m.Limits.Names.Admit(key) {
		lock.Name = schema.Overflow
	}
	if m.series[lock] == nil {
		m.series[lock] = m.newSeries(lock)
	}
	return m.series[lock]
}

// GaugedSeriesOf is like SeriesOf, for a lock whose waits in progress are known.
func (m *Metrics) GaugedSeriesOf(lock wait.Lock) *Series {
	s := m.SeriesOf(lock)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gauged[s] = true
	return s
}

// ResetGauges records that the waits in progress are no longer known for any lock.
func (m *Metrics) ResetGauges() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.gauged)
	clear(m.stalled)
}

// NewSeries returns a series outside the cardinality limit, for a lock in another process.
func (m *Metrics) NewSeries(name string, extra ...attribute.KeyValue) *Series {
	return m.newSeries(wait.Lock{Name: name}, extra...)
}

func (m *Metrics) newSeries(lock wait.Lock, extra ...attribute.KeyValue) *Series {
	s := &Series{metrics: m, name: lock.Name, kind: lock.Kind, attrs: slices.Concat(extra, lockAttributes(lock))}
	for _, mode := range []wait.Mode{wait.Exclusive, wait.Shared} {
		s.acquired[mode] = m.durations(attribute.NewSet(metrics.With(s.attrs, modeAttribute(mode))...))
	}
	gaveUp := metrics.With(s.attrs, modeAttribute(wait.Exclusive), schema.Acquired.Bool(false))
	s.gaveUp = m.durations(attribute.NewSet(gaveUp...))
	return s
}

// Observe is a [metrics.Source] for the holders' totals, and for the gauges of locks that have no waiter.
func (m *Metrics) Observe(ps *metrics.Points) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, seconds := range m.holderTimes {
		attrs := metrics.With(key.series.attrs, schema.Function.String(key.caller))
		ps.Float(schema.HolderWaitTime, seconds, attrs...)
	}
	for s := range m.gauged {
		observeQueue(ps, wait.Queue{}, s.attrs)
	}
	for lock, last := range m.stalled {
		observeQueue(ps, wait.Queue{}, lockAttributes(lock))
		if time.Since(last) > metrics.StaleAfter {
			delete(m.stalled, lock)
		}
	}
}

// ObserveQueue adds the gauges of a lock that has waiters.
//
// A mutex past the cardinality limit gets its own while it stalls, so that an alert names a deadlock. A pool
// does not: a long queue differs from an exhausted pool only in the histogram, so the two must have the same series.
func (m *Metrics) ObserveQueue(ps *metrics.Points, lock wait.Lock, q wait.Queue) {
	s := m.GaugedSeriesOf(lock)
	m.mu.Lock()
	defer m.mu.Unlock()
	_, isStalled := m.stalled[lock]
	mayStall := s.name == schema.Overflow && lock.Kind == wait.Mutex && len(m.stalled) < metrics.MaxSeries
	if isStalled || mayStall && q.Oldest >= time.Second {
		m.stalled[lock] = time.Now()
		observeQueue(ps, q, lockAttributes(lock))
	} else {
		observeQueue(ps, q, s.attrs)
	}
}

func observeQueue(ps *metrics.Points, q wait.Queue, attrs []attribute.KeyValue) {
	ps.Int(schema.Waiters, int64(q.Waiters), attrs...)
	ps.Float(schema.OldestWait, q.Oldest.Seconds(), attrs...)
}

// ObserveInstrumented adds otelstats.hooked.
func ObserveInstrumented(ps *metrics.Points, isInstrumented bool) {
	var state int64
	if isInstrumented {
		state = 1
	}
	ps.Int(schema.Hooked, state)
}

// ObserveStart adds otelstats.start.time. Prometheus drops the start times of OTLP points by default,
// and without one a query cannot distinguish an old program's totals from a sudden increase.
func ObserveStart(ps *metrics.Points, start time.Time) {
	ps.Float(schema.StartTime, float64(start.UnixMilli())/1000)
}

// A Series holds the metrics of all locks with one name and kind.
type Series struct {
	metrics  *Metrics
	name     string
	kind     wait.Kind
	attrs    []attribute.KeyValue
	acquired [2]HistogramSeries // by mode
	gaveUp   HistogramSeries    // Only a pool's waiters can give up, and they are all exclusive.
}

func lockAttributes(lock wait.Lock) []attribute.KeyValue {
	attrs := []attribute.KeyValue{schema.LockName.String(text.Name(lock.Name))}
	if lock.Kind != wait.Mutex {
		attrs = append(attrs, schema.LockKind.String(lock.Kind.String()))
	}
	return attrs
}

func modeAttribute(mode wait.Mode) attribute.KeyValue { return schema.LockMode.String(mode.String()) }

func (s *Series) histogram(class wait.Class) HistogramSeries {
	if class.GaveUp {
		return s.gaveUp
	}
	return s.acquired[class.Mode]
}

// Count records a wait that has no span.
func (s *Series) Count(mode wait.Mode, d time.Duration) {
	s.acquired[mode].Record(context.Background(), d.Seconds(), 1)
}

// CountMany records waits of nearly equal durations.
func (s *Series) CountMany(class wait.Class, sum wait.Sum) {
	if sum.Count > 0 {
		s.histogram(class).Record(context.Background(), sum.Time.Seconds()/float64(sum.Count), sum.Count)
	}
}

// AddHolderTime adds time that others waited while caller held the lock.
func (s *Series) AddHolderTime(caller string, waited time.Duration) {
	m, key := s.metrics, holderKey{s, text.NameOrUnknown(caller)}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.Limits.Holders.Admit(metrics.LockKey{Name: s.name, Kind: s.kind.String(), Holder: key.caller}) {
		key.caller = schema.Overflow
	}
	m.holderTimes[key] += waited.Seconds()
}

// A Replayed is an exclusive wait that was read from a file.
type Replayed struct {
	Parent   trace.SpanContext
	Start    time.Time
	Duration time.Duration
	Inferred bool // Start is an estimate.
}

// Replay records a wait and its span synchronously.
func (s *Series) Replay(tracer trace.Tracer, w Replayed) {
	attrs := metrics.With(s.attrs, modeAttribute(wait.Exclusive))
	if w.Inferred {
		attrs = append(attrs, schema.Inferred.Bool(true))
	}
	_, span := tracer.Start(under(w.Parent), schema.WaitSpan.Name+" "+s.name,
		trace.WithTimestamp(w.Start), trace.WithAttributes(attrs...))
	s.acquired[wait.Exclusive].Record(exemplar(span), w.Duration.Seconds(), 1)
	span.End(trace.WithTimestamp(w.Start.Add(w.Duration)))
}
