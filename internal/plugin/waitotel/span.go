package waitotel

import (
	"cmp"
	"context"
	"math"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

func under(parent trace.SpanContext) context.Context {
	return trace.ContextWithSpanContext(context.Background(), parent)
}

// startSpan starts the span of w, as a root if the parent is not valid. The caller ends it with endSpan.
func startSpan(w *wait.Wait, tracer trace.Tracer, parent trace.SpanContext) trace.Span {
	attrs := append(lockAttributes(w.Lock), modeAttribute(w.Mode))
	if w.Readers > 0 {
		attrs = append(attrs, schema.Readers.Int64(w.Readers))
	}
	if w.GaveUp {
		attrs = append(attrs, schema.Acquired.Bool(false))
	}
	attrs = appendCapacity(attrs, w.Capacity)
	_, span := tracer.Start(under(parent), schema.WaitSpan.Name+" "+text.Name(w.Lock.Name),
		trace.WithTimestamp(w.Start), trace.WithAttributes(attrs...), trace.WithLinks(linksTo(w.Holder.Link())...))
	// Formatting stacks is slow, so it is done only if the sampler has kept the span.
	if span.IsRecording() {
		attrs = slices.Concat(waiterAttributes(w.Stack, w.Lock.Kind), holderAttributes(w.Holder, w.Lock.Kind))
		if h := w.Holder; h != nil && h.Span != nil {
			// A mutex's holder has unlocked. A pool's may still hold, and only a tracked span shows whether that is a leak.
			if w.Lock.Kind == wait.Mutex || h.Span.Tracked() {
				attrs = append(attrs, schema.HolderEnded.Bool(h.IsLeaked))
			}
		}
		if w.Starved >= 0.1 {
			attrs = append(attrs, schema.RunnableShare.Float64(math.Floor(w.Starved*1000)/1000))
		}
		if w.Free >= 0.01 {
			attrs = append(attrs, schema.FreeShare.Float64(math.Floor(w.Free*1000)/1000))
		}
		span.SetAttributes(attrs...)
	}
	return span
}

func endSpan(w *wait.Wait, span trace.Span) {
	span.End(trace.WithTimestamp(w.Start.Add(w.Duration)))
}

// exemplar returns a context from which the SDK takes an exemplar only if span is being recorded.
func exemplar(span trace.Span) context.Context {
	if !span.IsRecording() {
		return context.Background()
	}
	return under(span.SpanContext())
}

func appendCapacity(attrs []attribute.KeyValue, capacity int64) []attribute.KeyValue {
	if capacity <= 0 {
		return attrs
	}
	return append(attrs, schema.Capacity.Int64(capacity))
}

// placeOf returns where a goroutine locks or unlocks.
// For a pool that is its caller, since the pool's own code is the same for all.
func placeOf(stack *callsite.Stack, kind wait.Kind) callsite.Site {
	if kind == wait.Mutex {
		return stack.Place()
	}
	return stack.Caller()
}

func waiterAttributes(stack *callsite.Stack, kind wait.Kind) []attribute.KeyValue {
	return appendKnown(schema.SiteAttributes(placeOf(stack, kind)), schema.Stack, schema.StackTrace(stack.Frames()))
}

// linksTo returns links to those of the spans that are sampled. Any may be nil.
func linksTo(spans ...*goroutine.Span) (links []trace.Link) {
	for _, span := range spans {
		if span.IsSampled() {
			links = append(links, trace.Link{SpanContext: sampledContext(span)})
		}
	}
	return links
}

func holderAttributes(h *wait.Holder, kind wait.Kind) []attribute.KeyValue {
	if h == nil {
		return nil
	}
	attrs := []attribute.KeyValue{schema.HolderMode.String(h.Mode.String())}
	if h.Share > 0 {
		attrs = append(attrs, schema.HolderShare.Float64(math.Ceil(h.Share*1000)/1000))
	}
	if h.Count > 0 {
		attrs = append(attrs, schema.HolderCount.Int(h.Count))
	}
	// A reader's context is not kept, so a reader without a known span may still have had a sampled one.
	if h.Span != nil || h.Mode == wait.Exclusive {
		attrs = append(attrs, schema.HolderSample.Bool(h.Span.IsSampled()))
	}
	// These repeat the link, because Jaeger cannot search for links.
	if sc := sampledContext(h.Span); sc.IsValid() && !h.IsWaiter {
		attrs = append(attrs, schema.HolderTrace.String(sc.TraceID().String()))
		attrs = append(attrs, schema.HolderSpan.String(sc.SpanID().String()))
	}
	caller, request := text.Name(h.Stack.Caller().Function), nameOf(cmp.Or(h.Request, h.Span))
	attrs = appendKnown(attrs, schema.Blocker, blockerSummary(caller, request))
	attrs = appendKnown(attrs, schema.HolderName, request)
	attrs = appendKnown(attrs, schema.HolderFunc, text.Name(placeOf(h.Stack, kind).Function))
	attrs = appendKnown(attrs, schema.HolderCaller, caller)
	attrs = appendKnown(attrs, schema.HolderStack, schema.StackTrace(h.Stack.Frames()))
	return appendKnown(attrs, schema.BlockedOn, text.Name(h.BlockedOn))
}

// blockerSummary describes a holder in one line. Jaeger sorts attributes by key, which puts lock.holder.* below the
// waiter's stack, out of sight.
func blockerSummary(caller, request string) string {
	if caller == "" || request == "" {
		return caller + request
	}
	return caller + " in " + request
}

func appendKnown(attrs []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, key.String(value))
}
