package wait

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/loss"
	"github.com/otelstatsgo/otelstats-go/internal/observe"
	"github.com/otelstatsgo/otelstats-go/internal/signal"
)

// Policy says which waits in this process become spans.
type Policy struct {
	Threshold     time.Duration // for a wait in a sampled trace
	RootThreshold time.Duration // for any other
	Rate          float64       // spans per second
	Burst         int
}

// DefaultPolicy keeps a burst whole, yet well under the 2,048 spans that the SDK's batcher holds.
var DefaultPolicy = Policy{Threshold: 500 * time.Microsecond, RootThreshold: 100 * time.Millisecond, Rate: 100, Burst: 512}

// A Recorder turns waits into histogram values and spans. It is safe for concurrent use.
type Recorder struct {
	policy    Policy
	tracer    trace.Tracer
	histogram metric.Float64Histogram
	losses    *loss.Ledger
	queue     queue

	series   sync.Map // name to *Series
	mu       sync.Mutex
	names    observe.Cap[string] // guarded by mu
	overflow *Series
}

// NewRecorder returns a running Recorder, which the caller must close.
func NewRecorder(meter metric.Meter, tracer trace.Tracer, policy Policy, losses *loss.Ledger) *Recorder {
	r := &Recorder{policy: policy, tracer: tracer, histogram: signal.WaitDuration.NewHistogram(meter), losses: losses}
	r.overflow = r.NewSeries(signal.Overflow)
	r.queue.start(r)
	return r
}

// A Series holds the metrics of all locks with one name.
type Series struct {
	Recorder *Recorder
	name     string
	extra    []attribute.KeyValue
	options  [2][]metric.RecordOption // by Mode
	watched  atomic.Bool              // waits in progress are known
}

// NewSeries returns a series outside the cap, for a lock in another process.
func (r *Recorder) NewSeries(name string, extra ...attribute.KeyValue) *Series {
	s := &Series{Recorder: r, name: name, extra: extra}
	for _, mode := range []Mode{Exclusive, Shared} {
		attrs := observe.With(extra, signal.LockName.String(name), signal.LockMode.String(mode.String()))
		s.options[mode] = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attrs...))}
	}
	return s
}

// Series returns the series for a name, or the overflow series once there are too many.
func (r *Recorder) Series(name string) *Series {
	if s, ok := r.series.Load(name); ok {
		return s.(*Series)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if name == signal.Overflow || !r.names.Admit(name) {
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
func (r *Recorder) Admit(ctx context.Context, d time.Duration) (parent trace.SpanContext, ok bool) {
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

// Observe is an [observe.Source] for the waits in progress.
func (r *Recorder) Observe(ps *observe.Points) {
	r.queue.countPending()
	current := inProgress()
	report := func(s *Series) {
		if p, waiting := current[s]; waiting || s.watched.Load() {
			ps.Int(signal.Waiters, p.waiters, signal.LockName.String(s.name))
			ps.Float(signal.OldestWait, p.oldest.Seconds(), signal.LockName.String(s.name))
		}
	}
	report(r.overflow)
	for _, s := range r.series.Range {
		report(s.(*Series))
	}
}

// Close makes spans of the queued waits, unless ctx ends first.
func (r *Recorder) Close(ctx context.Context) error { return r.queue.close(ctx) }
