package lockwait_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

const (
	pkg = "github.com/otelstatsgo/otelstats-go/lockwait_test."
	// long dwarfs the scheduling delays of a busy machine, so that a holder's share is never in doubt.
	long = 250 * time.Millisecond
)

type locker interface {
	LockTraced(context.Context)
	Unlock()
}

// contend holds m in one context, for d after a goroutine in another has begun to wait.
func contend(holder, waiter context.Context, sdk *enginetest.Engine, m locker, d time.Duration) {
	m.LockTraced(holder)
	var done sync.WaitGroup
	done.Go(func() { await(waiter, m) })
	sdk.AwaitWaiters(1)
	time.Sleep(d)
	m.Unlock()
	done.Wait()
}

func await(ctx context.Context, m locker) {
	m.LockTraced(ctx)
	m.Unlock()
}

// request starts a span on another goroutine, since in an instrumented build the one that starts it works under it.
func request(sdk *enginetest.Engine) (ctx context.Context, _ trace.SpanContext) {
	var starter sync.WaitGroup
	starter.Go(func() { ctx, _ = sdk.Tracer.Start(context.Background(), "request") })
	starter.Wait()
	return ctx, trace.SpanContextFromContext(ctx)
}

func unsampled(sdk *enginetest.Engine) context.Context {
	ctx, sc := request(sdk)
	return trace.ContextWithSpanContext(ctx, sc.WithTraceFlags(0))
}

func wantLink(t *testing.T, s enginetest.Span, holder trace.SpanContext) {
	t.Helper()
	if links := s.Links(); len(links) != 1 || !links[0].SpanContext.Equal(holder) {
		t.Errorf("links: got %v, want %v", links, holder.SpanID())
	}
	enginetest.WantAttrs(t, s, "lock.holder.sampled=true", "lock.holder.trace_id="+holder.TraceID().String(), "lock.holder.span_id="+holder.SpanID().String())
}

func TestWaitSpanLinksToAHolderThatNeverWaited(t *testing.T) {
	for name, m := range map[string]locker{"Mutex": &lockwait.Mutex{Name: "cache"}, "RWMutex": &lockwait.RWMutex{Name: "cache"}} {
		t.Run(name, func(t *testing.T) {
			sdk := enginetest.Start(t)
			holding, holder := request(sdk)
			waiting, waiter := request(sdk)
			before := time.Now()
			contend(holding, waiting, sdk, m, long)
			after := time.Now()
			s := enginetest.Only(t, sdk.Finish("lock.wait"))
			fixture.Equal(t, "name", s.Name(), "lock.wait cache")
			fixture.Equal(t, "parent", s.Parent(), waiter)
			wantLink(t, s, holder)
			enginetest.WantAttrs(t, s, "lock.name=cache", "lock.mode=exclusive", "code.function.name="+pkg+"await", "lock.holder.function="+pkg+"contend")
			if share, _ := strconv.ParseFloat(s.Attrs["lock.holder.share"], 64); share <= 0.5 || share > 1 {
				t.Errorf("share: got %v", share)
			}
			if s.StartTime().Before(before) || s.EndTime().After(after) || s.EndTime().Sub(s.StartTime()) < long {
				t.Errorf("the span runs from %v to %v, the test from %v to %v", s.StartTime(), s.EndTime(), before, after)
			}
		})
	}
}

func TestWaitEndsAtAcquisition(t *testing.T) {
	sdk := enginetest.Start(t, enginetest.WithSpanThreshold(0))
	ctx, _ := request(sdk)
	var m lockwait.Mutex
	var acquired time.Time
	var waiter sync.WaitGroup
	m.Lock()
	waiter.Go(func() {
		m.LockTraced(ctx)
		acquired = time.Now()
		time.Sleep(20 * time.Millisecond)
		m.Unlock()
	})
	sdk.AwaitWaiters(1)
	m.Unlock()
	waiter.Wait()
	if end := enginetest.Only(t, sdk.Finish("lock.wait")).EndTime(); end.After(acquired) {
		t.Errorf("the span ends %v after the acquisition", end.Sub(acquired))
	}
}

