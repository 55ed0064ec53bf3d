package emit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// WaitPolicy says which waits in this process become spans.
type WaitPolicy struct {
	Threshold     time.Duration // for a wait in a sampled trace
	RootThreshold time.Duration // for any other
	Rate          float64       // spans per second
	Burst         int
}

// DefaultWaitPolicy keeps a burst whole, yet well under the 2,048 spans that the SDK's batcher holds.
var DefaultWaitPolicy = WaitPolicy{Threshold: 500 * time.Microsecond, RootThreshold: 100 * time.Millisecond, Rate: 100, Burst: 512}

// A WaitRecorder turns waits into histogram values and spans. It is safe for concurrent use.
type WaitRecorder struct {
	policy    WaitPolicy
	tracer    trace.Tracer
	histogram metric.Float64Histogram
	losses    *collect.Ledger
	queue     queue

	series   sync.Map // name to *Series
	mu       sync.Mutex
	names    collect.Cap[string] // guarded by mu
	overflow *Series
}

// NewWaitRecorder returns a running WaitRecorder, which the caller must close.
func NewWaitRecorder(meter metric.Meter, tracer trace.Tracer, policy WaitPolicy, losses *collect.Ledger) *WaitRecorder {
	r := &WaitRecorder{policy: policy, tracer: tracer, histogram: schema.WaitDuration.NewHistogram(meter), losses: losses}
	r.overflow = r.NewSeries(schema.Overflow)
	r.queue.start(r)
	return r
}

// A Series holds the metrics of all locks with one name.
type Series struct {
	Recorder *WaitRecorder
	name     string
	extra    []attribute.KeyValue
	options  [2][]metric.RecordOption // by Mode
	watched  atomic.Bool              // waits in progress are known
}

// NewSeries returns a series outside the cap, for a lock in another process.
func (r *WaitRecorder) NewSeries(name string, extra ...attribute.KeyValue) *Series {
	s := &Series{Recorder: r, name: name, extra: extra}
	for _, mode := range []Mode{Exclusive, Shared} {
		attrs := collect.With(extra, schema.LockName.String(name), schema.LockMode.String(mode.String()))
		s.options[mode] = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attrs...))}
	}
	return s
}

// Series returns the series for a name, or the overflow series once there are too many.
func (r *WaitRecorder) Series(name string) *Series {
	if s, ok := r.series.Load(name); ok {
		return s.(*Series)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if name == schema.Overflow || !r.names.Admit(name) {
		return r.overflow
	}
	s, _ := r.series.LoadOrStore(name, r.NewSeries(name))
	return s.(*Series)
}

// Count records a wait that has no span.
func (s *Series) Count(mode Mode, d time.Duration) {
	s.count(context.Background(), mode, d)
}

func (s *Series) count(ctx context.Context, mode Mode, d time.Duration) {
	s.Recorder.histogram.Record(ctx, d.Seconds(), s.options[mode]...)
}

// Replay records a wait from a file, span and all, before it returns.
func (s *Series) Replay(w Wait) {
	w.Name = s.name
	span := s.Recorder.startSpan(&w, s)
	s.count(exemplar(span), w.Mode, w.Duration)
	endSpan(&w, span)
}

// Admit decides whether a wait of length d under ctx gets a span, and returns its parent.
// If so, the caller describes the wait to [Series.Enqueue]. Admit calls no SDK code.
func (r *WaitRecorder) Admit(ctx context.Context, d time.Duration) (parent trace.SpanContext, ok bool) {
	long := d >= r.policy.RootThreshold
	if d < r.policy.Threshold && !long {
		return parent, false
	}
	if sc := trace.SpanContextFromContext(ctx); sc.IsValid() && sc.IsSampled() {
		parent = sc
	} else if !long {
		return parent, false
	}
	return parent, r.queue.admit(long)
}

// Enqueue hands over an admitted wait, to be counted and made a span. It never blocks and
// calls no SDK code. If it reports false, the caller must [Series.Count] the wait.
func (s *Series) Enqueue(w Wait) bool {
	return s.Recorder.queue.put(&job{Wait: w, series: s})
}

// Observe is an [collect.Source] for the waits in progress.
func (r *WaitRecorder) Observe(ps *collect.Points) {
	r.queue.countPending()
	current := inProgress()
	report := func(s *Series) {
		if p, waiting := current[s]; waiting || s.watched.Load() {
			ps.Int(schema.Waiters, p.waiters, schema.LockName.String(s.name))
			ps.Float(schema.OldestWait, p.oldest.Seconds(), schema.LockName.String(s.name))
		}
	}
	report(r.overflow)
	for _, s := range r.series.Range {
		report(s.(*Series))
	}
}

// Close makes spans of the queued waits, unless ctx ends first.
func (r *WaitRecorder) Close(ctx context.Context) error { return r.queue.close(ctx) }
