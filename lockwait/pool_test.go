package lockwait_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"
	"weak"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

const poolWait = 60 * time.Millisecond

type poolScene struct {
	*enginetest.Engine
	pool   lockwait.Pool
	tracer trace.Tracer
}

func newPoolScene(t *testing.T, capacity int) *poolScene {
	sdk := enginetest.Start(t)
	tracer := export.Wrap(sdk.Tracers).Tracer("test")
	return &poolScene{sdk, lockwait.Pool{Name: "db", Capacity: capacity}, tracer}
}

//go:noinline
func (s *poolScene) report(ctx context.Context) lockwait.Slot { return s.pool.Acquire(ctx) }

//go:noinline
func (s *poolScene) lookup(ctx context.Context) lockwait.Slot { return s.pool.Acquire(ctx) }

func TestPoolNamesTheCallerWithMostOfTheSlotTime(t *testing.T) {
	s := newPoolScene(t, 4)
	reporting, report := s.tracer.Start(t.Context(), "report")
	for range 3 {
		defer s.report(reporting).Release()
	}
	waiting, request := s.tracer.Start(t.Context(), "request")
	quick := s.lookup(t.Context())
	waiter := s.pool.BeginWait(waiting)
	s.AwaitWaiters(1, "lock.name=db", "lock.kind=pool")
	time.Sleep(poolWait)
	quick.Release()
	waiter.Acquire().Release()
	waiter.GiveUp()
	request.End()

	points := s.Collect()
	wait := enginetest.Only(t, s.Finish("lock.wait"))
	enginetest.WantAttrs(t, wait, "lock.kind=pool", "lock.capacity=4", "lock.holder.count=3",
		"lock.holder.span_name=report", "lock.holder.ended=false")
	fixture.Equal(t, "acquired", wait.Attrs["lock.acquired"], "")
	fixture.Equal(t, "link", wait.Links()[0].SpanContext.SpanID(), report.SpanContext().SpanID())
	share, _ := strconv.ParseFloat(wait.Attrs["lock.holder.share"], 64)
	fixture.Near(t, "share", share, 0.75, 0.01)
	fixture.Equal(t, "waits", points.Count("lock.wait.duration", "lock.kind=pool"), 1)
	attributed := points.Value("lock.holder.wait.time", "code.function.name="+wait.Attrs["lock.holder.caller"])
	fixture.Near(t, "holder time", attributed, 0.75*wait.EndTime().Sub(wait.StartTime()).Seconds(), 0.01)
	fixture.Contains(t, wait.Attrs["lock.holder.caller"], ".report")
}

func TestPoolNamesNobodyForUnknownHolders(t *testing.T) {
	s := newPoolScene(t, 4) // Three slots were taken before the plugin started.
	defer s.lookup(t.Context()).Release()
	wait := s.starve(t)
	enginetest.WantAttrs(t, wait, "lock.acquired=false")
	fixture.Equal(t, "holder", wait.Attrs["lock.holder.caller"], "")
}

func TestPoolNamesALeak(t *testing.T) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("an uninstrumented build identifies goroutines only on amd64 and arm64")
	}
	s := newPoolScene(t, 1)
	leaking, leaker := s.tracer.Start(t.Context(), "leaker")
	s.report(leaking)
	leaker.End()
	enginetest.WantAttrs(t, s.starve(t), "lock.holder.ended=true", "lock.holder.span_name=leaker")
}

// starve returns the span of a wait that gives up.
func (s *poolScene) starve(t *testing.T) enginetest.Span {
	ctx, request := s.tracer.Start(t.Context(), "request")
	waiter := s.pool.BeginWait(ctx)
	time.Sleep(poolWait)
	waiter.GiveUp()
	request.End()
	return enginetest.Only(t, s.Finish("lock.wait"))
}

func TestPoolDoesNotNameALeakWithoutAMajority(t *testing.T) {
	s := newPoolScene(t, 4)
	starting, startup := s.tracer.Start(t.Context(), "startup")
	s.report(starting)
	startup.End()
	for range 3 {
		s.lookup(t.Context())
	}
	wait := s.starve(t)
	fixture.Contains(t, wait.Attrs["lock.holder.caller"], ".lookup")
	fixture.Equal(t, "is a leak", wait.Attrs["lock.holder.ended"] == "true", false)
}