func TestUncontendedLockMakesNothing(t *testing.T) {
	sdk := enginetest.Start(t, enginetest.WithSpanThreshold(0), enginetest.WithRootSpanThreshold(0))
	ctx, _ := request(sdk)
	var rw lockwait.RWMutex
	await(ctx, new(lockwait.Mutex))
	await(ctx, &rw)
	rw.RLockTraced(ctx)
	rw.RUnlock()
	fixture.Equal(t, "series", len(sdk.Collect().Find("lock.wait.duration")), 0)
	fixture.Equal(t, "spans", len(sdk.Finish("lock.wait")), 0)
}

func TestThresholds(t *testing.T) {
	sdk := enginetest.Start(t)
	sampled, parent := request(sdk)
	for name, c := range map[string]struct {
		ctx context.Context
		d   time.Duration
	}{
		"none: short":    {sampled, 499 * time.Microsecond},
		"none: untraced": {t.Context(), 99 * time.Millisecond},
		"none: dropped":  {unsampled(sdk), 99 * time.Millisecond},
		"child":          {sampled, 500 * time.Microsecond},
		"root: untraced": {t.Context(), 100 * time.Millisecond},
		"root: dropped":  {unsampled(sdk), 100 * time.Millisecond},
	} {
		lockwait.Record(c.ctx, lockwait.Wait{Name: name, Duration: c.d})
		fixture.Equal(t, name, sdk.Collect().Count("lock.wait.duration", "lock.name="+name), 1)
	}
	fixture.Equal(t, "spans", len(sdk.Finish("lock.wait")), 3)
	fixture.Equal(t, "parent", enginetest.Only(t, sdk.Spans("lock.wait child")).Parent(), parent)
	for _, s := range sdk.Spans("lock.wait root") {
		fixture.Equal(t, "has a parent", s.Parent().IsValid(), false)
	}
}

func TestSlowHolderIsNamedAfterManyFastOnes(t *testing.T) {
	sdk := enginetest.Start(t)
	holding, holder := request(sdk)
	waiting, waiter := request(sdk)
	const fast = 10_000
	var m lockwait.Mutex
	var all sync.WaitGroup
	m.LockTraced(holding)
	for range 8 {
		all.Go(func() {
			for range fast / 8 {
				await(context.Background(), &m)
			}
		})
	}
	sdk.AwaitWaiters(8)
	all.Go(func() { await(waiting, &m) })
	sdk.AwaitWaiters(9)
	time.Sleep(4 * long)
	m.Unlock()
	all.Wait()
	found := false
	for _, s := range sdk.Finish("lock.wait") {
		if s.Parent().Equal(waiter) {
			found = true
			wantLink(t, s, holder)
		}
	}
	fixture.Equal(t, "the last waiter has a span", found, true)
}

func TestTwoMutexesOfOneNameKeepTheirHolders(t *testing.T) {
	sdk := enginetest.Start(t)
	locks := []*lockwait.Mutex{{Name: "shard"}, {Name: "shard"}}
	holderOf := make(map[trace.SpanID]trace.SpanContext)
	var all sync.WaitGroup
	for _, m := range locks {
		holding, holder := request(sdk)
		waiting, waiter := request(sdk)
		holderOf[waiter.SpanID()] = holder
		m.LockTraced(holding)
		all.Go(func() { await(waiting, m) })
	}
	sdk.AwaitWaiters(2)
	time.Sleep(long)
	locks[0].Unlock()
	locks[1].Unlock()
	all.Wait()
	fixture.Equal(t, "series", len(sdk.Collect().Find("lock.wait.duration")), 1)
	fixture.Equal(t, "spans", len(sdk.Finish("lock.wait")), 2)
	for _, s := range sdk.Spans("lock.wait") {
		wantLink(t, s, holderOf[s.Parent().SpanID()])
	}
}

func TestHeadSamplingLeavesNoDeadLinks(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01))), sdktrace.WithSpanProcessor(spans))
	sdk := enginetest.Start(t, enginetest.WithTracerProvider(tracers))
	find := func(sampled bool) context.Context {
		for {
			if ctx, span := tracers.Tracer("").Start(t.Context(), "request"); span.SpanContext().IsSampled() == sampled {
				return ctx
			}
		}
	}
	contend(find(false), find(true), sdk, new(lockwait.Mutex), long)
	sdk.Finish("")
	if len(spans.Ended()) != 1 {
		t.Fatalf("got %d spans", len(spans.Ended()))
	}
	s := enginetest.Describe(spans.Ended()[0])
	enginetest.WantAttrs(t, s, "lock.holder.sampled=false", "lock.holder.function="+pkg+"contend")
	fixture.Equal(t, "links and IDs", len(s.Links())+len(s.Attrs["lock.holder.trace_id"]), 0)
}

