package otelstatsreceiver

import (
	"context"
	"errors"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/otelstatsreceiver/internal/convert"
	"github.com/otelstatsgo/otelstats-go/otelstatsreceiver/internal/metadata"
)

// consumerSource is the otelstats.source of what the next consumer has cost. It is the same as in the command.
const consumerSource = "exporter"

var errQueueFull = errors.New("the consumer is too slow, so spans are dropped")

// A spanSender is an SDK exporter to the next consumer, behind a bounded queue. It counts each span that does not get through.
type spanSender struct {
	receiver        *statsReceiver
	refused, lacked *atomic.Int64 // the second found no room in the queue, or no time before the shutdown
	// unsettled is the spans that have been made, and are neither delivered nor counted as lost.
	unsettled atomic.Int64

	sending context.Context // ends when the shutdown can wait no longer
	giveUp  context.CancelFunc
}

func (r *statsReceiver) newTracerProvider() *sdktrace.TracerProvider {
	if r.traces == nil {
		return sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	}
	s := &spanSender{receiver: r, refused: r.losses.Spans(consumerSource, "export_failed"), lacked: r.losses.Spans(consumerSource, "queue_full")}
	s.sending, s.giveUp = context.WithCancel(r.alive)
	r.spans = s
	queue := bridge.NewSpanQueue(s, func() {
		s.settle(1, s.lacked)
		r.health.set(sendingSpans, errQueueFull)
	}, sdktrace.WithBatchTimeout(r.config.CollectionInterval))
	// Sampling is for the Collector's processors.
	return sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(countedQueue{queue, s}))
}

type countedQueue struct {
	sdktrace.SpanProcessor
	sender *spanSender
}

func (q countedQueue) OnEnd(span sdktrace.ReadOnlySpan) {
	q.sender.unsettled.Add(1)
	q.SpanProcessor.OnEnd(span)
}

// settle notes the fate of n spans: they are lost, unless the counter is nil. Those that were given up on are not counted again.
func (s *spanSender) settle(n int64, lost *atomic.Int64) {
	if s.unsettled.Add(-n) >= 0 && lost != nil {
		lost.Add(n)
	}
}

// ExportSpans returns no error, since the SDK would pass that to a handler which is the whole Collector's.
func (s *spanSender) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	r := s.receiver
	if s.sending.Err() != nil {
		return nil
	}
	ctx := r.reports.StartTracesOp(s.sending)
	err := r.traces.ConsumeTraces(ctx, convert.Spans(r.resource, spans))
	r.reports.EndTracesOp(ctx, metadata.Type.String(), len(spans), err)
	r.health.set(sendingSpans, err)
	if err != nil {
		s.settle(int64(len(spans)), s.refused)
	} else {
		s.settle(int64(len(spans)), nil)
	}
	return nil
}

// Shutdown implements the SDK's exporter.
func (*spanSender) Shutdown(context.Context) error { return nil }

// closeSpans delivers the queued spans. When ctx ends, it counts the rest as lost.
func (r *statsReceiver) closeSpans(ctx context.Context) error {
	closed := make(chan error, 1)
	go func() { closed <- r.tracers.Shutdown(context.WithoutCancel(ctx)) }() // which must run to its end, to free the queue
	select {
	case err := <-closed:
		return err
	case <-ctx.Done():
		if r.spans != nil {
			r.spans.lacked.Add(r.spans.unsettled.Swap(0))
			r.spans.giveUp()
		}
		return errQueueFull
	}
}
