package requesttime_test

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wiring"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// planted is how long each scene blocks.
const planted = 40 * time.Millisecond

type service struct {
	trace.Tracer
	session *wiring.Session
	spans   *tracetest.SpanRecorder
	reader  *sdkmetric.ManualReader
}

func newService(t *testing.T, isTimed bool, options ...sdktrace.TracerProviderOption) *service {
	if !goroutine.HasClocks() {
		if os.Getenv("EXPECT_HOOK") != "" {
			t.Fatal("the scheduler is not instrumented")
		}
		t.Skip("this needs an instrumented build")
	}
	s := &service{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(append(options, sdktrace.WithSpanProcessor(s.spans))...)
	var err error
	s.session, err = wiring.Start(wiring.Config{
		Tracers: tracers, Meters: sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader)),
		RequestTime: isTimed, Policy: wait.DefaultPolicy, Losses: new(metrics.Losses),
	})
	fixture.Check(t, err)
	t.Cleanup(func() {
		fixture.Check(t, s.session.Stop(context.Background()))
		s.session.Close(context.Background())
	})
	s.Tracer = tracers.Tracer("test")
	return s
}

// A result is an ended span.
type result struct {
	attrs    map[attribute.Key]attribute.Value
	duration float64
}

func resultOf(span any) result {
	ended := span.(sdktrace.ReadOnlySpan)
	r := result{make(map[attribute.Key]attribute.Value), ended.EndTime().Sub(ended.StartTime()).Seconds()}
	for _, kv := range ended.Attributes() {
		r.attrs[kv.Key] = kv.Value
	}
	return r
}

func (s *service) in(ctx context.Context, name string, work func(context.Context), o ...trace.SpanStartOption) result {
	ctx, span := s.Start(ctx, name, o...)
	work(ctx)
	span.End()
	return resultOf(span)
}

func (s *service) request(work func(context.Context)) result {
	return s.in(context.Background(), "request", work)
}

func (r result) time(states ...string) (sum float64) {
	for _, state := range states {
		sum += r.attrs[attribute.Key("goroutine.time."+state)].AsFloat64()
	}
	return sum
}

// share leaves out the states that a loaded machine adds.
func (r result) share(state string) float64 {
	return r.time(state) / (r.duration - r.time("descheduled", "runnable", "paused"))
}

func (r result) block(part string) string {
	return r.attrs[attribute.Key("goroutine.block."+part)].AsString()
}

func (r result) count(prefix string) (n int) {
	for key := range r.attrs {
		if strings.HasPrefix(string(key), prefix) {
			n++
		}
	}
	return n
}

func (r result) String() (s string) {
	for key, value := range r.attrs {
		s += fmt.Sprintf("\n%s=%v", key, value.AsInterface())
	}
	return s
}

// eventually repeats a scene that a loaded machine can spoil.
func eventually(t *testing.T, scene func() (r result, isRight bool)) {
	t.Helper()
	var last result
	for range 10 {
		var isRight bool
		if last, isRight = scene(); isRight {
			return
		}
	}
	t.Errorf("the last span took %v s:%v", last.duration, last)
}

func backOff() { time.Sleep(planted) }

func enqueue() {
	jobs := make(chan int)
	time.AfterFunc(planted, func() { <-jobs })
	jobs <- 1
}

func fanOut(work ...func()) {
	var group errgroup.Group
	for _, f := range work {
		group.Go(func() error { f(); return nil })
	}
	_ = group.Wait()
}

func compute(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		continue
	}
}

func upstream(t *testing.T, delay time.Duration) (call func()) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(delay) }))
	t.Cleanup(server.Close)
	return func() {
		if response, err := server.Client().Get(server.URL); err == nil {
			response.Body.Close()
		}
	}
}

