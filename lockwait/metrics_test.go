package lockwait_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

func TestDeadlockShowsWhileItLasts(t *testing.T) {
	sdk := enginetest.Start(t)
	m := lockwait.RWMutex{Name: "stuck"}
	var all sync.WaitGroup
	m.Lock()
	for range 25 {
		all.Go(func() { await(t.Context(), &m) })
		all.Go(func() { m.RLockTraced(t.Context()); m.RUnlock() })
	}
	sdk.AwaitWaiters(50)
	time.Sleep(50 * time.Millisecond)
	if oldest := sdk.Collect().Value("lock.wait.oldest", "lock.name=stuck"); oldest < 0.05 {
		t.Errorf("the oldest wait is %v s", oldest)
	}
	m.Unlock()
	all.Wait()
	points := sdk.Collect()
	fixture.Equal(t, "gauges", []float64{points.Value("lock.waiter.count"), points.Value("lock.wait.oldest")}, []float64{0, 0})
	fixture.Equal(t, "gauge series", len(points.Find("lock.wait.oldest", "lock.name=stuck")), 1)
	fixture.Equal(t, "waits", []uint64{points.Count("lock.wait.duration", "lock.mode=exclusive"), points.Count("lock.wait.duration", "lock.mode=shared")}, []uint64{25, 25})
}

func TestExemplarsAreWaitSpans(t *testing.T) {
	sdk := enginetest.Start(t)
	ctx, _ := request(sdk)
	lockwait.Record(ctx, lockwait.Wait{Name: "short", Duration: time.Microsecond})
	lockwait.Record(ctx, lockwait.Wait{Name: "slow", Duration: time.Second})
	fixture.Eventually(t, "the span", func() bool { return len(sdk.Spans("lock.wait")) == 1 })
	points := sdk.Collect()
	fixture.Equal(t, "exemplars without a span", len(points.Find("lock.wait.duration", "lock.name=short")[0].Exemplars), 0)
	exemplars := points.Find("lock.wait.duration", "lock.name=slow")[0].Exemplars
	if len(exemplars) != 1 || trace.SpanID(exemplars[0].SpanID) != sdk.Spans("lock.wait")[0].SpanContext().SpanID() {
		t.Errorf("got the exemplars %v", exemplars)
	}
}

type store[T any] struct{ mu lockwait.Mutex }

func (s *store[T]) get()         { s.mu.Lock(); defer s.mu.Unlock() }
func (s *store[T]) inClosure()   { func() { s.mu.Lock(); defer s.mu.Unlock() }() }
func freeFunction(s *store[int]) { s.mu.Lock(); defer s.mu.Unlock() }

func TestUnnamedLockIsNamedAfterItsUser(t *testing.T) {
	sdk := enginetest.Start(t)
	for _, use := range []func(*store[int]){(*store[int]).get, (*store[int]).inClosure, freeFunction} {
		var s store[int]
		var waiter sync.WaitGroup
		s.mu.Lock()
		waiter.Go(func() { use(&s) })
		sdk.AwaitWaiters(1)
		s.mu.Unlock()
		waiter.Wait()
	}
	points := sdk.Collect()
	if hook.Present() {
		fixture.Equal(t, "field", points.Count("lock.wait.duration", "lock.name=lockwait_test.store.mu"), 3)
		return
	}
	fixture.Equal(t, "methods", points.Count("lock.wait.duration", "lock.name=lockwait_test.store"), 2)
	fixture.Equal(t, "function", points.Count("lock.wait.duration", "lock.name=lockwait_test.freeFunction"), 1)
}

func TestNamesHaveACardinalityLimit(t *testing.T) {
	sdk := enginetest.Start(t)
	for i := range 1000 {
		lockwait.Record(t.Context(), lockwait.Wait{Name: strconv.Itoa(i), Duration: time.Millisecond})
	}
	lockwait.Record(t.Context(), lockwait.Wait{Name: "0", Duration: time.Millisecond})
	points := sdk.Collect()
	fixture.Equal(t, "series", len(points.Find("lock.wait.duration")), 257)
	fixture.Equal(t, "overflow", points.Count("lock.wait.duration", "lock.name=_OTHER"), 1000-256)
	fixture.Equal(t, "an admitted name", points.Count("lock.wait.duration", "lock.name=0"), 2)
}

func TestConcurrentSafeAcrossRegistrations(t *testing.T) {
	var (
		m             lockwait.Mutex
		rw            lockwait.RWMutex
		underM, under int
		iterations    atomic.Int64
		all           sync.WaitGroup
	)
	ctx, stop := context.WithCancel(trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled,
	})))
	for worker := range 8 {
		all.Go(func() {
			for i := worker; ctx.Err() == nil; i++ {
				if !m.TryLock() {
					m.LockTraced(ctx)
				}
				underM++
				m.Unlock()
				rw.RLockTraced(ctx)
				_ = under
				if i%64 == 0 {
					time.Sleep(time.Microsecond)
				}
				rw.RUnlock()
				rw.Lock()
				under++
				rw.Unlock()
				iterations.Add(1)
			}
		})
	}
	for range 20 {
		sdk := enginetest.Start(t, enginetest.WithSpanThreshold(time.Microsecond))
		fixture.Eventually(t, "some waits", func() bool { return sdk.Collect().Count("lock.wait.duration") > 20 })
		sdk.Finish("")
	}
	stop()
	all.Wait()
	fixture.Equal(t, "increments", []int{underM, under}, []int{int(iterations.Load()), int(iterations.Load())})
}
