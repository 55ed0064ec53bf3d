package mutex_test

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

func (s *scene) withLock(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

func (s *scene) importAll(waiters int) {
	s.withLock(func() {
		for range waiters {
			s.requests.Go(func() { s.in("get", s.pass) })
		}
		s.awaitWaiters(waiters, muName)
		s.spend(long)
	})
}

func TestSlowHolderIsNamedByTheWholeQueue(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.in("import", func() { s.importAll(40) })
		s.requests.Wait()
		points := s.Collect()
		waited := points.Value("lock.wait.duration", "lock.name="+muName)
		attributed := points.Value("lock.holder.wait.time", "lock.name="+muName, "code.function.name="+pkg+"(*scene).importAll")
		fixture.Near(t, "waited", waited, 40*long.Seconds(), 1e-6)
		fixture.Near(t, "attributed", attributed, waited, 1e-6)
		fixture.Equal(t, "waits", points.Count("lock.wait.duration", "lock.name="+muName), 40)
		waits := s.finish(muName)
		fixture.Equal(t, "spans", len(waits), 40)
		for _, wait := range waits {
			fixture.Equal(t, "links", s.linksOf(wait), []string{"import"})
			enginetest.WantAttrs(t, wait, "lock.holder.count=1", "lock.holder.function="+pkg+"(*scene).withLock", "lock.holder.caller="+pkg+"(*scene).importAll")
			if !strings.HasPrefix(wait.Attrs["code.stacktrace"], pkg+"(*scene).pass\n\tmutex/scene_test.go:") {
				t.Errorf("the waiter's stack is\n%s", wait.Attrs["code.stacktrace"])
			}
			fixture.Contains(t, wait.Attrs["lock.holder.stacktrace"], "withLock\n", "importAll\n", t.Name()[:20])
		}
	}, onTestClock)
}

//go:noinline
func aFunctionWithARatherLongNameThatCallsItselfManyTimesOverBeforeItDoesAnyWork(depth int, work func()) {
	if depth == 0 {
		work()
		return
	}
	aFunctionWithARatherLongNameThatCallsItselfManyTimesOverBeforeItDoesAnyWork(depth-1, work)
}

func TestStacksAreBounded(t *testing.T) {
	deep := aFunctionWithARatherLongNameThatCallsItselfManyTimesOverBeforeItDoesAnyWork
	eachKind(t, func(t *testing.T, s *scene) {
		deep(1000, func() {
			s.withLock(func() {
				s.request("get", func() { deep(1000, s.pass) })
				s.awaitWaiters(1, muName)
				s.spend(long)
			})
		})
		wait := s.waitOf("get", muName)
		for _, stack := range []string{wait.Attrs["code.stacktrace"], wait.Attrs["lock.holder.stacktrace"]} {
			if len(stack) > 2560 || !strings.HasSuffix(stack, "\n...") {
				t.Errorf("got %d bytes:\n%s", len(stack), stack)
			}
		}
	}, onTestClock)
}

func (s *scene) appendTo(disk time.Duration) { s.withLock(func() { s.spend(disk) }) }
func (s *scene) compact(disk time.Duration)  { s.withLock(func() { s.spend(disk) }) }
func (s *scene) snapshot(disk time.Duration) { s.withLock(func() { s.spend(disk) }) }

// convoy queues n holds, and the request "last" behind them all.
func (s *scene) convoy(n int, hold func(i int)) {
	s.mu.Lock()
	for i := range n {
		s.requests.Go(func() { hold(i) })
	}
	s.awaitWaiters(n, muName)
	s.awaitParked(n)
	s.request("last", s.pass)
	s.awaitWaiters(n+1, muName)
	s.awaitParked(n + 1)
	s.mu.Unlock()
}

func TestConvoyOfOneCaller(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.convoy(30, func(i int) {
			if i == 10 {
				s.in("longest", func() { s.appendTo(long) })
			} else {
				s.in("push", func() { s.appendTo(10 * time.Millisecond) })
			}
		})
		wait := s.waitOf("last", muName)
		enginetest.WantAttrs(t, wait, "lock.holder.caller="+pkg+"(*scene).appendTo")
		fixture.Near(t, "holds", number(t, wait, "lock.holder.count"), 29, 1) // the last can overtake one that was woken with it
		fixture.Near(t, "share", number(t, wait, "lock.holder.share"), 1, 0.002)
		fixture.Equal(t, "links", s.linksOf(wait), []string{"longest"})
	}, onTestClock)
}

