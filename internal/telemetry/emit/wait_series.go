package emit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// A Series holds the metrics of all locks with one name.
//
// Each wait enters the histogram through exactly one of Count, Enqueue and Replay.
type Series struct {
	recorder *WaitRecorder
	name     string
	extra    []attribute.KeyValue
	options  [2][]metric.RecordOption // by Mode
	watched  atomic.Bool
}

// NewSeries returns a series outside the cap, for a lock in another process.
func (r *WaitRecorder) NewSeries(name string, extra ...attribute.KeyValue) *Series {
	s := &Series{recorder: r, name: name, extra: extra}
	for _, mode := range []Mode{Exclusive, Shared} {
		attrs := collect.With(extra, schema.LockName.String(name), schema.LockMode.String(mode.String()))
		s.options[mode] = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attrs...))}
	}
	return s
}

// Count records a wait that has no span.
func (s *Series) Count(mode Mode, d time.Duration) {
	s.count(context.Background(), mode, d)
}

func (s *Series) count(ctx context.Context, mode Mode, d time.Duration) {
	s.recorder.histogram.Record(ctx, d.Seconds(), s.options[mode]...)
}

// Enqueue records a wait that was admitted, and has another goroutine make its span. It never waits for the tracer.
func (s *Series) Enqueue(w *Wait) {
	if !s.recorder.queue.putWait(&queuedWait{w, s}) {
		s.Count(w.Mode, w.Duration)
	}
}

// Replay records a wait from a file, span and all, before it returns.
func (s *Series) Replay(w Wait) {
	w.Name = s.name
	span := s.recorder.startSpan(&w, s)
	s.count(exemplar(span), w.Mode, w.Duration)
	endSpan(&w, span)
}

// Watch says that the waits in progress are known for this name. From now on, its gauges read zero when there are none.
func (s *Series) Watch() {
	s.watched.Store(true)
}

// ObserveWaiting adds the waits in progress for one lock.
func (s *Series) ObserveWaiting(ps *collect.Points, waiters int, oldest time.Duration) {
	ps.Int(schema.Waiters, int64(waiters), schema.LockName.String(s.name))
	ps.Float(schema.OldestWait, oldest.Seconds(), schema.LockName.String(s.name))
}

func (s *Series) observeIdle(ps *collect.Points) {
	if s.watched.Load() {
		s.ObserveWaiting(ps, 0, 0)
	}
}

// Charge adds time that others waited while caller held the lock.
func (s *Series) Charge(caller string, waited time.Duration) {
	s.recorder.holders.add(holderKey{s.name, text.NameOrUnknown(caller)}, waited)
}

type holderKey struct{ lock, caller string }

// holderTotals holds lock.holder.wait.time. The zero value is empty.
type holderTotals struct {
	mu       sync.Mutex
	admitted collect.Cap[holderKey]
	seconds  map[holderKey]float64
}

func (t *holderTotals) add(key holderKey, waited time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.admitted.Admit(key) {
		key.caller = schema.Overflow
	}
	if t.seconds == nil {
		t.seconds = make(map[holderKey]float64)
	}
	t.seconds[key] += waited.Seconds()
}

func (t *holderTotals) observe(ps *collect.Points) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, seconds := range t.seconds {
		ps.Float(schema.HolderWaitTime, seconds, schema.LockName.String(key.lock), schema.Function.String(key.caller))
	}
}
