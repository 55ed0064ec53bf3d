package emit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// waitSource is the otelstats.source of lost wait spans.
const waitSource = "lockwait"

// WaitPolicy says which waits in this process become spans.
type WaitPolicy struct {
	Threshold      time.Duration // for a wait in a sampled trace
	RootThreshold  time.Duration // for any other
	StuckThreshold time.Duration // for a wait that still lasts; zero for none
	Rate           float64       // spans per second
	Burst          int
}

// DefaultWaitPolicy keeps a burst whole, yet well under the 2,048 spans that the SDK's batcher holds.
var DefaultWaitPolicy = WaitPolicy{
	Threshold:      500 * time.Microsecond,
	RootThreshold:  100 * time.Millisecond,
	StuckThreshold: 10 * time.Second,
	Rate:           100,
	Burst:          512,
}

// A WaitRecorder turns waits into histogram values and spans. It is safe for concurrent use.
type WaitRecorder struct {
	Policy WaitPolicy
	// Pending gets a value when a source has waits that it wants to be asked for soon.
	Pending chan struct{}

	tracer    trace.Tracer
	histogram metric.Float64Histogram
	losses    *collect.Ledger
	queue     *waitQueue

	// Sampled requests have budgets that no other traffic draws on. Their very
	// long waits have a second one, so that a convoy of short waits cannot hide them.
	short, long, roots *budget
	limited            *atomic.Int64

	series   sync.Map // name to *Series
	mu       sync.Mutex
	names    collect.Cap[string] // guarded by mu
	overflow *Series
	holders  holderTotals
}

// NewWaitRecorder returns a running WaitRecorder, which the caller must close.
func NewWaitRecorder(meter metric.Meter, tracer trace.Tracer, policy WaitPolicy, losses *collect.Ledger) *WaitRecorder {
	r := &WaitRecorder{
		Policy:    policy,
		Pending:   make(chan struct{}, 1),
		tracer:    tracer,
		histogram: schema.WaitDuration.NewHistogram(meter),
		losses:    losses,
		short:     newBudget(policy),
		long:      newBudget(policy),
		roots:     newBudget(policy),
		limited:   losses.Spans(waitSource, "rate_limited"),
	}
	r.overflow = r.NewSeries(schema.Overflow)
	r.queue = startWaitQueue(r)
	return r
}

// Series returns the series for a lock's name, or the overflow series once there are too many.
func (r *WaitRecorder) Series(name string) *Series {
	name = text.Name(name)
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

// A Verdict says whether a wait gets a span.
type Verdict uint8

// The verdicts.
const (
	TooShort Verdict = iota
	Limited          // it is due, but the budget is spent
	Admitted
)

// Admit decides whether a wait of length d under the given span gets a span of its own. If so, the
// caller describes the wait to [Series.Enqueue]. Admit takes no lock, and calls no SDK code.
func (r *WaitRecorder) Admit(under trace.SpanContext, d time.Duration) Verdict {
	isLong := d >= r.Policy.RootThreshold
	var admitted bool
	switch {
	case Sampled(under) && (isLong || d >= r.Policy.Threshold):
		admitted = r.short.take() || isLong && r.long.take()
	case isLong:
		admitted = r.roots.take()
	default:
		return TooShort
	}
	if !admitted {
		r.limited.Add(1)
		return Limited
	}
	return Admitted
}

// Shortest returns the length below which [WaitRecorder.Admit] always says [TooShort].
func (r *WaitRecorder) Shortest() time.Duration {
	return min(r.Policy.Threshold, r.Policy.RootThreshold)
}

// InBubble reports whether the recorder was made inside a testing/synctest bubble.
// Goroutines outside it must not touch its channel, so it cannot serve the whole process.
func (r *WaitRecorder) InBubble() bool {
	return r.roots.began < 0
}

// Observe is a [collect.Source] for what the recorder sums itself.
func (r *WaitRecorder) Observe(ps *collect.Points) {
	r.queue.countQueued()
	r.holders.observe(ps)
	r.overflow.observeIdle(ps)
	for _, s := range r.series.Range {
		s.(*Series).observeIdle(ps)
	}
}

// Close makes spans of the queued waits, unless ctx ends first.
func (r *WaitRecorder) Close(ctx context.Context) error { return r.queue.close(ctx) }

// Flush waits until the tracer has had the spans of the waits that are queued.
func (r *WaitRecorder) Flush(ctx context.Context) error { return r.queue.flush(ctx) }
