package wait

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// running is the current engine, or nil. It is global because a lock's zero value has no other way to find it.
var running atomic.Pointer[Engine]

// engineMu guards each engine's sinks and batcher. It also keeps a collection from
// overtaking waits that are on their way to a sink, and two engines from sharing the rows.
var engineMu sync.Mutex

// Running returns the engine that measures the calling goroutine's waits, or nil.
func Running() *Engine {
	e := running.Load()
	if e != nil && e.inBubble && !InBubble() {
		return nil
	}
	return e
}

// Requests gives the adapters access to the spans that the program passes in contexts.
type Requests interface {
	// SpanIn returns the span in ctx, or nil. It calls the context's Value method.
	SpanIn(ctx context.Context) *goroutine.Span
	// Mark records a rate-limited wait as an event on a span that is sampled, but not tracked.
	// It calls the SDK, so no lock may be held exclusively.
	Mark(span *goroutine.Span, lock string, mode Mode, d time.Duration)
}

// Config configures an Engine.
type Config struct {
	Gate     *Gate
	Requests Requests
	// Clock, if not nil, replaces [Now]. It must not return 0.
	Clock func() time.Duration
}

// An Engine passes finished waits to its sinks, and detects stuck locks. Only one runs at a time.
//
// It has one goroutine, which has a timer only while waits begin and end, or one may yet become stuck.
// So Go's deadlock detector still ends a program in which all goroutines are asleep, after any stuck trace.
type Engine struct {
	Requests

	config   Config
	minSpan  atomic.Int64 // see MinSpanDuration
	parallel atomic.Bool  // see Parallel
	isIdle   atomic.Bool  // The goroutine has no timer.
	// listener is the channel from NotifyOnce, until it has been notified.
	listener atomic.Pointer[chan<- struct{}]

	// An engine that was started inside a testing/synctest bubble measures only the waits inside bubbles. Its pending
	// channel is nil, since a goroutine of another bubble must not use that. It is never idle instead.
	inBubble   bool
	pending    chan struct{}
	stop, done chan struct{}

	sinks   []Sink
	batcher batcher
}

// Start starts an Engine, which has no sink yet and admits no spans. The caller must stop it before starting another.
func Start(c Config) *Engine {
	e := &Engine{Requests: c.Requests, config: c, inBubble: InBubble()}
	e.stop, e.done = make(chan struct{}), make(chan struct{})
	if !e.inBubble {
		e.pending = make(chan struct{}, 1)
	}
	e.minSpan.Store(math.MaxInt64)
	e.parallel.Store(runtime.GOMAXPROCS(0) > 1)
	e.batcher = batcher{engine: e, histories: make(map[uintptr]*history), thorough: NewBudget(20, 64)}

	// Discard what an earlier engine left in the rows, and report its stuck locks again.
	engineMu.Lock()
	defer engineMu.Unlock()
	shrinkRows(true)
	hasWaiters := false
	for r := range inProgress {
		r.reportedStuck, hasWaiters = 0, true
	}
	e.isIdle.Store(!hasWaiters && !e.inBubble)
	running.Store(e)
	goroutine.AsOwn(func() { go e.run() })
	return e
}

// AddSink passes all further batches to sink.
func (e *Engine) AddSink(sink Sink) {
	engineMu.Lock()
	defer engineMu.Unlock()
	e.sinks = append(e.sinks, sink)
}

// AdmitSpans makes the engine describe stuck locks and the waits that its policy admits, for a sink that makes spans.
func (e *Engine) AdmitSpans() {
	e.minSpan.Store(int64(e.config.Gate.minDuration()))
	for range inProgress {
		e.scheduleScan()
		break
	}
}

// MinSpanDuration returns the duration below which no wait gets a span.
func (e *Engine) MinSpanDuration() time.Duration { return time.Duration(e.minSpan.Load()) }

// Parallel reports whether a holder can run while another goroutine polls.
func (e *Engine) Parallel() bool { return e.parallel.Load() }

// measures reports whether e, which may be nil, measures a wait that began at the given time.
func (e *Engine) measures(start time.Duration) bool {
	return e != nil && (!e.inBubble || IsFake(start))
}

// scheduleScan makes sure that the engine scans soon.
func (e *Engine) scheduleScan() {
	if e.isIdle.Load() && e.isIdle.CompareAndSwap(true, false) {
		e.wake()
	}
	if c := e.listener.Load(); c != nil && e.listener.CompareAndSwap(c, nil) {
		notify(*c)
	}
}