func TestStatesAndSites(t *testing.T) {
	s := newService(t, true)
	call := upstream(t, planted)
	for _, c := range []struct {
		name, state, caller string
		work                func(context.Context)
	}{
		{"a sleep", "sleep", "backOff", func(context.Context) { backOff() }},
		{"a full channel", "channel", "enqueue", func(context.Context) { enqueue() }},
		{"an HTTP call", "io", "upstream", func(context.Context) { call() }},
		{"a computation", "running", "", func(context.Context) { compute(planted) }},
		{"a mutex", "lock", "TestStatesAndSites", func(context.Context) {
			var mu sync.Mutex
			mu.Lock()
			time.AfterFunc(planted, mu.Unlock)
			mu.Lock()
		}},
		{"a pool", "lock", "TestStatesAndSites", func(ctx context.Context) {
			slots, isHeld := semaphore.NewWeighted(1), make(chan bool)
			time.AfterFunc(0, func() { // Its goroutine is no part of the request.
				isHeld <- slots.TryAcquire(1)
				time.Sleep(planted)
				slots.Release(1)
			})
			<-isHeld
			_ = slots.Acquire(ctx, 1)
		}},
		{"an inner span", "sleep", "backOff", func(ctx context.Context) {
			s.in(ctx, "inner", func(context.Context) { backOff() })
		}},
		{"a coroutine", "sleep", "backOff", func(context.Context) {
			next, stop := iter.Pull(func(yield func(int) bool) { backOff(); yield(1) })
			defer stop()
			next()
		}},
		{"a child", "sleep", "backOff", func(context.Context) { fanOut(func() {}, backOff) }},
		{"a child that computes", "running", "", func(context.Context) { fanOut(func() { compute(planted) }) }},
		{"a great-grandchild", "channel", "enqueue", func(context.Context) {
			fanOut(func() { fanOut(func() { fanOut(enqueue) }) })
		}},
		{"a healthy fan-out", "io", "", func(context.Context) { fanOut(call, call, call) }},
		{"a limited fan-out", "sleep", "backOff", func(context.Context) {
			var group errgroup.Group
			group.SetLimit(1)
			for range 2 {
				group.Go(func() error { backOff(); return nil })
			}
			_ = group.Wait()
		}},
		{"a pipeline", "sleep", "TestStatesAndSites", func(context.Context) {
			items := make(chan int)
			go func() {
				defer close(items)
				for i := range 10 {
					time.Sleep(planted / 10)
					items <- i
				}
			}()
			fanOut(func() {
				for range items {
					continue
				}
			})
		}},
		{"ping-pong, and then a sleep", "sleep", "backOff", func(context.Context) {
			ball := make(chan int)
			go func() {
				defer close(ball)
				for i := range 200 {
					ball <- i
				}
				backOff()
			}()
			for range ball {
				continue
			}
		}},
		{"a child that starts another and ends", "sleep", "backOff", func(context.Context) {
			done := make(chan struct{})
			go func() { backOff(); go close(done) }()
			<-done
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			eventually(t, func() (result, bool) {
				r := s.request(c.work)
				if c.caller == "" {
					return r, r.share(c.state) > 0.8 && r.count("goroutine.block.") == 0
				}
				return r, r.share(c.state) > 0.8 && r.block("state") == c.state &&
					strings.Contains(r.block("caller"), c.caller) &&
					strings.Contains(r.block("stacktrace"), "requesttime/instrumented_test.go:")
			})
		})
	}
}

// Only what the child did while its parent waited counts, however often it has changed state since.
func TestAWaitTakesTheChildsStatesMeanwhile(t *testing.T) {
	s := newService(t, true)
	eventually(t, func() (result, bool) {
		r := s.request(func(context.Context) {
			isReady, done := make(chan struct{}), make(chan struct{})
			go func() {
				defer close(done)
				<-time.After(2 * planted)
				close(isReady)
				for range 20 {
					time.Sleep(planted / 20)
				}
			}()
			time.Sleep(2 * planted)
			<-isReady
			<-done
		})
		return r, r.share("sleep") > 0.95
	})
}

func TestManyShortBlocksOutweighEarlierLongOnes(t *testing.T) {
	s := newService(t, true)
	eventually(t, func() (result, bool) {
		r := s.request(func(context.Context) {
			time.Sleep(planted / 8)
			time.Sleep(planted / 8)
			time.Sleep(planted / 8)
			time.Sleep(planted / 8)
			for range 50 {
				<-time.After(planted / 20)
				time.Sleep(planted / 40)
			}
		})
		return r, r.block("state") == "channel" && r.attrs["goroutine.block.count"].AsInt64() > 40
	})
}

func TestALackOfCPUIsRunnable(t *testing.T) {
	s := newService(t, true)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	eventually(t, func() (result, bool) {
		var hogs sync.WaitGroup
		defer hogs.Wait()
		for range 4 {
			hogs.Go(func() { compute(3 * planted) })
		}
		r := s.request(func(context.Context) { time.Sleep(time.Millisecond) })
		return r, r.time("runnable") > 0.8*r.duration && r.count("goroutine.block.") == 0
	})
}

