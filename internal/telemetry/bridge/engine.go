// Package bridge connects otelstats' sources and recorders to a pair of OpenTelemetry providers.
// The plugin and the command each run one Engine.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/version"
)

// An Engine reports its sources at each collection, and lends its recorders to whoever has live values.
type Engine struct {
	Tracer  trace.Tracer
	Waits   *emit.WaitRecorder
	JIT     *emit.JITRecorder
	Losses  *collect.Ledger
	Sources collect.Set
	// Counted reaches a reader through a [Producer].
	Counted *collect.CountedSources

	registration metric.Registration
	instruments  map[*schema.Metric]metric.Observable
}

// Config holds what an Engine is made of. Only Counted may be left out.
type Config struct {
	Meters  metric.MeterProvider
	Tracers trace.TracerProvider
	Policy  emit.WaitPolicy
	Losses  *collect.Ledger
	// Counted is what the producer in a pipeline of our own reads.
	Counted *collect.CountedSources
}

// New returns a running Engine, which the caller must close.
func New(c Config) (*Engine, error) {
	meter := c.Meters.Meter(schema.Scope, metric.WithInstrumentationVersion(version.String()))
	e := &Engine{
		Tracer:      c.Tracers.Tracer(schema.Scope, trace.WithInstrumentationVersion(version.String())),
		Losses:      c.Losses,
		Counted:     cmp.Or(c.Counted, new(collect.CountedSources)),
		instruments: make(map[*schema.Metric]metric.Observable),
	}
	var all []metric.Observable
	for _, m := range schema.Metrics {
		if m.Kind == schema.Histogram {
			continue
		}
		instrument, err := newObservable(meter, m)
		if err != nil {
			return nil, fmt.Errorf("creating %s: %w", m.Name, err)
		}
		e.instruments[m], all = instrument, append(all, instrument)
	}
	var err error
	if e.registration, err = meter.RegisterCallback(e.collect, all...); err != nil {
		return nil, fmt.Errorf("registering the metric callback: %w", err)
	}
	e.Waits = emit.NewWaitRecorder(meter, e.Tracer, c.Policy, c.Losses)
	e.JIT = emit.NewJITRecorder(meter, e.Tracer, c.Losses)
	e.JIT.HasProducer = c.Counted != nil
	return e, nil
}

func newObservable(meter metric.Meter, m *schema.Metric) (metric.Observable, error) {
	unit, description := metric.WithUnit(m.Unit), metric.WithDescription(m.Description)
	switch {
	case m.Kind == schema.Gauge:
		return meter.Float64ObservableGauge(m.Name, unit, description)
	case m.Kind == schema.UpDownCounter:
		return meter.Int64ObservableUpDownCounter(m.Name, unit, description)
	case m.Fractional():
		return meter.Float64ObservableCounter(m.Name, unit, description)
	default:
		return meter.Int64ObservableCounter(m.Name, unit, description)
	}
}

// collect never returns an error: that would cancel the whole export, the host's metrics included.
func (e *Engine) collect(_ context.Context, observer metric.Observer) error {
	var points collect.Points
	if err := e.Sources.Collect(&points); err != nil {
		e.Losses.Error("callback", "panic", err)
	}
	e.Losses.Observe(&points)
	for p := range points.All() {
		if instrument := e.instruments[p.Metric]; p.Metric.Fractional() {
			observer.ObserveFloat64(instrument.(metric.Float64Observable), p.Float, metric.WithAttributeSet(p.Attrs))
		} else {
			observer.ObserveInt64(instrument.(metric.Int64Observable), p.Int, metric.WithAttributeSet(p.Attrs))
		}
	}
	return nil
}

// Close stops the sources, makes spans of the queued waits, calls flush for a last collection, and leaves
// the providers. Half the time is kept for flush, so that a slow tracer cannot cost the last metrics.
func (e *Engine) Close(ctx context.Context, flush func(context.Context) error, stops ...func(context.Context) error) (err error) {
	early := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		early, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	for _, stop := range stops {
		err = errors.Join(err, stop(early))
	}
	err = errors.Join(err, e.Waits.Close(early), flush(ctx))
	// Unregistering waits for a collection in progress, which a user's callback can hold up.
	left := make(chan error, 1)
	go func() { left <- e.registration.Unregister() }()
	select {
	case leaving := <-left:
		return errors.Join(err, leaving)
	case <-ctx.Done():
		return err
	}
}
