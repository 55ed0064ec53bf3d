package mutex_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

// stuckAfter passes on the test clock. It is also the real time between the engine's scans.
const stuckAfter = 10 * time.Millisecond

var impatient = []enginetest.Option{onTestClock, enginetest.WithStuckThreshold(stuckAfter)}

// stuck lets the threshold pass, waits for the one stuck trace,
// checks that no other follows, and returns its children.
func stuck(t *testing.T, sdk *enginetest.Engine) (children []enginetest.Span) {
	t.Helper()
	clock.Add(int64(stuckAfter))
	roots := func() (found []enginetest.Span) {
		for _, span := range sdk.Spans("lock.stuck") {
			if span.Name() == "lock.stuck" {
				found = append(found, span)
			}
		}
		return found
	}
	fixture.Eventually(t, "a stuck trace", func() bool { return len(roots()) > 0 })
	clock.Add(int64(2 * stuckAfter))
	time.Sleep(3 * stuckAfter)
	root := enginetest.Only(t, roots())
	fixture.Equal(t, "the root has a parent", root.Parent().IsValid(), false)
	children = sdk.Spans("lock.stuck ")
	for _, child := range children {
		fixture.Equal(t, "parent", child.Parent(), root.SpanContext())
	}
	return children
}

func with(t *testing.T, spans []enginetest.Span, pairs ...string) enginetest.Span {
	t.Helper()
	var found []enginetest.Span
	for _, span := range spans {
		if span.Attrs.Has(pairs...) {
			found = append(found, span)
		}
	}
	return enginetest.Only(t, found)
}

func (s *scene) debit(bothHeld *sync.WaitGroup) {
	s.mu.Lock()
	bothHeld.Done()
	bothHeld.Wait()
	s.other.Lock()
}

func (s *scene) audit(bothHeld *sync.WaitGroup) {
	s.other.Lock()
	bothHeld.Done()
	bothHeld.Wait()
	s.awaitWaiters(1, otherName)
	clock.Add(int64(stuckAfter / 8))
	s.mu.Lock()
}

func TestOppositeOrdersAreInOneTrace(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		var bothHeld sync.WaitGroup
		bothHeld.Add(2)
		s.request("debit", func() { s.debit(&bothHeld) })
		s.request("audit", func() { s.audit(&bothHeld) })
		s.awaitWaiters(1, otherName)
		s.awaitWaiters(1, muName)
		children := stuck(t, s.Engine)
		s.mu.Unlock()
		s.other.Unlock()
		s.requests.Wait()
		fixture.Equal(t, "children", len(children), 2)
		for lock, waiter := range map[string]string{muName: "audit", otherName: "debit"} {
			child := with(t, children, "lock.name="+lock)
			fixture.Equal(t, "name", child.Name(), "lock.stuck "+lock)
			enginetest.WantAttrs(t, child, "code.function.name="+pkg+"(*scene)."+waiter, "lock.waiter.count=1", `lock.waiter.span_names=["`+waiter+`"]`)
			fixture.Equal(t, "links", s.linksOf(child), []string{waiter})
		}
	}, impatient...)
}

func TestRecursiveReadLock(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		v := s.begin()
		s.request("set", s.write)
		s.awaitWaiters(1, rwName)
		s.awaitParked(1)
		for range 20 {
			s.request("get", s.read)
		}
		s.awaitWaiters(21, rwName)
		children := stuck(t, s.Engine)
		v.finish()
		s.requests.Wait()
		writer, readers := with(t, children, "lock.mode=exclusive"), with(t, children, "lock.mode=shared")
		enginetest.WantAttrs(t, writer, "code.function.name="+pkg+"(*scene).write", "lock.waiter.count=1")
		enginetest.WantAttrs(t, readers, "code.function.name="+pkg+"(*scene).read", "lock.waiter.count=20")
		fixture.Equal(t, "links", len(readers.Links()), 8)
	}, impatient...)
}

func TestStuckHolderThatHadWaitedIsKnown(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		child := s.stuckBehind(func(hang func()) { s.in("deaf client", func() { s.withLock(hang) }) })
		s.requests.Wait()
		enginetest.WantAttrs(t, child, "lock.holder.span_name=deaf client", "lock.holder.ended=false", "lock.holder.function="+pkg+"(*scene).withLock")
		fixture.Equal(t, "links", s.linksOf(child), []string{"deaf client", "get"})
	}, impatient...)
}

