package emit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/text"
)

const (
	source = "lockwait"

	// The queue holds both bursts, within these bounds.
	minQueue, maxQueue = 1 << 10, 1 << 16
)

type job struct {
	Wait
	series *Series
}

// A queue carries waits from goroutines that hold a lock to one that may call the tracer.
type queue struct {
	recorder      *WaitRecorder
	jobs          chan *job
	done          chan struct{}
	abandoned     atomic.Bool
	inFlight      atomic.Int64 // queued, or with the tracer
	limited, full *atomic.Int64

	// counting keeps a collection from overtaking a record in flight. Lock holders never take it.
	counting sync.Mutex

	mu     sync.Mutex
	closed bool
	// Very long waits have their own budget, so that a convoy of short ones cannot hide them.
	short, long bucket
	// A queued wait is counted when its span starts, which makes that span the exemplar.
	// A collection counts whatever is still here, so a stuck tracer never hides a wait.
	uncounted map[*job]struct{}
}

func (q *queue) start(r *WaitRecorder) {
	q.recorder = r
	q.jobs = make(chan *job, max(minQueue, 2*min(r.policy.Burst, maxQueue/2)))
	q.done = make(chan struct{})
	q.limited, q.full = r.losses.Spans(source, "rate_limited"), r.losses.Spans(source, "queue_full")
	q.short.tokens, q.long.tokens = float64(r.policy.Burst), float64(r.policy.Burst)
	q.uncounted = make(map[*job]struct{})
	go func() {
		defer close(q.done)
		for j := range q.jobs {
			if !q.abandoned.Load() {
				q.run(j)
			}
			q.inFlight.Add(-1)
		}
	}()
}

func (q *queue) admit(long bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, policy := Now(), &q.recorder.policy
	ok := q.short.take(now, policy) || long && q.long.take(now, policy)
	if !ok {
		q.limited.Add(1)
	}
	return ok
}

func (q *queue) put(j *job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	select {
	case q.jobs <- j:
		q.inFlight.Add(1)
		q.uncounted[j] = struct{}{}
		return true
	default:
		q.full.Add(1)
		return false
	}
}

func (q *queue) run(j *job) {
	defer q.recorder.losses.Recover(source)
	defer q.count(context.Background(), j) // in case the tracer panics
	span := q.recorder.startSpan(&j.Wait, j.series)
	q.count(exemplar(span), j)
	endSpan(&j.Wait, span)
}

// count records j in the histogram, unless that has been done.
func (q *queue) count(ctx context.Context, j *job) {
	q.counting.Lock()
	defer q.counting.Unlock()
	q.mu.Lock()
	_, due := q.uncounted[j]
	delete(q.uncounted, j)
	q.mu.Unlock()
	if due {
		j.series.count(ctx, j.Mode, j.Duration)
	}
}

func (q *queue) countPending() {
	q.counting.Lock()
	defer q.counting.Unlock()
	q.mu.Lock()
	due := q.uncounted
	q.uncounted = make(map[*job]struct{})
	q.mu.Unlock()
	for j := range due {
		j.series.count(trace.ContextWithSpanContext(context.Background(), j.Parent), j.Mode, j.Duration)
	}
}

func (q *queue) close(ctx context.Context) error {
	q.mu.Lock()
	q.closed = true
	close(q.jobs)
	q.mu.Unlock()
	if q.inFlight.Load() == 0 {
		<-q.done
		return nil
	}
	select {
	case <-q.done:
		return nil
	case <-ctx.Done():
		q.abandoned.Store(true)
		return fmt.Errorf("gave up on the tracer with %s left: %w", text.Count(q.inFlight.Load(), "lock wait"), ctx.Err())
	}
}

// A bucket is a token bucket.
type bucket struct {
	tokens float64
	filled time.Duration
}

func (b *bucket) take(now time.Duration, p *WaitPolicy) bool {
	b.tokens = min(b.tokens+(now-b.filled).Seconds()*p.Rate, float64(p.Burst))
	b.filled = now
	if b.tokens < 1 {
		return false
	}
	b.tokens--
	return true
}
