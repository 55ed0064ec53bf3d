package export

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	maxPendingSpans = 4096
	// spanBatch keeps a request under gRPC's 4 MiB: none of our spans passes 8 kB.
	spanBatch = 512
)

var errQueueFull = errors.New("the queue was full")

// A spanQueue wraps the SDK's batcher. It drops the spans that the batcher would drop, but counts them.
type spanQueue struct {
	sdktrace.SpanProcessor
	sender *sender
	// total counts all sampled spans, and pending those that were admitted and are not yet through the exporter.
	total, pending atomic.Int64
	dropped        *atomic.Int64
	// services holds the resource of each open span that is about another service, by the span's ID.
	services sync.Map
}

func newSpanQueue(p *Pipeline) *spanQueue {
	c := &p.config
	c.Losses.Spans(lossSource, exportFailed) // so that the series starts at zero
	q := &spanQueue{sender: p.spans, dropped: c.Losses.Spans(lossSource, queueFull)}
	options := []sdktrace.BatchSpanProcessorOption{
		sdktrace.WithMaxQueueSize(2 * maxPendingSpans), // Flush markers take space too.
		sdktrace.WithMaxExportBatchSize(spanBatch),
		sdktrace.WithExportTimeout(c.SpansTo.SDKTimeout),
	}
	if c.SpanDelay > 0 {
		options = append(options, sdktrace.WithBatchTimeout(c.SpanDelay))
	}
	q.SpanProcessor = sdktrace.NewBatchSpanProcessor(spanExporter{c.Spans, q}, options...)
	return q
}

type serviceKey struct{}

// WithService returns a context whose spans a [Pipeline] exports under the resource of another service.
func WithService(ctx context.Context, service attribute.Set) context.Context {
	return context.WithValue(ctx, serviceKey{}, ServiceResource(service))
}

// OnStart implements [sdktrace.SpanProcessor].
func (q *spanQueue) OnStart(parent context.Context, s sdktrace.ReadWriteSpan) {
	if service := parent.Value(serviceKey{}); service != nil {
		q.services.Store(s.SpanContext().SpanID(), service)
	}
}

// OnEnd implements [sdktrace.SpanProcessor].
func (q *spanQueue) OnEnd(s sdktrace.ReadOnlySpan) {
	if service, found := q.services.LoadAndDelete(s.SpanContext().SpanID()); found {
		s = spanWithResource{s, service.(*resource.Resource)}
	}
	if !s.SpanContext().IsSampled() {
		return
	}
	q.total.Add(1)
	if q.pending.Add(1) <= maxPendingSpans {
		q.SpanProcessor.OnEnd(s)
		return
	}
	q.pending.Add(-1)
	q.dropped.Add(1)
	q.sender.drop(errQueueFull)
	if report := q.sender.pipeline.config.Report; report != nil {
		report(Traces, errQueueFull)
	}
}

// abandon counts the pending spans as dropped, and sends no more.
func (q *spanQueue) abandon() { q.dropped.Add(q.sender.abandon(q.total.Load(), errNotTried)) }

// A spanExporter passes the batches of a queue through its sender.
type spanExporter struct {
	sdktrace.SpanExporter
	queue *spanQueue
}

// ExportSpans returns no error: the sender has reported it.
func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	n, s := int64(len(spans)), e.queue.sender
	defer e.queue.pending.Add(-n)
	own, batch := s.pipeline.resource(), make([]sdktrace.ReadOnlySpan, n)
	for i, span := range spans {
		if _, hasService := span.(spanWithResource); !hasService {
			span = spanWithResource{span, own}
		}
		batch[i] = span
	}
	_ = s.send(ctx, n, false, func(ctx context.Context) error { return e.SpanExporter.ExportSpans(ctx, batch) })
	return nil
}

type spanWithResource struct {
	sdktrace.ReadOnlySpan
	resource *resource.Resource
}

func (s spanWithResource) Resource() *resource.Resource { return s.resource }