func TestTracedHoldersShowTheKindOfHang(t *testing.T) {
	sdk := enginetest.Start(t, impatient...)
	locks := map[string]*lockwait.Mutex{}
	var waiters sync.WaitGroup
	holders := map[string]context.Context{}
	for _, name := range []string{"forgotten", "in I/O", "account", "losses"} {
		ctx, span := sdk.Tracer.Start(t.Context(), "holds "+name)
		locks[name], holders[name] = &lockwait.Mutex{Name: name}, ctx
		locks[name].LockTraced(ctx)
		if name == "forgotten" {
			span.End()
		}
	}
	for name, ctx := range map[string]context.Context{
		"forgotten": t.Context(), "in I/O": t.Context(), "account": holders["losses"], "losses": holders["account"],
	} {
		waiters.Go(func() { locks[name].LockTraced(ctx) })
	}
	sdk.AwaitWaiters(4)
	children := stuck(t, sdk)
	for _, m := range locks {
		m.Unlock()
	}
	waiters.Wait()
	forgotten := with(t, children, "lock.name=forgotten", "lock.holder.span_name=holds forgotten", "lock.holder.ended=true")
	fixture.Equal(t, "link", forgotten.Links()[0].SpanContext, enginetest.Only(t, sdk.Spans("holds forgotten")).SpanContext())
	fixture.Equal(t, "blocked on", with(t, children, "lock.name=in I/O", "lock.holder.ended=false").Attrs["lock.holder.blocked_on"], "")
	with(t, children, "lock.name=account", "lock.holder.blocked_on=losses")
	with(t, children, "lock.name=losses", "lock.holder.blocked_on=account")
}

func TestStuckTraceOutlivesSamplersAndComesAtShutdown(t *testing.T) {
	for name, sampler := range map[string]sdktrace.Sampler{
		"ratio":        sdktrace.TraceIDRatioBased(1e-6),
		"parent ratio": sdktrace.ParentBased(sdktrace.TraceIDRatioBased(1e-6)),
	} {
		t.Run(name, func(t *testing.T) {
			spans := tracetest.NewSpanRecorder()
			tracers := sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithSpanProcessor(spans))
			// The first scan would come after 10 ms.
			sdk := enginetest.Start(t, enginetest.WithTracerProvider(tracers), enginetest.WithStuckThreshold(time.Nanosecond))
			m := &lockwait.Mutex{Name: "m"}
			var waiter sync.WaitGroup
			m.Lock()
			waiter.Go(m.Lock)
			sdk.AwaitWaiters(1, "lock.name=m")
			sdk.Finish("")
			m.Unlock()
			waiter.Wait()
			var names []string
			for _, span := range spans.Ended() {
				names = append(names, span.Name())
			}
			fixture.Equal(t, "spans", names, []string{"lock.stuck m", "lock.stuck"})
		})
	}
}

func TestManyStuckLocksGiveOneBoundedTrace(t *testing.T) {
	sdk := enginetest.Start(t, impatient...)
	locks := make([]lockwait.Mutex, 100)
	var waiters sync.WaitGroup
	for i := range locks {
		locks[i].Lock()
		waiters.Go(locks[i].Lock)
	}
	sdk.AwaitWaiters(len(locks))
	fixture.Equal(t, "children", len(stuck(t, sdk)), 64)
	fixture.Equal(t, "dropped", sdk.Collect().Value("otelstats.spans.dropped"), 36)
	for i := range locks {
		locks[i].Unlock()
	}
	waiters.Wait()
}

func TestStuckTraceFollowsARenamedSpan(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.mu.Lock()
		s.requests.Go(func() {
			_, span := s.tracer.Start(context.Background(), "HTTP GET")
			defer span.End()
			span.SetName("GET /orders/{id}")
			s.pass()
		})
		s.awaitWaiters(1, muName)
		child := enginetest.Only(t, stuck(t, s.Engine))
		s.mu.Unlock()
		s.requests.Wait()
		enginetest.WantAttrs(t, child, `lock.waiter.span_names=["GET /orders/{id}"]`)
	}, impatient...)
}

func TestLoneRecursiveReaderIsFoundAmongMany(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		v := s.begin()
		s.request("set", s.write)
		s.awaitParked(1)
		for i := range 2001 {
			if i == 1000 {
				s.request("recursive", func() { s.begin().finish() })
			} else {
				s.requests.Go(s.read)
			}
		}
		s.awaitWaiters(2002, rwName)
		children := stuck(t, s.Engine)
		v.finish()
		s.requests.Wait()
		with(t, children, "lock.mode=shared", "lock.waiter.count=2000")
		with(t, children, "lock.mode=shared", "lock.waiter.count=1", `lock.waiter.span_names=["recursive"]`)
	}, impatient...)
}

func TestAStuckHolderIsALeakOnlyIfItsRequestHasEnded(t *testing.T) {
	for _, requestEnds := range []bool{false, true} {
		eachKind(t, func(t *testing.T, s *scene) {
			child := s.stuckBehind(func(hang func()) {
				ctx, request := s.tracer.Start(context.Background(), "request")
				defer request.End()
				_, inner := s.tracer.Start(ctx, "lock")
				s.mu.Lock()
				inner.End()
				if requestEnds {
					request.End()
				}
				hang()
			})
			s.mu.Unlock()
			s.requests.Wait()
			enginetest.WantAttrs(t, child, fmt.Sprint("lock.holder.ended=", requestEnds))
		}, impatient...)
	}
}

