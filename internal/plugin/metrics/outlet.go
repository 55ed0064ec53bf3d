package metrics

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

// An Outlet holds otelstats' instruments in one meter provider. Its callback stays registered for the provider's life.
type Outlet struct {
	// Locks outlives a plugin, as the provider's series do.
	Locks LockLimits
	// Opened is when the first plugin chose this provider.
	Opened time.Time

	publisher *Publisher
	provider  metric.MeterProvider

	opening     sync.Once
	err         error
	histograms  map[*schema.Metric]metric.Float64Histogram
	observables map[*schema.Metric]metric.Observable

	counts Points // what this provider has been given; guarded by publisher.mu
}

// register creates an instrument for each metric of the schema.
func (o *Outlet) register() (err error) {
	meter := o.provider.Meter(schema.Scope, metric.WithInstrumentationVersion(version.String()))
	o.histograms = make(map[*schema.Metric]metric.Float64Histogram)
	o.observables = make(map[*schema.Metric]metric.Observable)
	for _, m := range schema.Metrics {
		if m.Kind == schema.Histogram {
			o.histograms[m] = m.NewHistogram(meter)
		} else if o.observables[m], err = newObservable(meter, m); err != nil {
			return fmt.Errorf("creating %s: %w", m.Name, err)
		}
	}
	if _, err := meter.RegisterCallback(o.observe, slices.Collect(maps.Values(o.observables))...); err != nil {
		return fmt.Errorf("registering the metric callback: %w", err)
	}
	return nil
}

// observe never returns an error: that would cancel the whole export, the application's metrics included.
func (o *Outlet) observe(ctx context.Context, observer metric.Observer) error {
	ps := o.publisher.collect(ctx, o)
	defer o.publisher.recycle(ps)
	for _, p := range ps.points {
		var attrs []metric.ObserveOption
		if p.prepared != nil {
			attrs = p.prepared.observe[:]
		} else {
			attrs = []metric.ObserveOption{metric.WithAttributeSet(p.Attrs)}
		}
		switch instrument := o.observables[p.Metric]; {
		case instrument == nil:
		case p.Metric.Number == schema.Float:
			observer.ObserveFloat64(instrument.(metric.Float64Observable), p.Float, attrs...)
		default:
			observer.ObserveInt64(instrument.(metric.Int64Observable), p.Int, attrs...)
		}
	}
	return nil
}

func newObservable(meter metric.Meter, m *schema.Metric) (metric.Observable, error) {
	unit, description := metric.WithUnit(m.Unit), metric.WithDescription(m.Description)
	isFloat := m.Number == schema.Float
	switch {
	case m.Kind == schema.Gauge && isFloat:
		return meter.Float64ObservableGauge(m.Name, unit, description)
	case m.Kind == schema.Gauge:
		return meter.Int64ObservableGauge(m.Name, unit, description)
	case m.Kind == schema.UpDownCounter && isFloat:
		return meter.Float64ObservableUpDownCounter(m.Name, unit, description)
	case m.Kind == schema.UpDownCounter:
		return meter.Int64ObservableUpDownCounter(m.Name, unit, description)
	case isFloat:
		return meter.Float64ObservableCounter(m.Name, unit, description)
	default:
		return meter.Int64ObservableCounter(m.Name, unit, description)
	}
}