// NotifyOnce makes the next wait that begins or ends send on c, without blocking.
// A wait that gets a span may reach the sinks without a notification.
func (e *Engine) NotifyOnce(c chan<- struct{}) { e.listener.Store(&c) }

// wake makes the engine drain the rows now.
func (e *Engine) wake() { notify(e.pending) }

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// The bounds of the time between scans.
const soonestScan, firstScan, latestScan = 10 * time.Millisecond, 100 * time.Millisecond, time.Second

func (e *Engine) run() {
	defer close(e.done)
	longest := latestScan // A wait that begins after one scan must not be stuck before the next.
	if threshold := e.config.Gate.Policy.StuckThreshold; threshold > 0 {
		longest = min(max(threshold, soonestScan), longest)
	}
	var due <-chan time.Time
	for {
		if due == nil && !e.isIdle.Load() {
			due = time.After(min(firstScan, longest))
		}
		select {
		case <-e.pending:
			e.HandOver()
			e.isIdle.Store(false)
		case <-due:
			due = nil
			e.isIdle.Store(!e.inBubble) // before the scan, so that no wait falls between the two
			if next, isNeeded := e.Scan(); isNeeded {
				e.isIdle.Store(false)
				due = time.After(min(max(next, soonestScan), longest))
			}
		case <-e.stop:
			e.Scan()
			return
		}
	}
}

// HandOver drains the rows into the sinks.
func (e *Engine) HandOver() {
	engineMu.Lock()
	defer engineMu.Unlock()
	e.handOver()
}

// handOver reports whether any wait had ended.
func (e *Engine) handOver() bool {
	if !e.ownsRows() {
		return false
	}
	defer e.batcher.reset()
	batch := e.batcher.next()
	if batch == nil {
		return false
	}
	for _, sink := range e.sinks {
		sink.Take(batch)
	}
	return true
}

// ownsRows is false once a later engine runs, and outside the synctest bubble that e's sinks belong to.
func (e *Engine) ownsRows() bool {
	current := running.Load()
	return (current == nil || current == e) && (!e.inBubble || InBubble())
}

// Scan hands over the finished waits, reports any newly stuck lock, and frees the memory that no wait needs.
// It returns the time until the next scan, and whether that scan is needed even if no further wait begins.
func (e *Engine) Scan() (next time.Duration, isNeeded bool) {
	engineMu.Lock()
	defer engineMu.Unlock()
	if !e.ownsRows() {
		return 0, false
	}
	e.parallel.Store(runtime.GOMAXPROCS(0) > 1)
	now := e.Now()
	var oldest, oldestUnreported time.Duration // ages
	mayGetStuck := false
	for r, w := range inProgress {
		oldest = max(oldest, age(w.Start, now))
		if r.reportedStuck != w.Start && IsFake(w.Start) == IsFake(now) {
			oldestUnreported, mayGetStuck = max(oldestUnreported, age(w.Start, now)), true
		}
	}
	wasBusy := e.handOver()
	e.batcher.trimHistories(now, now-oldest)
	if !wasBusy { // Free the memory that a burst of contention has left.
		shrinkRows(false)
		e.batcher.scratch = scratch{}
	}

	threshold := e.config.Gate.Policy.StuckThreshold
	switch {
	case threshold == 0 || e.MinSpanDuration() == math.MaxInt64 || !mayGetStuck:
		return latestScan, wasBusy
	case oldestUnreported >= threshold:
		return e.reportStuck(now, threshold), true
	}
	return threshold - oldestUnreported, true
}

// Stop ends measurement. It hands over the last waits and reports stuck locks, unless ctx ends first.
func (e *Engine) Stop(ctx context.Context) error {
	running.CompareAndSwap(e, nil)
	close(e.stop)
	select {
	case <-e.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the last lock waits were not counted: %w", ctx.Err())
	}
}

// A Queue describes the waits in progress for one lock.
type Queue struct {
	Waiters int
	Oldest  time.Duration
}

// Queues returns the waits in progress.
func (e *Engine) Queues() map[Lock]Queue {
	now, queues := e.Now(), make(map[Lock]Queue)
	for _, w := range inProgress {
		lock, _ := w.Subject.Lock.namedBy(w.Stack, w.Mode)
		others := queues[lock]
		queues[lock] = Queue{others.Waiters + 1, max(others.Oldest, age(w.Start, now))}
	}
	return queues
}
