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

// Each budget's part of the queue holds a whole burst, within these bounds.
const minQueuePart, maxQueuePart = 1 << 9, 1 << 15

type queuedWait struct {
	*Wait
	series *Series
}

// A waitQueue carries work to the one goroutine that calls the tracer, which may block or panic.
//
// A queued wait is counted when its span starts, which makes that span the exemplar. A collection
// counts whatever is still queued, so a tracer that is stuck never hides a wait.
type waitQueue struct {
	recorder  *WaitRecorder
	jobs      chan func()
	maxRoots  int // root spans are turned away from a queue this long, which leaves the rest to sampled requests
	done      chan struct{}
	abandoned atomic.Bool
	inFlight  atomic.Int64 // queued, or with the tracer
	full      *atomic.Int64

	// counting keeps a collection from overtaking a wait that is being counted.
	counting sync.Mutex

	mu        sync.Mutex
	closed    bool
	uncounted map[*queuedWait]struct{}
}

func startWaitQueue(r *WaitRecorder) *waitQueue {
	const budgets, spareForStuckLocks = 3, 8
	part := min(max(r.Policy.Burst, minQueuePart), maxQueuePart)
	q := &waitQueue{
		recorder:  r,
		jobs:      make(chan func(), budgets*part+spareForStuckLocks),
		maxRoots:  part,
		done:      make(chan struct{}),
		full:      r.losses.Spans(waitSource, "queue_full"),
		uncounted: make(map[*queuedWait]struct{}),
	}
	go func() {
		defer close(q.done)
		for job := range q.jobs {
			q.run(job)
		}
	}()
	return q
}

func (q *waitQueue) run(job func()) {
	defer q.inFlight.Add(-1)
	defer q.recorder.losses.Recover(waitSource)
	if !q.abandoned.Load() {
		job()
	}
}

// put queues a job, unless limit jobs are queued already. The caller holds q.mu.
func (q *waitQueue) put(job func(), limit int) bool {
	if q.closed {
		return false
	}
	if len(q.jobs) >= limit {
		q.full.Add(1)
		return false
	}
	q.inFlight.Add(1)
	q.jobs <- job
	return true
}

func (q *waitQueue) putStuck(report func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.put(report, cap(q.jobs))
}

// putWait reports whether it has queued w, and so will count it.
func (q *waitQueue) putWait(w *queuedWait) bool {
	limit := cap(q.jobs)
	if !w.Parent.IsValid() {
		limit = q.maxRoots
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.put(func() { q.makeSpan(w) }, limit) {
		return false
	}
	q.uncounted[w] = struct{}{}
	return true
}

func (q *waitQueue) makeSpan(w *queuedWait) {
	defer q.count(context.Background(), w) // in case it gets no span
	isRoot := !w.Parent.IsValid()
	if isRoot && w.inExport() {
		q.recorder.roots.refund()
		return
	}
	span := q.recorder.startSpan(w.Wait, w.series)
	if isRoot && !span.SpanContext().IsSampled() {
		q.recorder.roots.refund()
	}
	q.count(exemplar(span), w)
	endSpan(w.Wait, span)
}

// count records w in the histogram, unless that has been done.
func (q *waitQueue) count(ctx context.Context, w *queuedWait) {
	q.counting.Lock()
	defer q.counting.Unlock()
	q.mu.Lock()
	_, due := q.uncounted[w]
	delete(q.uncounted, w)
	q.mu.Unlock()
	if due {
		w.series.count(ctx, w.Mode, w.Duration)
	}
}

// countQueued records all the waits whose spans have not started. Their parents serve as exemplars.
func (q *waitQueue) countQueued() {
	q.counting.Lock()
	defer q.counting.Unlock()
	q.mu.Lock()
	due := q.uncounted
	q.uncounted = make(map[*queuedWait]struct{})
	q.mu.Unlock()
	for w := range due {
		w.series.count(trace.ContextWithSpanContext(context.Background(), w.Parent), w.Mode, w.Duration)
	}
}

// flush waits until the jobs that are queued now have run.
func (q *waitQueue) flush(ctx context.Context) error {
	const retryAfter = time.Millisecond
	reached := make(chan struct{})
	for !q.putMarker(reached) {
		select {
		case <-time.After(retryAfter):
		case <-q.done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	select {
	case <-reached:
	case <-q.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// putMarker queues the closing of a channel, if there is room.
func (q *waitQueue) putMarker(reached chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.jobs) < cap(q.jobs) && q.put(func() { close(reached) }, cap(q.jobs))
}

func (q *waitQueue) close(ctx context.Context) error {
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