func TestAWaitForStarvedHoldersNamesNone(t *testing.T) {
	s := newService(t, true)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	eventually(t, func() (result, bool) {
		s.spans.Reset()
		slots := semaphore.NewWeighted(1)
		var all sync.WaitGroup
		s.request(func(ctx context.Context) {
			_ = slots.Acquire(ctx, 1)
			defer slots.Release(1)
			all.Go(func() { s.request(func(ctx context.Context) { _ = slots.Acquire(ctx, 1) }) })
			for range 4 {
				all.Go(func() { compute(planted) })
			}
			runtime.Gosched() // behind all of those
		})
		all.Wait()
		fixture.Check(t, s.session.Flush(t.Context()))
		for _, span := range s.spans.Ended() {
			if r := resultOf(span); strings.HasPrefix(span.Name(), "lock.wait") {
				return r, r.attrs["lock.runnable.share"].AsFloat64() > 0.5 && r.count("lock.holder.") == 0
			}
		}
		return result{}, false
	})
}

var sink [2][]byte

func TestCPUAndBytesIncludeChildren(t *testing.T) {
	const size = 1 << 20
	s := newService(t, true)
	eventually(t, func() (result, bool) {
		r := s.request(func(context.Context) {
			sink[0] = make([]byte, size)
			fanOut(func() { fanOut(func() { sink[1] = make([]byte, 2*size); compute(planted) }) })
		})
		extra, cpu := r.attrs["goroutine.memory.allocated"].AsInt64()-3*size, r.attrs["goroutine.cpu.time"].AsFloat64()
		return r, extra >= 0 && extra < size/20 && cpu > 0.95*r.time("running") && cpu < 1.2*r.time("running", "gc")
	})
}

func TestASplitThatCannotBeRightIsAbsent(t *testing.T) {
	s := newService(t, true)
	for name, end := range map[string]func(trace.Span){
		"another goroutine": func(span trace.Span) { fanOut(func() { span.End() }) },
		"a given end":       func(span trace.Span) { span.End(trace.WithTimestamp(time.Now().Add(time.Minute))) },
	} {
		_, span := s.Start(t.Context(), name)
		time.Sleep(2 * time.Millisecond)
		end(span)
		fixture.Equal(t, name, resultOf(span).count("goroutine."), 0)
	}
	nap := func(context.Context) { time.Sleep(2 * time.Millisecond) }
	r := s.in(t.Context(), "late", nap, trace.WithTimestamp(time.Now().Add(-time.Minute)))
	fixture.Equal(t, "a given start", r.count("goroutine."), 0)
	synctest.Test(t, func(t *testing.T) { fixture.Equal(t, "a bubble", s.request(nap).count("goroutine."), 0) })
}

func TestOff(t *testing.T) {
	r := newService(t, false).request(func(context.Context) { time.Sleep(2 * time.Millisecond) })
	fixture.Equal(t, "attributes", r.count("goroutine."), 0)
}

func TestTheProgramsAttributesComeFirst(t *testing.T) {
	limits := sdktrace.NewSpanLimits()
	limits.AttributeCountLimit = 3
	s := newService(t, true, sdktrace.WithRawSpanLimits(limits))
	_, span := s.Start(t.Context(), "request")
	time.Sleep(2 * time.Millisecond)
	span.SetAttributes(attribute.Int("a", 1), attribute.Int("b", 2))
	span.End()
	fixture.Equal(t, "attributes", len(resultOf(span).attrs), 2)
	fixture.Equal(t, "dropped", span.(sdktrace.ReadOnlySpan).DroppedAttributes(), 0)
}

func TestTheCounter(t *testing.T) {
	s := newService(t, true)
	var want float64
	for range 3 {
		want += s.in(t.Context(), "GET /counted", func(ctx context.Context) {
			s.in(ctx, "inner", func(context.Context) { time.Sleep(2 * time.Millisecond) })
		}).time("sleep")
	}
	var collected metricdata.ResourceMetrics
	fixture.Check(t, s.reader.Collect(t.Context(), &collected))
	got := make(map[string]float64)
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[float64]); ok && m.Name == "goroutine.request.time" {
			for _, point := range sum.DataPoints {
				got[point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value
			}
		}
	}
	fixture.Near(t, "the root", got["goroutine.request.name=GET /counted,goroutine.state=sleep"], want, 1e-6)
	fixture.Equal(t, "the inner span", got["goroutine.request.name=inner,goroutine.state=sleep"], 0)
}
