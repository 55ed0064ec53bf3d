package sampler

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/otel/trace"
)

// A Snapshot is a [Tracer]'s result at one time.
type Snapshot struct {
	// Live lists the objects that are not known to be freed, by stack, most bytes first.
	Live []Group
	// Tracked counts all the objects ever tracked, and Freed those of them that are gone.
	Tracked, Freed int64
	// Overflowed counts the objects that were dropped because the Tracer was full.
	Overflowed int64
	// Untracked counts the pointers that led to no object in the Go heap.
	Untracked int64
}

// A Group is the objects that were allocated with one stack.
type Group struct {
	Stack          []Frame // innermost first
	Objects, Bytes int64
	// Age is the age of the oldest object, at the time of the snapshot or when the Tracer was stopped.
	Age time.Duration
	// Spans holds the spans of the oldest objects that have one: oldest first, one for each trace, and at most three.
	Spans []trace.SpanContext
}

// WriteTo writes the live objects as a heap profile in the gzipped pprof format.
// Each sample has its group's age as the label "age", and its spans as the labels "trace_id" and "span_id".
func (s Snapshot) WriteTo(w io.Writer) (int64, error) {
	b := newPprofBuilder(
		&profile.ValueType{Type: "inuse_objects", Unit: "count"},
		&profile.ValueType{Type: "inuse_space", Unit: "bytes"})
	ageUnit := map[string][]string{"age": {"nanoseconds"}}
	for _, g := range s.Live {
		sample := b.add(b.locationsOf(g.Stack...), g.Objects, g.Bytes)
		sample.NumLabel, sample.NumUnit = map[string][]int64{"age": {int64(g.Age)}}, ageUnit
		sample.Label = make(map[string][]string)
		for _, span := range g.Spans {
			sample.Label["trace_id"] = append(sample.Label["trace_id"], span.TraceID().String())
			sample.Label["span_id"] = append(sample.Label["span_id"], span.SpanID().String())
		}
	}
	return b.writeTo(w)
}

// maxSpans is the number of spans that a Group has at most.
const maxSpans = 3

// origins holds when, and in which spans, the oldest objects of a group were tracked. Times are Unix nanoseconds.
type origins struct {
	oldest int64
	spans  []timedSpan // oldest first
}

type timedSpan struct {
	*trace.SpanContext
	time int64
}

// add takes one more object into account. Its span may be nil.
func (o *origins) add(at int64, span *trace.SpanContext) {
	o.oldest = min(o.oldest, at)
	if span == nil || len(o.spans) == maxSpans && o.spans[maxSpans-1].time <= at {
		return
	}
	if i := slices.IndexFunc(o.spans, func(s timedSpan) bool { return s.TraceID() == span.TraceID() }); i >= 0 {
		if o.spans[i].time <= at {
			return
		}
		o.spans = slices.Delete(o.spans, i, i+1)
	}
	o.spans = append(o.spans, timedSpan{span, at})
	slices.SortFunc(o.spans, func(a, b timedSpan) int { return cmp.Compare(a.time, b.time) })
	o.spans = o.spans[:min(len(o.spans), maxSpans)]
}

// snapshot adds the ages and spans of the table's objects to its totals.
func (t *table[T]) snapshot() Snapshot {
	out, stacks, now := t.totals.snapshot()
	byStack := make(map[*stack]*origins, len(stacks))
	for _, s := range stacks {
		byStack[s] = &origins{oldest: now}
	}
	t.eachShard(func(s *shard[T]) int {
		for _, o := range s.objects {
			if group := byStack[o.stack]; group != nil {
				group.add(o.time, o.span)
			}
		}
		return len(s.objects)
	})
	for i, s := range stacks {
		g := &out.Live[i]
		g.Age = time.Duration(now - byStack[s].oldest)
		for _, span := range byStack[s].spans {
			g.Spans = append(g.Spans, *span.SpanContext)
		}
	}
	return out
}