// stuckBehind has hold wait for mu, and then keep a later request waiting. It returns the stuck trace's child.
// The function that hold is given blocks until that trace has been made.
func (s *scene) stuckBehind(hold func(hang func())) enginetest.Span {
	hangs, goOn := make(chan struct{}), make(chan struct{})
	defer close(goOn)
	s.mu.Lock()
	s.requests.Go(func() { hold(func() { close(hangs); <-goOn }) })
	s.awaitWaiters(1, muName)
	s.awaitParked(1)
	s.request("get", s.pass)
	s.awaitWaiters(2, muName)
	s.awaitParked(2)
	s.mu.Unlock()
	<-hangs
	s.awaitWaiters(1, muName)
	return enginetest.Only(s.t, stuck(s.t, s.Engine))
}

func TestAForgottenUnlockIsNotAttributedToTheNextRequest(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		child := s.stuckBehind(func(hang func()) {
			s.in("forgetful", func() { s.mu.Lock() })
			s.in("next", hang)
		})
		s.mu.Unlock()
		s.requests.Wait()
		enginetest.WantAttrs(t, child, "lock.holder.span_name=forgetful", "lock.holder.ended=true")
	}, impatient...)
}

func TestALockThatIsHandedToARunningJobIsNoLeak(t *testing.T) {
	needInstrumentation(t)
	eachKind(t, func(t *testing.T, s *scene) {
		child := s.stuckBehind(func(hang func()) {
			ended := make(chan struct{})
			defer close(ended)
			s.in("request", func() {
				s.mu.Lock()
				go func() { <-ended; hang(); s.mu.Unlock() }()
			})
		})
		s.requests.Wait()
		enginetest.WantAttrs(t, child, "lock.holder.span_name=request", "lock.holder.ended=false")
	}, impatient...)
}

func TestAJobThatLocksWithItsEndedRequestsContextIsNoLeak(t *testing.T) {
	m := &lockwait.Mutex{Name: muName}
	s := &scene{Engine: enginetest.Start(t, impatient...), t: t, mu: m}
	s.tracer = export.Wrap(s.Tracers).Tracer("test")
	ctx, request := s.tracer.Start(t.Context(), "request")
	request.End()
	child := s.stuckBehind(func(hang func()) {
		m.LockTraced(ctx)
		defer m.Unlock()
		hang()
	})
	s.requests.Wait()
	enginetest.WantAttrs(t, child, "lock.holder.span_name=request", "lock.holder.ended=false")
}

func TestAStuckHolderIsBlockedOnlyByItsOwnGoroutinesWait(t *testing.T) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("an uninstrumented build identifies goroutines only on amd64 and arm64")
	}
	for waiter, want := range map[string]string{"holder": otherName, "sibling": ""} {
		t.Run(waiter, func(t *testing.T) {
			eachKind(t, func(t *testing.T, s *scene) {
				s.other.Lock()
				s.mu.Lock()
				s.request("holder", func() {
					s.withLock(func() {
						if waiter == "holder" {
							s.other.Lock()
							return
						}
						var sibling sync.WaitGroup
						sibling.Go(func() { s.other.Lock() })
						sibling.Wait()
					})
				})
				s.awaitParked(1)
				s.request("get", s.pass)
				s.awaitParked(2)
				s.mu.Unlock()
				s.awaitWaiters(1, otherName)
				child := with(t, stuck(t, s.Engine), "lock.name="+muName, "lock.holder.span_name=holder")
				s.other.Unlock()
				s.requests.Wait()
				fixture.Equal(t, "blocked on", child.Attrs["lock.holder.blocked_on"], want)
			}, impatient...)
		})
	}
}

func TestATracedHolderIsNotBlockedByItsSiblingsWaits(t *testing.T) {
	sdk := enginetest.Start(t, impatient...)
	held, other := &lockwait.Mutex{Name: "held"}, &lockwait.Mutex{Name: "other"}
	ctx, _ := sdk.Tracer.Start(t.Context(), "request")
	held.LockTraced(ctx)
	other.Lock()
	var siblings sync.WaitGroup
	siblings.Go(func() { held.LockTraced(ctx) })
	siblings.Go(func() { other.LockTraced(ctx) })
	sdk.AwaitWaiters(2)
	child := with(t, stuck(t, sdk), "lock.name=held", "lock.holder.span_name=request")
	held.Unlock()
	other.Unlock()
	siblings.Wait()
	fixture.Equal(t, "blocked on", child.Attrs["lock.holder.blocked_on"], "")
}
