package bridge

import (
	"context"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	spanQueue = 4096
	// spanBatch keeps a request under gRPC's 4 MiB: none of our spans passes 8 kB.
	spanBatch = 512
)

// A spanGate stands before the SDK's batcher and drops what that would drop, but tells of it.
type spanGate struct {
	sdktrace.SpanProcessor
	pending atomic.Int64 // let in, and not yet through the exporter
	dropped func()
}

// NewSpanQueue returns a batcher with a bounded queue. It calls dropped for each span that finds that full.
func NewSpanQueue(exporter sdktrace.SpanExporter, dropped func(), options ...sdktrace.BatchSpanProcessorOption) sdktrace.SpanProcessor {
	g := &spanGate{dropped: dropped}
	g.SpanProcessor = sdktrace.NewBatchSpanProcessor(gatedExporter{exporter, g}, append(options,
		sdktrace.WithMaxQueueSize(2*spanQueue), // flush markers take room too
		sdktrace.WithMaxExportBatchSize(spanBatch),
	)...)
	return g
}

func (g *spanGate) OnEnd(s sdktrace.ReadOnlySpan) {
	switch {
	case !s.SpanContext().IsSampled():
	case g.pending.Add(1) > spanQueue:
		g.pending.Add(-1)
		g.dropped()
	default:
		g.SpanProcessor.OnEnd(s)
	}
}

type gatedExporter struct {
	sdktrace.SpanExporter
	gate *spanGate
}

func (e gatedExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	defer e.gate.pending.Add(-int64(len(spans)))
	return e.SpanExporter.ExportSpans(ctx, spans)
}
