// Package export builds otelstats' own pipelines, and connects sources to them.
package export

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

// An Engine holds what a source needs to report its values.
type Engine struct {
	Tracer trace.Tracer
	Waits  *waitotel.Metrics
	JIT    *emit.JITRecorder
	Losses *metrics.Losses
	// Sources are read at each collection.
	Sources *metrics.Set
	// Counted reaches a reader through a [Producer].
	Counted *metrics.CountedSources
}

// NewEngine returns an Engine for a pipeline that carries nothing else, as in the command and the receiver.
func NewEngine(p *Pipeline) (*Engine, error) {
	publisher := metrics.NewPublisher()
	outlet, err := publisher.Open(p.Meters)
	if err != nil {
		return nil, err
	}
	durations := p.Durations()
	if durations == nil {
		durations = waitotel.Instrument(publisher)
	}
	e := &Engine{
		Tracer:  waitotel.TracerOf(p.Tracers),
		Waits:   waitotel.NewMetrics(durations),
		Losses:  p.config.Losses,
		Sources: new(metrics.Set),
		Counted: &p.Counted,
	}
	e.JIT = emit.NewJITRecorder(publisher, e.Tracer, e.Losses)
	publisher.Publish(outlet, e.read, nil)
	return e, nil
}

func (e *Engine) read(ps *metrics.Points) {
	if err := e.Sources.Collect(ps); err != nil {
		e.Losses.Error("callback", "panic", err)
	}
	e.Losses.Observe(ps)
}
