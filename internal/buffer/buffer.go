// Package buffer maps the health of a sample buffer onto OpenTelemetry, wherever the buffer lives.
package buffer

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/observe"
	"github.com/otelstatsgo/otelstats-go/internal/signal"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// Stats has the fields of sampler.Stats. A negative value is an unknown one.
type Stats struct {
	Limit, Usage    int64
	Utilization     float64
	Full            int
	Stored, Dropped int64
}

// A Reporter reports one buffer.
type Reporter struct {
	attrs           []attribute.KeyValue
	stored, dropped observe.Rising
}

// NewReporter returns a Reporter for the buffer with the given name and further attributes.
func NewReporter(name string, extra ...attribute.KeyValue) *Reporter {
	return &Reporter{attrs: observe.With(extra, signal.SamplerName.String(text.NameOrUnknown(name)))}
}

// Observe adds the known values of s. A sample count that falls is taken as a restart.
func (r *Reporter) Observe(ps *observe.Points, s Stats) {
	known := func(m *signal.Metric, v int64) {
		if v >= 0 {
			ps.Int(m, v, r.attrs...)
		}
	}
	known(signal.BufferLimit, s.Limit)
	known(signal.BufferUsage, s.Usage)
	known(signal.BuffersFull, int64(s.Full))
	if s.Utilization >= 0 { // false for NaN too
		ps.Float(signal.BufferUtilization, min(s.Utilization, 1), r.attrs...)
	}
	r.ObserveSamples(ps, s.Stored, s.Dropped)
}

// ObserveSamples adds the sample counts alone.
func (r *Reporter) ObserveSamples(ps *observe.Points, stored, dropped int64) {
	if stored >= 0 {
		ps.Int(signal.Samples, r.stored.Next(stored), observe.With(r.attrs, signal.Outcome.String("stored"))...)
	}
	if dropped >= 0 {
		ps.Int(signal.Samples, r.dropped.Next(dropped), observe.With(r.attrs, signal.Outcome.String("dropped"))...)
	}
}