func TestMixedConvoyNamesNobody(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		callers := []func(time.Duration){s.appendTo, s.compact, s.snapshot}
		s.convoy(30, func(i int) { s.in("push", func() { callers[i%3](15 * time.Millisecond) }) })
		s.requests.Wait()
		for _, caller := range []string{"appendTo", "compact", "snapshot"} {
			if s.Collect().Value("lock.holder.wait.time", "code.function.name="+pkg+"(*scene)."+caller) < 0.1 {
				t.Errorf("%s has no holder time", caller)
			}
		}
		if wait := s.waitOf("last", muName); wait.Attrs["lock.holder.share"] != "" || len(wait.Links()) > 0 {
			t.Errorf("the end of the convoy has a holder: %v", wait.Attrs)
		}
	}, onTestClock)
}

type view struct{ s *scene }

func (s *scene) begin() view { s.rw.RLock(); return view{s} }
func (v view) finish()       { v.s.rw.RUnlock() }

func (s *scene) scanEverything(meanwhile func()) {
	v := s.begin()
	defer v.finish()
	meanwhile()
	s.spend(long)
}

func TestSlowReaderIsNamedByTheWriterAndThoseBehindIt(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.in("scan", func() {
			s.scanEverything(func() {
				s.request("first put", s.write)
				s.awaitWaiters(1, rwName)
				s.awaitParked(1)
				s.request("second put", s.write)
				s.request("get", s.read)
				s.awaitWaiters(3, rwName)
			})
		})
		for _, request := range []string{"first put", "second put", "get"} {
			wait := s.waitOf(request, rwName)
			fixture.Equal(t, request+"'s links", s.linksOf(wait), []string{"scan"})
			enginetest.WantAttrs(t, wait, "lock.holder.mode=shared", "lock.holder.sampled=true",
				"lock.holder.function="+pkg+"view.finish", "lock.holder.caller="+pkg+"(*scene).scanEverything")
		}
		enginetest.WantAttrs(t, s.waitOf("first put", rwName), "lock.reader.count=1")
	}, onTestClock)
}

func TestReaderWithNoKnownSpanIsNotCalledUnsampled(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.scanEverything(func() {
			s.request("put", s.write)
			s.awaitWaiters(1, rwName)
		})
		wait := s.waitOf("put", rwName)
		enginetest.WantAttrs(t, wait, "lock.holder.mode=shared")
		fixture.Equal(t, "sampled", wait.Attrs["lock.holder.sampled"], "")
	}, onTestClock)
}

func TestWriterThatParksTwiceIsOneWait(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.rw.Lock()
		unlocked := make(chan struct{})
		s.request("scan", func() { s.scanEverything(func() { <-unlocked }) })
		s.awaitParked(1)
		s.request("put", s.write)
		s.awaitWaiters(2, rwName)
		s.spend(20 * time.Millisecond)
		s.rw.Unlock()
		close(unlocked)
		s.requests.Wait()
		fixture.Equal(t, "waits", s.Collect().Count("lock.wait.duration", "lock.name="+rwName, "lock.mode=exclusive"), 1)
		wait := s.waitOf("put", rwName)
		fixture.Equal(t, "links", s.linksOf(wait), []string{"scan"})
		if took := wait.EndTime().Sub(wait.StartTime()); took < long+20*time.Millisecond {
			t.Errorf("the wait took only %v", took)
		}
	}, onTestClock)
}

func TestLinksLeadToTheFirstCause(t *testing.T) {
	for _, sampled := range []bool{true, false} {
		eachKind(t, func(t *testing.T, s *scene) {
			middle := func() { s.withLock(s.write) }
			s.in("backup", func() {
				s.scanEverything(func() {
					if sampled {
						s.request("middle", middle)
					} else {
						s.requests.Go(func() { s.inUnsampled(middle) })
					}
					s.awaitWaiters(1, rwName)
					s.request("victim", s.pass)
					s.awaitWaiters(1, muName)
				})
			})
			wait := s.waitOf("victim", muName)
			enginetest.WantAttrs(t, wait, "lock.holder.blocked_on="+rwName)
			if sampled {
				fixture.Equal(t, "links", s.linksOf(wait), []string{"middle"})
				wait = s.waitOf("middle", rwName)
			}
			fixture.Equal(t, "links", s.linksOf(wait), []string{"backup"})
		}, onTestClock)
	}
}

