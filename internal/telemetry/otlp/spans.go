package otlp

import (
	"context"
	"errors"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	spanQueue = 4096
	// spanBatch keeps a request under gRPC's 4 MiB: none of our spans passes 8 kB.
	spanBatch = 512
)

var errQueueFull = errors.New("the queue was full")

// A spanGate stands before the SDK's batcher and drops what that would drop, but counts it.
type spanGate struct {
	sdktrace.SpanProcessor
	route   *route
	pending atomic.Int64 // let in, and not yet through the exporter
	full    *atomic.Int64
}

func newSpanGate(exporter sdktrace.SpanExporter, r *route) *spanGate {
	losses := r.pipeline.config.Losses
	losses.Spans("exporter", "export_failed")
	g := &spanGate{route: r, full: losses.Spans("exporter", "queue_full")}
	options := []sdktrace.BatchSpanProcessorOption{
		sdktrace.WithMaxQueueSize(2 * spanQueue), // flush markers take room too
		sdktrace.WithMaxExportBatchSize(spanBatch),
		sdktrace.WithExportTimeout(r.sdkTimeout),
	}
	if interval := r.pipeline.config.Interval; interval > 0 {
		options = append(options, sdktrace.WithBatchTimeout(interval))
	}
	g.SpanProcessor = sdktrace.NewBatchSpanProcessor(spanExporter{exporter, g}, options...)
	return g
}

func (g *spanGate) OnEnd(s sdktrace.ReadOnlySpan) {
	switch {
	case !s.SpanContext().IsSampled():
	case g.pending.Add(1) > spanQueue:
		g.pending.Add(-1)
		g.full.Add(1)
		g.route.drop(1, errQueueFull)
	default:
		g.SpanProcessor.OnEnd(s)
	}
}

type spanExporter struct {
	sdktrace.SpanExporter
	gate *spanGate
}

// ExportSpans returns no error: the route has reported it.
func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	r, n := e.gate.route, int64(len(spans))
	defer e.gate.pending.Add(-n)
	if sole := r.pipeline.soleResource(); sole != nil {
		spans = withResource(spans, sole)
	}
	failed, kind := r.send(ctx, n, false, func(ctx context.Context) error { return e.SpanExporter.ExportSpans(ctx, spans) })
	if failed > 0 {
		r.pipeline.config.Losses.Spans("exporter", kind).Add(failed)
	}
	return nil
}