func holdPlainly(m sync.Locker, meanwhile func()) {
	m.Lock()
	defer m.Unlock()
	meanwhile()
}

func TestLockWithoutAContextGivesARootSpanAndNamesTheHolder(t *testing.T) {
	sdk := enginetest.Start(t)
	var m lockwait.Mutex
	earlier, _ := request(sdk)
	await(earlier, &m) // must not be taken for the holder
	var waiter sync.WaitGroup
	holdPlainly(&m, func() {
		waiter.Go(func() { holdPlainly(&m, func() {}) })
		sdk.AwaitWaiters(1)
		time.Sleep(long)
	})
	waiter.Wait()
	s := enginetest.Only(t, sdk.Finish("lock.wait"))
	enginetest.WantAttrs(t, s, "lock.holder.function="+pkg+"holdPlainly", "lock.holder.sampled=false")
	fixture.Equal(t, "has a parent or link", s.Parent().IsValid() || len(s.Links()) > 0, false)
}

func TestAPanicsOriginIsNotTheHolder(t *testing.T) {
	sdk := enginetest.Start(t)
	var m lockwait.Mutex
	var waiter sync.WaitGroup
	func() {
		defer func() { _ = recover() }()
		holdPlainly(&m, func() {
			waiter.Go(m.Lock)
			sdk.AwaitWaiters(1)
			time.Sleep(long)
			panic("never touched the lock")
		})
	}()
	waiter.Wait()
	fixture.Equal(t, "function", enginetest.Only(t, sdk.Finish("lock.wait")).Attrs["lock.holder.function"], "")
}

func TestReadersBlockedByAWriter(t *testing.T) {
	sdk := enginetest.Start(t)
	holding, holder := request(sdk)
	var m lockwait.RWMutex
	var readers sync.WaitGroup
	m.LockTraced(holding)
	for range 3 {
		ctx, _ := request(sdk)
		readers.Go(func() { m.RLockTraced(ctx); m.RUnlock() })
	}
	sdk.AwaitWaiters(3)
	time.Sleep(long)
	m.Unlock()
	readers.Wait()
	fixture.Equal(t, "shared waits", sdk.Collect().Count("lock.wait.duration", "lock.mode=shared"), 3)
	fixture.Equal(t, "spans", len(sdk.Finish("lock.wait")), 3)
	for _, s := range sdk.Spans("lock.wait") {
		enginetest.WantAttrs(t, s, "lock.mode=shared", "lock.holder.mode=exclusive")
		wantLink(t, s, holder)
	}
}

func TestWriterBlockedByReaders(t *testing.T) {
	sdk := enginetest.Start(t)
	ctx, _ := request(sdk)
	var m lockwait.RWMutex
	var writer sync.WaitGroup
	m.RLock()
	m.RLock()
	holdPlainly(m.RLocker(), func() {
		writer.Go(func() { await(ctx, &m) })
		sdk.AwaitWaiters(1)
		m.RUnlock()
		m.RUnlock()
		time.Sleep(long)
	})
	writer.Wait()
	s := enginetest.Only(t, sdk.Finish("lock.wait"))
	enginetest.WantAttrs(t, s, "lock.reader.count=3", "lock.holder.mode=shared", "lock.holder.function="+pkg+"holdPlainly")
	fixture.Equal(t, "links", len(s.Links()), 0)
}

type processor struct {
	sdktrace.SpanProcessor
	onEnd func()
}

func (h processor) OnEnd(s sdktrace.ReadOnlySpan) {
	if strings.HasPrefix(s.Name(), "lock.wait") {
		h.onEnd()
	}
}

