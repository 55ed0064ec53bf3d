package requesttime_test

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func currentSpan() string {
	span, _ := goroutine.Current()
	return span.Name()
}

// workers has ways to start a worker. Each returns a function that has it do a job, and waits for that.
var workers = map[string]func(t *testing.T) (do func(job func())){
	"a channel": func(t *testing.T) func(func()) {
		jobs := make(chan func(), 4)
		t.Cleanup(func() { close(jobs) })
		go func() {
			for job := range jobs {
				job()
			}
		}()
		return func(job func()) {
			done := make(chan struct{})
			jobs <- func() { defer close(done); job() }
			<-done
		}
	},
	"a Cond": func(t *testing.T) func(func()) {
		cond, jobs := sync.NewCond(new(sync.Mutex)), make(chan func(), 1)
		submit := func(job func()) {
			cond.L.Lock()
			defer cond.L.Unlock()
			jobs <- job
			cond.Signal()
		}
		t.Cleanup(func() { submit(runtime.Goexit) })
		go func() {
			for {
				cond.L.Lock()
				for len(jobs) == 0 {
					cond.Wait()
				}
				cond.L.Unlock()
				(<-jobs)()
			}
		}()
		return func(job func()) {
			done := make(chan struct{})
			submit(func() { defer close(done); job() })
			<-done
		}
	},
}

// awaitParked waits until a goroutine that is not the caller is parked in a function.
func awaitParked(t *testing.T, function string) {
	fixture.Eventually(t, function, func() bool {
		stacks := make([]byte, 1<<20)
		for _, stack := range strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n")[1:] {
			state, frames, _ := strings.Cut(stack, "\n")
			if strings.Contains(frames, function) && !strings.Contains(state, "[runn") {
				return true
			}
		}
		return false
	})
}

func TestAWorkerLeavesTheRequestThatStartedIt(t *testing.T) {
	for name, start := range workers {
		t.Run(name, func(t *testing.T) {
			s := newService(t, true)
			s.in(t.Context(), "stream", func(context.Context) {
				do := start(t)
				workersSpan := func() (name string) {
					awaitParked(t, "requesttime_test.init.")
					do(func() { name = currentSpan() })
					return name
				}
				fixture.Equal(t, "at first", workersSpan(), "stream")
				s.request(func(context.Context) { fixture.Equal(t, "for another", workersSpan(), "") })
				fixture.Equal(t, "afterwards", workersSpan(), "stream")
			})
		})
	}
}

func takeToken(tokens chan struct{}) { <-tokens }

func TestATokenIsNotAJob(t *testing.T) {
	s := newService(t, true)
	s.in(t.Context(), "waiter", func(context.Context) {
		tokens, name := make(chan struct{}, 2), make(chan string)
		go func() { takeToken(tokens); name <- currentSpan() }()
		awaitParked(t, "takeToken")
		s.request(func(context.Context) { tokens <- struct{}{} })
		fixture.Equal(t, "the child's span", <-name, "waiter")
	})
}

// A busy worker never parks, so the sender of its next job does not wake it.
func TestABusyWorkerLeavesTheRequestThatStartedIt(t *testing.T) {
	for name, receive := range map[string]func(chan func()) func(){
		"a receive": func(jobs chan func()) func() { return <-jobs },
		"a select": func(jobs chan func()) func() {
			select {
			case job := <-jobs:
				return job
			case <-t.Context().Done():
				return func() {}
			}
		},
	} {
		s := newService(t, true)
		s.in(t.Context(), "stream", func(context.Context) {
			jobs, isQueued, spans := make(chan func(), 1), make(chan struct{}), make(chan string)
			go func() { <-isQueued; receive(jobs)() }()
			s.request(func(context.Context) { jobs <- func() { spans <- currentSpan() } })
			close(isQueued)
			fixture.Equal(t, "the worker's span after "+name, <-spans, "")
		})
	}
}

func TestAWorkerLeavesItsRequestForAnothersChild(t *testing.T) {
	s := newService(t, true)
	s.in(t.Context(), "stream", func(context.Context) {
		do := workers["a channel"](t)
		do(func() {})
		awaitParked(t, "requesttime_test.init.")
		s.request(func(context.Context) {
			fanOut(func() { do(func() { fixture.Equal(t, "the worker's span", currentSpan(), "") }) })
		})
	})
}

func TestChildrenKeepTheirRequestAroundSharedChannels(t *testing.T) {
	s := newService(t, true)
	tokens, buffers := make(chan int, 1), make(chan []byte, 1)
	buffers <- nil
	for range 3 { // A free list is recognized when the second request returns a value.
		s.request(func(context.Context) { buffers <- <-buffers })
	}
	for name, use := range map[string]func(){
		"a semaphore": func() { tokens <- 1; <-tokens },
		"a free list": func() { buffers <- <-buffers },
	} {
		for range 3 {
			s.request(func(context.Context) {
				fanOut(func() { use(); fixture.Equal(t, "the span after "+name, currentSpan(), "request") })
			})
		}
	}
}

func TestPollingAnEmptyChannelTakesNoJob(t *testing.T) {
	s := newService(t, true)
	events := make(chan *int, 1)
	s.request(func(context.Context) { events <- nil })
	<-events
	s.request(func(context.Context) {
		fanOut(func() {
			select {
			case <-events:
			default:
			}
			fixture.Equal(t, "the child's span", currentSpan(), "request")
		})
	})
}

// handoffsToLearn is how many spans of one name must end elsewhere before the next is expected to.
const handoffsToLearn = 8

func TestAGoroutineLeavesTheSpanThatItHandsOff(t *testing.T) {
	for name, handOff := range map[string]func(job func()){
		"a go statement": func(job func()) { go job() },
		"a channel": func() func(func()) {
			jobs := make(chan func(), 1)
			t.Cleanup(func() { close(jobs) })
			go func() {
				for job := range jobs {
					job()
				}
			}()
			return func(job func()) { jobs <- job }
		}(),
	} {
		s := newService(t, true)
		s.in(t.Context(), "dispatcher", func(ctx context.Context) {
			dispatch := func() (before, after string) {
				_, span := s.Start(ctx, name)
				mayEnd, hasEnded := make(chan struct{}), make(chan struct{})
				before = currentSpan()
				handOff(func() { <-mayEnd; span.End(); close(hasEnded) })
				after = currentSpan()
				close(mayEnd)
				<-hasEnded
				return before, after
			}
			dispatch()
			s.in(ctx, name, func(context.Context) {
				fanOut(func() {})
				fixture.Equal(t, "the span of a fan-out after one handoff", currentSpan(), name)
			})
			for range handoffsToLearn {
				dispatch()
			}
			before, after := dispatch()
			fixture.Equal(t, "the span before "+name, before, name)
			fixture.Equal(t, "the span after "+name, after, "dispatcher")

			s.in(ctx, name, func(context.Context) {}) // This one is ended by its owner.
			s.in(ctx, name, func(context.Context) {
				fanOut(func() {})
				fixture.Equal(t, "the span after a fan-out", currentSpan(), name)
			})
		})
	}
}

func TestAHandedOffSpanIsStillInherited(t *testing.T) {
	s := newService(t, true)
	for range handoffsToLearn + 1 {
		ctx, span := s.Start(t.Context(), "job", trace.WithNewRoot())
		for range 2 {
			s.in(ctx, "decode", func(context.Context) { fanOut(func() {}) })
		}
		fanOut(func() {
			defer span.End()
			fixture.Equal(t, "the worker's span", currentSpan(), "job")
		})
	}
}