func TestWaitInABubbleHasNoAge(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.mu.Lock()
		s.requests.Go(func() { synctest.Test(t, func(*testing.T) { s.pass() }) })
		s.awaitWaiters(1, muName)
		oldest := s.Collect().Find("lock.wait.oldest", "lock.name="+muName)
		fixture.Equal(t, "oldest", oldest[0].Value, 0)
		s.mu.Unlock()
		s.requests.Wait()
		points := s.Collect()
		fixture.Equal(t, "waits", points.Count("lock.wait.duration", "lock.name="+muName), 1)
		fixture.Near(t, "seconds", points.Value("lock.wait.duration", "lock.name="+muName), 0, 1e-6)
		fixture.Equal(t, "attributed", points.Value("lock.holder.wait.time", "lock.name="+muName) > 0, false)
		fixture.Equal(t, "stuck spans", len(s.Finish("lock.stuck")), 0)
	})
}

// dawdle lets others run, and now and then for long enough to be named as the holder.
func dawdle(iteration int) {
	if iteration%100 == 0 {
		time.Sleep(100 * time.Microsecond)
	}
	runtime.Gosched()
}

// The pools are there because sync.Pool unlocks a mutex while its goroutine may not yield.
func TestHeavyContentionLeavesNothingBehind(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		var underMu, underRW int
		var iterations, writes atomic.Int64
		for g := range 64 {
			s.request("contender", func() {
				for i := range 500 {
					s.withLock(func() { underMu++; dawdle(i) })
					new(sync.Pool).Put(&i)
					if (g+i)%10 == 0 {
						s.rw.Lock()
						underRW++
						s.rw.Unlock()
						writes.Add(1)
					}
					s.rw.RLock()
					dawdle(i)
					s.rw.RUnlock()
					iterations.Add(1)
				}
			})
		}
		fixture.Eventually(t, "the contention to end", func() bool { s.Collect(); return iterations.Load() == 64*500 })
		s.requests.Wait()
		fixture.Equal(t, "increments", []int{underMu, underRW}, []int{64 * 500, int(writes.Load())})
		points := s.Collect()
		for _, name := range []string{muName, rwName} {
			fixture.Equal(t, "waiters", points.Find("lock.waiter.count", "lock.name="+name)[0].Value, 0)
			attributed := points.Value("lock.holder.wait.time", "lock.name="+name)
			waited := points.Value("lock.wait.duration", "lock.name="+name)
			if !(0 < attributed && attributed <= waited) {
				t.Errorf("holders of %s account for %v s of %v s", name, attributed, waited)
			}
		}
	}, enginetest.WithStuckThreshold(time.Millisecond))
}

func TestTheCauseIsFoundUnderAChildAndAfterAShorterWait(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.other.Lock()
		middle := func() {
			ctx, span := s.tracer.Start(context.Background(), "middle")
			defer span.End()
			s.withLock(func() {
				_, query := s.tracer.Start(ctx, "query")
				s.write()
				query.End()
				s.other.Lock()
				defer s.other.Unlock()
			})
		}
		s.in("backup", func() {
			s.scanEverything(func() {
				s.requests.Go(middle)
				s.awaitWaiters(1, rwName)
				s.request("victim", s.pass)
				s.awaitWaiters(1, muName)
			})
		})
		s.awaitWaiters(1, otherName)
		s.spend(time.Millisecond)
		s.other.Unlock()
		enginetest.WantAttrs(t, s.waitOf("victim", muName), "lock.holder.blocked_on="+rwName)
	}, onTestClock)
}

func TestAHolderIsNotBlockedByItsSiblingsWait(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.in("holder", func() {
			s.withLock(func() {
				s.request("victim", s.pass)
				s.awaitWaiters(1, muName)
				var sibling sync.WaitGroup
				s.scanEverything(func() {
					sibling.Go(s.write)
					s.awaitWaiters(1, rwName)
				})
				sibling.Wait()
			})
		})
		fixture.Equal(t, "blocked on", s.waitOf("victim", muName).Attrs["lock.holder.blocked_on"], "")
	}, onTestClock)
}

func (s *scene) compute(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clock.Add(int64(d)) // A woken waiter does not get to run meanwhile.
}

func TestHoldsThatOvertakeAWokenWaiterAreAttributed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	eachKind(t, func(t *testing.T, s *scene) {
		s.mu.Lock()
		for range 6 {
			s.request("loop", func() {
				for range 20 {
					s.compute(2 * time.Millisecond)
				}
			})
		}
		s.awaitWaiters(6, muName)
		s.awaitParked(6)
		s.mu.Unlock()
		var all, attributed time.Duration
		for _, wait := range s.finish(muName) {
			all += wait.EndTime().Sub(wait.StartTime())
			if wait.Attrs["lock.holder.caller"] == pkg+"(*scene).compute" {
				attributed += wait.EndTime().Sub(wait.StartTime())
			}
		}
		if all == 0 || attributed < all*9/10 {
			t.Errorf("waits of %v name the holder, of %v in all", attributed, all)
		}
	}, onTestClock)
}

