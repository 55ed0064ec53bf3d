package emit

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// A Request is one of the program's spans: a [trace.Span], or what the wrapped provider keeps about one.
// Its name, and whether it has ended, are asked for where it has the methods to tell.
type Request interface {
	SpanContext() trace.SpanContext
}

// A StuckLock is a lock whose waits still last.
type StuckLock struct {
	Name      string
	Groups    []StuckGroup
	Holder    *Holder // nil if nothing is known of it
	HeldUnder Request // the holder's span, or nil
}

// A StuckGroup is the waiters that share a lock, a mode and a stack.
type StuckGroup struct {
	Mode     Mode
	Stack    []uintptr
	Since    time.Time // when the first of them arrived
	Count    int
	Requests []Request // of some of them
}

// ReportStuck has another goroutine make one trace of the locks. It counts the omitted spans as dropped.
func (r *WaitRecorder) ReportStuck(locks []StuckLock, omitted int) {
	r.limited.Add(int64(omitted))
	seen := time.Now()
	r.queue.putStuck(func() { r.traceStuck(locks, seen) })
}

func (r *WaitRecorder) traceStuck(locks []StuckLock, seen time.Time) {
	since, waiters := seen, 0
	for _, lock := range locks {
		for _, group := range lock.Groups {
			waiters += group.Count
			if group.Since.Before(since) {
				since = group.Since
			}
		}
	}
	ctx, root := r.startUnsampleable(trace.WithTimestamp(since), trace.WithAttributes(schema.WaiterCount.Int(waiters)))
	defer root.End(trace.WithTimestamp(seen))
	root.SetStatus(codes.Error, text.Count(waiters, "goroutine")+" stuck on "+text.Count(len(locks), "lock"))

	for _, lock := range locks {
		name, holder := text.Name(lock.Name), lock.holderAttributes()
		for _, group := range lock.Groups {
			_, span := r.tracer.Start(ctx, schema.StuckSpan.Name+" "+name,
				trace.WithTimestamp(group.Since),
				trace.WithAttributes(schema.LockName.String(name)),
				trace.WithAttributes(slices.Concat(group.attributes(), holder)...),
				trace.WithLinks(slices.Concat(lock.Holder.links(), group.links())...),
			)
			span.End(trace.WithTimestamp(seen))
		}
	}
}

// startUnsampleable starts the root of a stuck trace so that the usual samplers keep it. A deadlock
// happens once, and must not be lost to a sampler that keeps one request in a hundred.
//
// A ratio sampler keeps the traces whose IDs end in a small enough number, and the SDK takes the ID from
// a parent that has nothing else. A sampler that only follows its callers needs a whole sampled parent.
func (r *WaitRecorder) startUnsampleable(options ...trace.SpanStartOption) (context.Context, trace.Span) {
	var id trace.TraceID
	binary.BigEndian.PutUint64(id[:8], rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], uint64(rand.Uint32())|1)
	parent := trace.SpanContext{}.WithTraceID(id)
	ctx, span := r.tracer.Start(trace.ContextWithSpanContext(context.Background(), parent), schema.StuckSpan.Name, options...)
	if span.SpanContext().IsSampled() {
		return ctx, span
	}
	span.End()
	parent = parent.WithSpanID(trace.SpanID(id[8:])).WithTraceFlags(trace.FlagsSampled)
	return r.tracer.Start(trace.ContextWithSpanContext(context.Background(), parent), schema.StuckSpan.Name, options...)
}

func (l *StuckLock) holderAttributes() []attribute.KeyValue {
	attrs := appendKnown(l.Holder.attributes(), schema.HolderName, nameOf(l.HeldUnder))
	switch request := l.HeldUnder.(type) {
	case interface{ Ended() bool }:
		attrs = append(attrs, schema.HolderEnded.Bool(request.Ended()))
	case interface{ EndTime() time.Time }:
		attrs = append(attrs, schema.HolderEnded.Bool(!request.EndTime().IsZero()))
	}
	return attrs
}

// attributes includes the names of the waiters' spans, because a span is exported only when it ends.
func (g *StuckGroup) attributes() []attribute.KeyValue {
	attrs := append(waiterAttributes(g.Stack), schema.LockMode.String(g.Mode.String()), schema.WaiterCount.Int(g.Count))
	var names []string
	for _, request := range g.Requests {
		if name := nameOf(request); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		attrs = append(attrs, schema.WaiterNames.StringSlice(names))
	}
	return attrs
}

func (g *StuckGroup) links() (links []trace.Link) {
	for _, request := range g.Requests {
		if sc := request.SpanContext(); Sampled(sc) {
			links = append(links, trace.Link{SpanContext: sc})
		}
	}
	return links
}

func nameOf(request Request) string {
	const maxBytes = 128
	if named, ok := request.(interface{ Name() string }); ok {
		return text.Cut(named.Name(), maxBytes)
	}
	return ""
}
