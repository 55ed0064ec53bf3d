// Package waitotel exports lock waits as OpenTelemetry spans and metrics, whether they come from the engine or a file.
//
// An instrumented build compiles this package into programs that do not import it,
// so it uses only the API of OpenTelemetry v1.20.
package waitotel

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
)

// source is the otelstats.source of dropped wait spans.
const source = "lockwait"

// Config configures a Recorder.
type Config struct {
	Metrics *Metrics
	Routing Routing
	Gate    *wait.Gate
	Losses  *metrics.Losses
}

// A Recorder turns waits into histogram values and spans. It is a [wait.Sink], and is safe for concurrent use.
//
// A wait that gets a span is counted when the span starts, which makes the span its exemplar. A collection
// counts the waits that are still queued, so a blocked tracer provider never hides a wait.
type Recorder struct {
	config        Config
	queues        *queues
	roots         *rootSampler
	limited, full *atomic.Int64 // the counters of dropped spans

	// counting keeps a collection from overtaking a wait that is being counted.
	counting  sync.Mutex
	uncounted map[*queuedWait]struct{}
}

// A queuedWait is a wait that is admitted to be a span.
type queuedWait struct {
	wait.Wait
	series *Series
	to     destination
}

// record counts w in the histogram. The context is for an exemplar.
func (w *queuedWait) record(ctx context.Context) {
	w.series.histogram(w.Class).Record(ctx, w.Duration.Seconds(), 1)
}

// NewRecorder returns a Recorder, which the caller must close.
func NewRecorder(c Config) *Recorder {
	r := &Recorder{
		config:    c,
		queues:    newQueues(c.Gate.Policy.Burst, c.Losses),
		limited:   c.Losses.Spans(source, "rate_limited"),
		full:      c.Losses.Spans(source, "queue_full"),
		uncounted: make(map[*queuedWait]struct{}),
	}
	r.roots = newRootSampler(r)
	return r
}

// Take implements [wait.Sink].
func (r *Recorder) Take(b *wait.Batch) {
	m := r.config.Metrics
	seriesOf := func(lock wait.Lock, isExternal bool) *Series {
		if isExternal {
			return m.SeriesOf(lock)
		}
		return m.GaugedSeriesOf(lock)
	}
	for _, w := range b.Waits {
		queued := &queuedWait{w, seriesOf(w.Lock, w.External), r.config.Routing.destination(w.Span)}
		if isCausedByExport(&w) {
			queued.record(context.Background())
		} else {
			r.enqueue(queued)
		}
	}
	for _, g := range b.Groups {
		series := seriesOf(g.Lock, g.External)
		series.histogram(g.Class).RecordAll(g.Durations)
		for _, bucket := range g.Buckets {
			series.CountMany(g.Class, bucket)
		}
	}
	for _, t := range b.HolderTimes {
		if t.Holder.Stack != nil {
			m.SeriesOf(t.Lock).AddHolderTime(t.Holder.Stack.Caller().Function, t.Waited)
		}
	}
	r.limited.Add(b.Limited)
	r.roots.limited.waits.Add(b.LimitedRoots)
}

// isCausedByExport reports whether the waiter is inside an OpenTelemetry pipeline, or the holder was exporting.
// A span about such a wait would be exported in turn, and could cause the next one.
func isCausedByExport(w *wait.Wait) bool {
	if h := w.Holder; h != nil && isInside(h.Stack, "sdk/trace.", "exporters/") {
		return true
	}
	return isInside(w.Stack, "sdk/", "exporters/")
}

// isInside reports whether a stack has a frame in one of the given parts of OpenTelemetry.
func isInside(stack *callsite.Stack, parts ...string) bool {
	for f := range stack.Frames() {
		name, isOTel := strings.CutPrefix(f.Function, "go.opentelemetry.io/otel/")
		for _, part := range parts {
			if isOTel && strings.HasPrefix(name, part) {
				return true
			}
		}
	}
	return false
}

func (r *Recorder) enqueue(w *queuedWait) {
	w.Holder = w.to.redact(w.Holder)
	r.counting.Lock()
	r.uncounted[w] = struct{}{}
	r.counting.Unlock()

	lane := rootLane
	if w.Span.IsSampled() {
		lane = childLane
	}
	if r.queues.put(w.to.provider, lane, func(tracer trace.Tracer) { r.makeSpan(tracer, w) }) {
		return
	}
	r.count(context.Background(), w)
	if lane == rootLane {
		r.roots.unqueued.waits.Add(1)
	} else {
		r.full.Add(1)
	}
}

func (r *Recorder) makeSpan(tracer trace.Tracer, w *queuedWait) {
	defer r.count(context.Background(), w) // in case it gets no span
	var span trace.Span
	if parent := w.Span; parent.IsSampled() {
		span = startSpan(&w.Wait, tracer, sampledContext(parent))
	} else if span = r.roots.start(tracer, w); span == nil {
		return
	}
	r.count(exemplar(span), w)
	endSpan(&w.Wait, span)
}

// count records w in the histogram, unless that has been done.
func (r *Recorder) count(ctx context.Context, w *queuedWait) {
	r.counting.Lock()
	defer r.counting.Unlock()
	if _, due := r.uncounted[w]; due {
		delete(r.uncounted, w)
		w.record(ctx)
	}
}

// countQueued records the waits whose spans have not started. Their parents serve as exemplars.
func (r *Recorder) countQueued() {
	r.counting.Lock()
	defer r.counting.Unlock()
	for w := range r.uncounted {
		w.record(under(sampledContext(w.Span)))
	}
	clear(r.uncounted)
}

// Observe adds the metrics of this process's locks. The engine must have handed over its waits.
func (r *Recorder) Observe(ps *metrics.Points, queues map[wait.Lock]wait.Queue) {
	r.countQueued()
	r.roots.countDropped()
	for lock, queue := range queues {
		r.config.Metrics.ObserveQueue(ps, lock, queue)
	}
	r.config.Metrics.Observe(ps)
}

// Flush waits until a provider has received its queued spans, or until all providers have if it is nil.
// The last flush releases every retained stall.
func (r *Recorder) Flush(ctx context.Context, provider trace.TracerProvider, isLast bool) error {
	// The first round gets the sampler's decisions, and with them the stalls to retain.
	r.queues.flush(ctx, provider)
	r.roots.release(provider, isLast)
	if left := r.queues.flush(ctx, provider); left > 0 {
		return fmt.Errorf("gave up on the tracer provider with %s left: %w", text.Count(left, "lock wait"), ctx.Err())
	}
	return nil
}

// Close creates the queued spans, unless ctx ends first, and stops creating spans.
func (r *Recorder) Close(ctx context.Context) error {
	defer r.roots.stop()
	defer r.queues.close()
	return r.Flush(ctx, nil, true)
}