func TestUnsampledHolderIsNamed(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.inUnsampled(func() { s.importAll(1) })
		enginetest.WantAttrs(t, s.waitOf("get", muName), "lock.holder.span_name=unsampled", "lock.holder.sampled=false")
	}, onTestClock)
}

// UnlockAccount sounds like a wrapper, but does work of its own.
//
//go:noinline
func (s *scene) UnlockAccount() {
	s.mu.Lock()
	s.request("get", s.pass)
	s.awaitWaiters(1, muName)
	s.spend(long)
	s.mu.Unlock()
}

func TestANameDoesNotMakeAWrapper(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		s.UnlockAccount()
		enginetest.WantAttrs(t, s.waitOf("get", muName), "lock.holder.caller="+pkg+"(*scene).UnlockAccount")
	}, onTestClock)
}

func TestEveryWaitOfManyReadersIsCounted(t *testing.T) {
	const readers = 5000 // The race detector allows few more.
	eachKind(t, func(t *testing.T, s *scene) {
		for range 8 {
			s.rw.Lock()
			for range readers {
				s.requests.Go(s.read)
			}
			s.awaitWaiters(readers, rwName)
			s.rw.Unlock()
			s.requests.Wait()
		}
		fixture.Equal(t, "waits", s.Collect().Count("lock.wait.duration", "lock.name="+rwName), 8*readers)
	})
}

func (s *scene) lookUp(meanwhile func()) {
	s.rw.RLock()
	defer s.rw.RUnlock()
	meanwhile()
	clock.Add(int64(time.Millisecond)) // spend would collect, and so attribute the earlier wait alone
}

// These waits get no span, so the engine attributes them together.
func TestAnEarlierWaitIsNotAttributedToALaterReader(t *testing.T) {
	eachKind(t, func(t *testing.T, s *scene) {
		for _, read := range []func(meanwhile func()){s.scanEverything, s.lookUp} {
			read(func() {
				s.requests.Go(s.write)
				s.awaitParked(1)
			})
			s.requests.Wait()
		}
		points := s.Collect()
		for reader, want := range map[string]time.Duration{"scanEverything": long, "lookUp": time.Millisecond} {
			got := points.Value("lock.holder.wait.time", "code.function.name="+pkg+"(*scene)."+reader)
			fixture.Near(t, reader, got, want.Seconds(), 1e-6)
		}
	}, onTestClock, enginetest.WithRootSpanThreshold(time.Hour))
}

func TestAHoldByTryLockBeginsWhenItIsTaken(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	m := &lockwait.Mutex{Name: muName}
	s := &scene{Engine: enginetest.Start(t, onTestClock, enginetest.WithRootSpanThreshold(0)), t: t, mu: m}
	for isOvertaken := false; !isOvertaken; { // The woken waiter runs first only if this goroutine is preempted.
		m.Lock()
		var isDone atomic.Bool
		s.requests.Go(func() { s.withLock(func() { isDone.Store(true) }) })
		s.awaitParked(1)
		m.Unlock()
		clock.Add(int64(long))
		if m.TryLock() {
			if isOvertaken = !isDone.Load(); isOvertaken {
				s.spend(long / 3)
			}
			m.Unlock()
		}
		s.requests.Wait()
	}
	waits := s.finish(muName)
	fixture.Near(t, "free share", number(t, waits[len(waits)-1], "lock.free.share"), 0.75, 0.002)
}

func TestAReadersWaitIncludesItsYields(t *testing.T) {
	var tick atomic.Int64 // by which each reading advances the clock
	ticking := enginetest.WithClock(func() time.Duration { return time.Hour + time.Duration(clock.Add(tick.Load())) })
	s := &scene{Engine: enginetest.Start(t, ticking), t: t, rw: &lockwait.RWMutex{Name: rwName}}
	s.tracer = export.Wrap(s.Tracers).Tracer("test")
	v := s.begin()
	s.requests.Go(s.write)
	s.awaitParked(1)
	for range 10 {
		s.requests.Go(s.read)
	}
	s.awaitParked(11)
	tick.Store(int64(time.Millisecond))
	s.request("late", s.read)
	s.awaitParked(12)
	tick.Store(0)
	v.finish()
	wait := s.waitOf("late", rwName)
	if took := wait.EndTime().Sub(wait.StartTime()); took < 4*time.Millisecond {
		t.Errorf("a wait with four yields took %v", took)
	}
}
