//go:build bench

package instrumented

import (
	"cmp"
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

// These scenes time their own holds, and compare the holders that the spans name with the true ones.

const µs, ms = time.Microsecond, time.Millisecond

var epoch = time.Now()

type hold struct {
	start, end time.Duration
	caller     string
}

type locks struct {
	mu, inner sync.Mutex
	rw        sync.RWMutex
}

type actor struct {
	*locks
	id    int
	holds []hold
}

// work computes for a positive time, and sleeps for a negative one.
func (a *actor) work(caller string, d time.Duration) {
	h := hold{start: time.Since(epoch), caller: caller}
	time.Sleep(-d)
	for h.end = time.Since(epoch); h.end < h.start+d; {
		h.end = time.Since(epoch)
	}
	a.holds = append(a.holds, h)
}

func (a *actor) slow(d time.Duration)      { a.mu.Lock(); a.work("slow", d); a.mu.Unlock() }
func (a *actor) medium(d time.Duration)    { a.mu.Lock(); a.work("medium", d); a.mu.Unlock() }
func (a *actor) quick(d time.Duration)     { a.mu.Lock(); a.work("quick", d); a.mu.Unlock() }
func (a *actor) write(d time.Duration)     { a.rw.Lock(); a.work("write", d); a.rw.Unlock() }
func (a *actor) slowRead(d time.Duration)  { a.rw.RLock(); a.work("slowRead", d); a.rw.RUnlock() }
func (a *actor) quickRead(d time.Duration) { a.rw.RLock(); a.work("quickRead", d); a.rw.RUnlock() }

func (a *actor) nested(d time.Duration) {
	a.mu.Lock()
	start := time.Since(epoch)
	a.inner.Lock()
	a.work("nested", d)
	a.holds[len(a.holds)-1].start = start
	a.inner.Unlock()
	a.mu.Unlock()
}

func (a *actor) trying(d time.Duration) {
	if !a.mu.TryLock() {
		a.mu.Lock()
	}
	a.work("trying", d)
	a.mu.Unlock()
}

// amongShortHolds has the first actor hold for 10 ms at a time, and the others briefly.
func amongShortHolds(long, short func(*actor, time.Duration)) func(*actor) {
	return func(a *actor) {
		if a.id == 0 {
			long(a, -10*ms)
			time.Sleep(5 * ms)
		} else {
			short(a, 2*µs)
			time.Sleep(200 * µs)
		}
	}
}

var scenes = []struct {
	name   string
	actors int
	step   func(*actor)
}{
	{"long-holder", 17, amongShortHolds((*actor).slow, (*actor).quick)},
	{"trylock", 17, amongShortHolds((*actor).slow, (*actor).trying)},
	{"slow-writer", 17, amongShortHolds((*actor).write, (*actor).quickRead)},
	{"slow-reader", 19, func(a *actor) {
		if a.id > 16 {
			a.write(5 * µs)
			time.Sleep(2 * ms)
		} else {
			amongShortHolds((*actor).slowRead, (*actor).quickRead)(a)
		}
	}},
	{"nested", 24, func(a *actor) {
		if a.id > 16 {
			a.inner.Lock()
			runtime.Gosched()
			a.inner.Unlock()
			time.Sleep(20 * µs)
		} else {
			amongShortHolds((*actor).slow, (*actor).nested)(a)
		}
	}},
	{"convoy-20us", 64, func(a *actor) { a.slow(20 * µs); a.quick(µs) }},
	{"convoy-3us", 64, func(a *actor) { a.slow(3 * µs); a.quick(0) }},
	{"convoy-6:3:1", 64, func(a *actor) { a.slow(60 * µs); a.medium(30 * µs); a.quick(10 * µs) }},
	{"convoy-even", 64, func(a *actor) { []func(time.Duration){a.slow, a.medium, a.quick}[rand.N(3)](10 * µs) }},
	{"rare-long-hold", 8, func(a *actor) {
		if rand.N(4000) == 0 {
			a.slow(3 * ms)
		} else {
			a.quick(0)
		}
	}},
}

// BenchmarkAttribution reports how many of the waits with a true culprit, who held the lock for 65% of the wait, name
// that culprit. It also reports how many of all the waits name an innocent caller, who held it for under 35%.
func BenchmarkAttribution(b *testing.B) {
	if !otelstats.Hooked() {
		b.Skip("it needs an instrumented build")
	}
	for _, scene := range scenes {
		b.Run("case="+scene.name+"/impl=instrumented", func(b *testing.B) {
			var s score
			for b.Loop() {
				s.add(play(b, scene.actors, scene.step))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(s.waits), "waits")
			b.ReportMetric(100*float64(s.found)/float64(max(s.withCulprit, 1)), "found-%")
			b.ReportMetric(100*float64(s.innocent)/float64(max(s.waits, 1)), "innocent-%")
		})
	}
}

// play runs a scene for half a second, and returns its wait spans and its true holds.
func play(b *testing.B, count int, step func(*actor)) (waits []sdktrace.ReadOnlySpan, holds []hold) {
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	plugin, err := otelstats.Register(otelstats.WithTracerProvider(tracers), otelstats.WithSpanLimit(2000, 512))
	fixture.Check(b, err)
	actors, shared, end := make([]actor, count), new(locks), time.Now().Add(500*ms)
	var all sync.WaitGroup
	for i := range actors {
		a := &actors[i]
		*a = actor{shared, i, make([]hold, 0, 3e6/count)}
		all.Go(func() {
			_, request := tracers.Tracer("scene").Start(context.Background(), "request")
			defer request.End()
			for time.Now().Before(end) && len(a.holds)+3 < cap(a.holds) {
				step(a)
			}
		})
	}
	all.Wait()
	fixture.Check(b, plugin.Shutdown(context.Background()))
	for _, a := range actors {
		holds = append(holds, a.holds...)
	}
	slices.SortFunc(holds, func(x, y hold) int { return cmp.Compare(x.end, y.end) })
	return spans.Ended(), holds
}

type score struct{ waits, withCulprit, found, innocent int }

func (s *score) add(spans []sdktrace.ReadOnlySpan, holds []hold) {
	for _, span := range spans {
		if !strings.HasSuffix(span.Name(), ".mu") && !strings.HasSuffix(span.Name(), ".rw") {
			continue
		}
		var named string
		for _, attr := range span.Attributes() {
			if function := attr.Value.AsString(); attr.Key == "lock.holder.caller" {
				named = function[strings.LastIndex(function, ".")+1:]
			}
		}
		shares := trueShares(holds, span.StartTime().Sub(epoch), span.EndTime().Sub(epoch))
		s.waits++
		if named != "" && shares[named] < 0.35 {
			s.innocent++
		}
		for caller, share := range shares {
			if share >= 0.65 {
				s.withCulprit++
				if caller == named {
					s.found++
				}
			}
		}
	}
}

func trueShares(holds []hold, start, end time.Duration) map[string]float64 {
	shares := make(map[string]float64)
	for _, h := range holds[sort.Search(len(holds), func(i int) bool { return holds[i].end > start }):] {
		if h.end > end+20*ms { // No hold is that long.
			break
		}
		shares[h.caller] += float64(max(min(h.end, end)-max(h.start, start), 0)) / float64(end-start)
	}
	return shares
}
