package waitotel

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
)

// Stuck implements [wait.Sink]. It queues one trace, and counts the omitted groups as dropped.
func (r *Recorder) Stuck(locks []wait.StuckLock, omitted int) {
	r.limited.Add(int64(omitted))
	seen, to := time.Now(), r.config.Routing.destination(nil)
	makeTrace := func(tracer trace.Tracer) { stuckTrace{tracer, to, seen}.make(locks) }
	if !r.queues.put(to.provider, incidentLane, makeTrace) {
		r.full.Add(1)
	}
}

// A stuckTrace describes the locks that were stuck at one time.
type stuckTrace struct {
	tracer trace.Tracer
	to     destination
	seen   time.Time
}

func (t stuckTrace) make(locks []wait.StuckLock) {
	since, waiters := t.seen, 0
	for _, lock := range locks {
		for _, group := range lock.Groups {
			waiters += group.Count
			if group.Since.Before(since) {
				since = group.Since
			}
		}
	}
	_, root := t.tracer.Start(under(favoredRoot()), schema.StuckSpan.Name,
		trace.WithTimestamp(since), trace.WithAttributes(schema.WaiterCount.Int(waiters)))
	defer root.End(trace.WithTimestamp(t.seen))
	if !root.SpanContext().IsSampled() {
		return // Its children would have no parent.
	}
	root.SetStatus(codes.Error, text.Count(waiters, "goroutine")+" stuck on "+text.Count(len(locks), "lock"))
	for i := range locks {
		t.addLock(under(root.SpanContext()), &locks[i])
	}
}

func (t stuckTrace) addLock(root context.Context, lock *wait.StuckLock) {
	kind, common := lock.Lock.Kind, appendCapacity(lockAttributes(lock.Lock), lock.Capacity)
	addSpan := func(name string, since time.Time, holder *wait.Holder, attrs []attribute.KeyValue, links []trace.Link) {
		_, span := t.tracer.Start(root, name+" "+text.Name(lock.Lock.Name),
			trace.WithTimestamp(since),
			trace.WithAttributes(slices.Concat(common, attrs, stuckHolderAttributes(holder, kind))...),
			trace.WithLinks(slices.Concat(linksTo(holder.Link()), links)...),
		)
		span.End(trace.WithTimestamp(t.seen))
	}
	var holder *wait.Holder
	if len(lock.Holders) > 0 {
		holder = t.to.redact(&lock.Holders[0])
		if kind == wait.Mutex {
			holder.Count = 0
		}
	}
	for _, group := range lock.Groups {
		group.Spans = slices.DeleteFunc(slices.Clone(group.Spans), t.to.isForeign)
		addSpan(schema.StuckSpan.Name, group.Since, holder, groupAttributes(&group, kind), linksTo(group.Spans...))
	}
	if kind != wait.Mutex {
		for i := range lock.Holders {
			addSpan(schema.HeldSpan.Name, lock.Groups[0].Since, t.to.redact(&lock.Holders[i]), nil, nil)
		}
	}
}

func stuckHolderAttributes(h *wait.Holder, kind wait.Kind) []attribute.KeyValue {
	attrs := holderAttributes(h, kind)
	if h == nil || h.Span == nil {
		return attrs
	}
	if h.Span.Tracked() {
		return append(attrs, schema.HolderEnded.Bool(h.IsLeaked))
	}
	span, ok := h.Span.Origin.(interface {
		EndTime() time.Time
		Parent() trace.SpanContext
	})
	if !ok {
		return attrs
	}
	// An inner span may have ended while its request continues, and it has no reference to that request.
	hasEnded, isLocalRoot := !span.EndTime().IsZero(), !span.Parent().IsValid() || span.Parent().IsRemote()
	if hasEnded && !isLocalRoot {
		return attrs
	}
	return append(attrs, schema.HolderEnded.Bool(hasEnded))
}

// groupAttributes includes the names of the waiters' spans, because a span is exported only when it ends.
func groupAttributes(g *wait.StuckGroup, kind wait.Kind) []attribute.KeyValue {
	attrs := append(waiterAttributes(g.Stack, kind), modeAttribute(g.Mode), schema.WaiterCount.Int(g.Count))
	var names []string
	for _, span := range g.Spans {
		if name := nameOf(span); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		attrs = append(attrs, schema.WaiterNames.StringSlice(names))
	}
	return attrs
}
