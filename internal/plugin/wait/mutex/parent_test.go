package mutex_test

import (
	"context"
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

func elsewhere(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

// Each case waits once, and names the span under which the wait must appear.
func TestWaitFindsItsRequest(t *testing.T) {
	ctx := context.Background()
	for name, c := range map[string]struct {
		want string
		run  func(*scene)
	}{
		"no span": {"", (*scene).waitOnce},
		"nested": {"inner", func(s *scene) {
			ctx, outer := s.tracer.Start(ctx, "outer")
			defer outer.End()
			_, inner := s.tracer.Start(ctx, "inner")
			defer inner.End()
			s.waitOnce()
		}},
		"after a nested span": {"outer", func(s *scene) {
			s.in("outer", func() {
				s.in("inner", func() {})
				s.waitOnce()
			})
		}},
		"children ended elsewhere": {"outer", func(s *scene) {
			ctx, outer := s.tracer.Start(ctx, "outer")
			defer outer.End()
			for range 100 {
				_, child := s.tracer.Start(ctx, "child")
				elsewhere(func() { child.End() })
			}
			s.waitOnce()
		}},
		"the outer span ended first": {"inner", func(s *scene) {
			ctx, outer := s.tracer.Start(ctx, "outer")
			_, inner := s.tracer.Start(ctx, "inner")
			outer.End()
			s.waitOnce()
			inner.End()
		}},
		"both ended, out of order": {"request", func(s *scene) {
			ctx, request := s.tracer.Start(ctx, "request")
			defer request.End()
			_, first := s.tracer.Start(ctx, "first")
			_, second := s.tracer.Start(ctx, "second")
			first.End()
			second.End()
			elsewhere(s.waitOnce)
		}},
		"a connection's next request": {"second", func(s *scene) {
			s.in("first", func() {})
			s.in("second", s.waitOnce)
		}},
		"between requests": {"", func(s *scene) {
			s.in("first", func() {})
			s.waitOnce()
		}},
		"unsampled, while a sampled span is open": {"", func(s *scene) {
			s.in("sampled", func() { s.inUnsampled(s.waitOnce) })
		}},
		"a dispatcher's earlier job": {"", func(s *scene) {
			_, first := s.tracer.Start(ctx, "first")
			defer first.End()
			_, second := s.tracer.Start(ctx, "second")
			elsewhere(func() { second.End() })
			s.waitOnce()
		}},
		"in pprof.Do": {"request", func(s *scene) {
			ctx, span := s.tracer.Start(ctx, "request")
			defer span.End()
			pprof.Do(ctx, pprof.Labels("step", "one"), func(context.Context) { s.waitOnce() })
		}},
		"after pprof.Do": {"request", func(s *scene) {
			ctx, span := s.tracer.Start(ctx, "request")
			defer span.End()
			pprof.Do(ctx, pprof.Labels("step", "one"), func(context.Context) {})
			s.waitOnce()
		}},
		"a goroutine of the request": {"request", func(s *scene) {
			s.in("request", func() { elsewhere(s.waitOnce) })
		}},
		"a worker that outlives its creator's span": {"", func(s *scene) {
			job := make(chan func())
			s.in("creator", func() { s.requests.Go(func() { (<-job)() }) })
			job <- s.waitOnce
		}},
		"a worker of one that has outlived its creator": {"", func(s *scene) {
			job, opened := make(chan struct{}), make(chan trace.Span)
			go func() {
				ctx, stream := s.tracer.Start(ctx, "stream")
				_, dial := s.tracer.Start(ctx, "dial")
				s.requests.Go(func() { <-job; elsewhere(s.waitOnce) })
				dial.End()
				opened <- stream
			}()
			defer (<-opened).End()
			close(job)
			s.requests.Wait()
		}},
		"a worker that adopts a job's labels": {"job", func(s *scene) {
			jobs, done := make(chan context.Context), make(chan struct{})
			go func() {
				defer close(done)
				pprof.SetGoroutineLabels(<-jobs)
				s.waitOnce()
			}()
			ctx, span := s.tracer.Start(ctx, "job")
			defer span.End()
			jobs <- ctx
			<-done
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, s *scene) {
				elsewhere(func() { c.run(s) })
				s.requests.Wait()
				fixture.Equal(t, "waits", s.Collect().Count("lock.wait.duration", "lock.name="+muName), 1)
				fixture.Equal(t, "parent", s.nameOf(enginetest.Only(t, s.finish(muName)).Parent()), c.want)
			}, enginetest.WithRootSpanThreshold(0))
		})
	}
}

func TestContextWinsOverTheGoroutine(t *testing.T) {
	sdk := enginetest.Start(t, onTestClock)
	s := &scene{Engine: sdk, t: t, tracer: export.Wrap(sdk.Tracers).Tracer("test")}
	m := &lockwait.Mutex{Name: muName}
	holding, holder := sdk.Tracer.Start(t.Context(), "holder's context")
	waiting, waiter := sdk.Tracer.Start(t.Context(), "waiter's context")
	s.in("holder's goroutine", func() {
		m.LockTraced(holding)
		defer m.Unlock()
		s.request("waiter's goroutine", func() { m.LockTraced(waiting); m.Unlock() })
		s.awaitWaiters(1, muName)
		s.spend(long)
	})
	holder.End()
	waiter.End()
	fixture.Equal(t, "links", s.linksOf(s.waitOf("waiter's context", muName)), []string{"holder's context"})
}

func TestWaitTimeIsOnEveryRequestThatWaited(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.mu.Lock()
		s.request("innocent", func() {})
		s.requests.Go(func() {
			ctx, request := s.tracer.Start(context.Background(), "request")
			defer request.End()
			_, step := s.tracer.Start(ctx, "step")
			defer step.End()
			var both sync.WaitGroup
			both.Go(s.pass)
			s.pass()
			both.Wait()
		})
		s.in("timed out", func() {
			s.requests.Go(s.pass)
			s.awaitWaiters(3, muName)
			time.Sleep(long)
		})
		s.mu.Unlock()
		s.requests.Wait()
		all := s.Collect().Value("lock.wait.duration", "lock.name="+muName)
		fixture.Equal(t, "wait spans", len(s.finish(muName)), 0)
		for name, waits := range map[string]float64{"request": 2, "step": 2, "timed out": 1} {
			if got := number(t, enginetest.Only(t, s.Spans(name)), "lock.wait.time"); got < waits*long.Seconds() || got > all {
				t.Errorf("%s waited for %v s, of %v s in all", name, got, all)
			}
		}
		fixture.Equal(t, "attributes without a wait", len(enginetest.Only(t, s.Spans("innocent")).Attrs), 0)
	}, enginetest.WithSpanLimit(0, 0))
}

func TestUnsampledTrafficLeavesTheBudgetAlone(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.rw.Lock()
		for i := range 1000 {
			if i%100 == 99 {
				s.request("sampled", s.read)
			} else {
				s.requests.Go(func() { s.inUnsampled(s.read) })
			}
		}
		s.awaitWaiters(1000, rwName)
		time.Sleep(long)
		s.rw.Unlock()
		children := 0
		for _, wait := range s.finish(rwName) {
			if wait.Parent().IsValid() {
				children++
			}
		}
		fixture.Equal(t, "sampled requests with their wait", children, 10)
	}, enginetest.WithSpanLimit(0, 20))
}
