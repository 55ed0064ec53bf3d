package emit

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A SampledWait is one thread's wait inside another process, as found by sampling.
// Its time is in lock.sampled.wait.time already, so it becomes a span and nothing else.
type SampledWait struct {
	Lock        string
	PID, Thread int
	Start, End  time.Time
	// Holder is the span of the compilation that had the lock, and HolderFunction what that compiled.
	// Both may be left out.
	Holder         trace.SpanContext
	HolderFunction string
}

// Record makes the span under ctx.
func (w *SampledWait) Record(ctx context.Context, tracer trace.Tracer) {
	attrs := []attribute.KeyValue{
		schema.LockName.String(w.Lock), schema.LockMode.String("exclusive"),
		schema.PID.Int(w.PID), schema.ThreadID.Int(w.Thread), schema.Sampled.Bool(true),
	}
	if w.HolderFunction != "" {
		attrs = append(attrs,
			schema.HolderFunc.String(w.HolderFunction), schema.HolderSample.Bool(w.Holder.IsSampled()))
	}
	var links []trace.Link
	if w.Holder.IsSampled() {
		links = append(links, trace.Link{SpanContext: w.Holder})
		attrs = append(attrs,
			schema.HolderTrace.String(w.Holder.TraceID().String()),
			schema.HolderSpan.String(w.Holder.SpanID().String()))
	}
	_, span := tracer.Start(ctx, schema.WaitSpan.Name+" "+w.Lock,
		trace.WithTimestamp(w.Start), trace.WithAttributes(attrs...), trace.WithLinks(links...))
	span.End(trace.WithTimestamp(w.End))
}