func TestPoolDoesNotCallAJobALeak(t *testing.T) {
	for name, submit := range map[string]func(*poolScene, context.Context) (job func()){
		"that acquires": func(s *poolScene, ctx context.Context) func() { return func() { s.report(ctx) } },
		"that is given a slot": func(s *poolScene, ctx context.Context) func() {
			var slots []lockwait.Slot
			for range 2 {
				slots = append(slots, s.report(ctx))
			}
			return slots[0].Release
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newPoolScene(t, 1)
			receiving, receipt := s.tracer.Start(t.Context(), "receive")
			startJob(t, submit(s, receiving))
			receipt.End()
			enginetest.WantAttrs(t, s.starve(t), "lock.holder.ended=false", "lock.holder.span_name=receive")
		})
	}
}

// startJob runs f on a goroutine that then lives until the test ends.
func startJob(t *testing.T, f func()) {
	var job sync.WaitGroup
	ran := make(chan struct{})
	job.Go(func() {
		f()
		close(ran)
		<-t.Context().Done()
	})
	t.Cleanup(job.Wait)
	<-ran
}

func TestPoolWaitThatIsAlsoRecordedCountsOnce(t *testing.T) {
	s := newPoolScene(t, 1)
	ctx, request := s.tracer.Start(t.Context(), "request")
	start := time.Now()
	waiter := s.pool.BeginWait(ctx)
	time.Sleep(poolWait)
	waiter.GiveUp()
	waited := time.Since(start)
	lockwait.Record(ctx, lockwait.Wait{Name: "own", Start: start, Duration: waited})
	request.End()
	for _, name := range []string{"db", "own"} {
		fixture.Equal(t, name, s.Collect().Count("lock.wait.duration", "lock.name="+name), 1)
	}
	total, _ := strconv.ParseFloat(enginetest.Only(t, s.Spans("request")).Attrs["lock.wait.time"], 64)
	fixture.Near(t, "lock.wait.time", total, waited.Seconds(), 0.01)
}

func TestPoolCountsEveryWaitOfManyWaiters(t *testing.T) {
	const goroutines, iterations = 50, 40
	s := newPoolScene(t, 3)
	slots := make(chan struct{}, 3)
	var all sync.WaitGroup
	for g := range uint64(goroutines) {
		all.Go(func() {
			random := rand.New(rand.NewPCG(g, 1))
			for range iterations {
				waiter := s.pool.BeginWait(t.Context())
				if random.IntN(4) == 0 {
					waiter.GiveUp()
					continue
				}
				slots <- struct{}{}
				slot := waiter.Acquire()
				runtime.Gosched()
				slot.Release()
				slot.Release()
				<-slots
			}
		})
	}
	all.Wait()
	points := s.Collect()
	fixture.Equal(t, "waits", points.Count("lock.wait.duration", "lock.name=db"), goroutines*iterations)
	fixture.Equal(t, "waiters", points.Value("lock.waiter.count", "lock.name=db"), 0)
}

func TestPoolLeavesNothingBehind(t *testing.T) {
	s := newPoolScene(t, 1)
	pool := new(lockwait.Pool)
	pool.Acquire(t.Context())
	pool.BeginWait(t.Context()).Acquire()
	left := weak.Make(pool)
	s.Collect()
	fixture.Eventually(t, "the pool to be collected", func() bool { runtime.GC(); return left.Value() == nil })
}

func TestPoolWithoutAPlugin(t *testing.T) {
	var pool lockwait.Pool
	allocations := testing.AllocsPerRun(10, func() {
		pool.Acquire(t.Context()).Release()
		pool.BeginWait(t.Context()).Acquire().Release()
		pool.BeginWait(t.Context()).GiveUp()
	})
	fixture.Equal(t, "allocations", allocations, 0)
}

func TestAnUnnamedPoolKeepsItsFirstName(t *testing.T) {
	sdk := enginetest.Start(t)
	var pool lockwait.Pool
	pool.BeginWait(t.Context()).GiveUp()
	new(poolScene).giveUpOn(t.Context(), &pool)
	gaveUp := sdk.Collect().Count("lock.wait.duration", "lock.name=lockwait_test."+t.Name(), "lock.acquired=false")
	fixture.Equal(t, "waits that gave up", gaveUp, 2)
}

//go:noinline
func (*poolScene) giveUpOn(ctx context.Context, pool *lockwait.Pool) { pool.BeginWait(ctx).GiveUp() }
