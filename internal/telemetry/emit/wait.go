package emit

import (
	"context"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// A Mode says how a lock is wanted or held.
type Mode uint8

// The modes.
const (
	Exclusive Mode = iota
	Shared
)

func (m Mode) String() string {
	if m == Shared {
		return "shared"
	}
	return "exclusive"
}

// A Stack is deep enough to reach the user's code from inside lockwait and sync.Cond.
type Stack [8]uintptr

// A Wait is one finished wait.
type Wait struct {
	Name     string // valid UTF-8 of bounded length
	Mode     Mode
	Start    time.Time
	Duration time.Duration
	Parent   trace.SpanContext // invalid for a root span
	Stack    Stack             // the waiter's, if it is in this process
	Holder   Holder
	Readers  int64 // read locks released meanwhile
	Inferred bool  // Start is a guess
}

// A Holder is the one that took most of a wait. The zero value says that none stood out.
type Holder struct {
	Share float64
	Mode  Mode
	Span  trace.SpanContext
	Stack Stack // where it unlocked
}

// startSpan starts the span of w. The caller ends it with endSpan.
func (r *WaitRecorder) startSpan(w *Wait, s *Series) trace.Span {
	attrs := collect.With(s.extra, schema.LockName.String(w.Name), schema.LockMode.String(w.Mode.String()))
	attrs = append(attrs, callsite.Caller(w.Stack[:]).Attributes()...)
	if w.Readers > 0 {
		attrs = append(attrs, schema.Readers.Int64(w.Readers))
	}
	if w.Inferred {
		attrs = append(attrs, schema.Inferred.Bool(true))
	}
	holder, links := w.Holder.describe()
	_, span := r.tracer.Start(trace.ContextWithSpanContext(context.Background(), w.Parent), schema.WaitSpan.Name+" "+w.Name,
		trace.WithTimestamp(w.Start), trace.WithAttributes(append(attrs, holder...)...), trace.WithLinks(links...))
	return span
}

func endSpan(w *Wait, span trace.Span) {
	span.End(trace.WithTimestamp(w.Start.Add(w.Duration)))
}

// describe repeats the link in attributes, because Jaeger cannot search for links.
func (h *Holder) describe() (attrs []attribute.KeyValue, links []trace.Link) {
	if h.Share == 0 {
		return nil, nil
	}
	sampled := h.Span.IsValid() && h.Span.IsSampled()
	attrs = append(attrs, schema.HolderShare.Float64(math.Ceil(h.Share*1000)/1000), schema.HolderMode.String(h.Mode.String()), schema.HolderSample.Bool(sampled))
	if f := callsite.Caller(h.Stack[:]).Function; f != "" {
		attrs = append(attrs, schema.HolderFunc.String(f))
	}
	if sampled {
		attrs = append(attrs, schema.HolderTrace.String(h.Span.TraceID().String()), schema.HolderSpan.String(h.Span.SpanID().String()))
		links = append(links, trace.Link{SpanContext: h.Span})
	}
	return attrs, links
}

// exemplar returns a context from which the SDK takes an exemplar only if span is being recorded.
func exemplar(span trace.Span) context.Context {
	if !span.IsRecording() {
		return context.Background()
	}
	return trace.ContextWithSpanContext(context.Background(), span.SpanContext())
}