func TestBrokenSpanProcessorNeverReachesTheLock(t *testing.T) {
	release := make(chan struct{})
	for cause, onEnd := range map[string]func(){"queue_full": func() { <-release }, "panic": func() { panic("broken") }} {
		t.Run(cause, func(t *testing.T) {
			enginetest.Warnings(t)
			sdk := enginetest.Start(t, enginetest.WithSpanLimit(1e9, 512))
			sdk.Tracers.RegisterSpanProcessor(processor{tracetest.NewSpanRecorder(), onEnd})
			ctx, _ := request(sdk)
			m := lockwait.Mutex{Name: "around"}
			contend(ctx, ctx, sdk, &m, time.Millisecond)
			for range 10_000 { // which fills the queue, though the budget admits only a million a second
				lockwait.Record(ctx, lockwait.Wait{Name: "flood", Duration: time.Millisecond})
			}
			contend(ctx, ctx, sdk, &m, time.Millisecond)
			fixture.Equal(t, "waits", sdk.Collect().Count("lock.wait.duration", "lock.name=flood"), 10_000)
			fixture.Equal(t, "the mutex's waits", sdk.Collect().Count("lock.wait.duration", "lock.name=around"), 2)
			fixture.Eventually(t, "counted drops", func() bool { return sdk.Collect().Value("otelstats.spans.dropped", "error.type="+cause) > 0 })
			if cause == "queue_full" {
				close(release)
			}
		})
	}
}

func TestSpanLimit(t *testing.T) {
	record := func(ctx context.Context, n int, d time.Duration) {
		for range n {
			lockwait.Record(ctx, lockwait.Wait{Name: d.String(), Duration: d})
		}
	}
	t.Run("a burst is kept whole", func(t *testing.T) {
		sdk := enginetest.Start(t)
		ctx, _ := request(sdk)
		record(ctx, 500, time.Millisecond)
		fixture.Equal(t, "spans", len(sdk.Finish("lock.wait")), 500)
	})
	t.Run("a convoy does not hide a very long wait", func(t *testing.T) {
		sdk := enginetest.Start(t, enginetest.WithSpanLimit(0, 10))
		ctx, _ := request(sdk)
		record(ctx, 100, time.Millisecond)
		record(ctx, 1, time.Second)
		points := sdk.Collect()
		fixture.Equal(t, "waits", points.Count("lock.wait.duration", "lock.name=1ms"), 100)
		fixture.Equal(t, "long waits", points.Count("lock.wait.duration", "lock.name=1s"), 1)
		fixture.Equal(t, "dropped", points.Value("otelstats.spans.dropped", "error.type=rate_limited"), 90)
		fixture.Equal(t, "spans", []int{len(sdk.Finish("lock.wait 1ms")), len(sdk.Spans("lock.wait 1s"))}, []int{10, 1})
	})
}

func TestRequestIsMarkedWhenItsWaitGetsNoSpan(t *testing.T) {
	sdk := enginetest.Start(t, enginetest.WithSpanLimit(0, 0))
	m := &lockwait.RWMutex{Name: "db"}
	for mode, use := range map[string]func(context.Context){
		"exclusive": func(ctx context.Context) { await(ctx, m) },
		"shared":    func(ctx context.Context) { m.RLockTraced(ctx); m.RUnlock() },
	} {
		ctx, span := sdk.Tracer.Start(t.Context(), mode)
		var waiter sync.WaitGroup
		m.Lock()
		waiter.Go(func() { use(ctx) })
		sdk.AwaitWaiters(1)
		time.Sleep(time.Millisecond)
		m.Unlock()
		waiter.Wait()
		span.End()
		ended := enginetest.Only(t, sdk.Spans(mode))
		if hook.Present() { // It knows each span's end, and so can give the sum.
			fixture.Contains(t, ended.Attrs["lock.wait.time"], "0.")
			continue
		}
		events := ended.Events()
		if len(events) != 1 || events[0].Name != "lock.wait" {
			t.Fatalf("got the events %v", events)
		}
		fixture.Contains(t, fmt.Sprint(enginetest.Text(events[0].Attributes)), "lock.name:db", "lock.mode:"+mode, "lock.wait.time:")
	}
}

func TestRecord(t *testing.T) {
	sdk := enginetest.Start(t)
	ctx, _ := request(sdk)
	start := time.Now().Add(-time.Hour)
	lockwait.Record(ctx, lockwait.Wait{Name: "pool\xff", Start: start, Duration: time.Second, Shared: true})
	lockwait.Record(ctx, lockwait.Wait{Name: "never", Duration: -1})
	fixture.Equal(t, "time", sdk.Collect().Value("lock.wait.duration", "lock.name=pool\ufffd", "lock.mode=shared"), 1)
	s := enginetest.Only(t, sdk.Finish("lock.wait"))
	fixture.Equal(t, "times", []time.Time{s.StartTime(), s.EndTime()}, []time.Time{start, start.Add(time.Second)})
	enginetest.WantAttrs(t, s, "code.function.name="+pkg+"TestRecord")
}
