package locks

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A bench drives one contention by a clock of its own.
type bench struct {
	*contention
	now time.Duration
}

func newBench() *bench {
	return &bench{contention: new(shard).add(1), now: time.Second}
}

func (b *bench) arrive() *waiter {
	w := b.shard.newWaiter(emit.Exclusive, b.now, request{})
	b.join(w)
	return w
}

// hold records a hold that began at start and ends now.
func (b *bench) hold(function string, start time.Duration, span trace.SpanContext) {
	b.recordFor(caller{function: function}, &hold{start: start, end: b.now, count: 1, span: span})
}

func (b *bench) depart(w *waiter) culprit {
	w.end = b.now
	defer b.unlink(w)
	return b.history.blame(w)
}

type fullHold struct {
	function   string
	start, end time.Duration
}

// blameFully is the rule, applied to a record of every hold.
func blameFully(all []fullHold, start, end time.Duration) (function string, share float64, count int, longest time.Duration) {
	sums, counts, longests := map[string]time.Duration{}, map[string]int{}, map[string]time.Duration{}
	for _, h := range all {
		if overlap := h.end - max(h.start, start); overlap > 0 {
			sums[h.function] += overlap
			counts[h.function]++
			longests[h.function] = max(longests[h.function], overlap)
		}
	}
	for function, sum := range sums {
		if alone := longests[function]; 10*alone > 9*(end-start) {
			return function, float64(alone) / float64(end-start), 1, alone
		} else if 2*sum > end-start {
			return function, float64(sum) / float64(end-start), counts[function], alone
		}
	}
	return "", 0, 0, 0
}

// The history forgets nearly every hold. It must still blame as one that kept them all would.
func TestHistoryAgreesWithAFullRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	b := newBench()
	b.arrive() // keeps the lock contended throughout
	var all []fullHold
	var waiters []*waiter
	outcomes := map[string]int{}
	for range 5000 {
		length := time.Duration(10+random.IntN(100)) * time.Microsecond
		if random.IntN(100) == 0 {
			length <<= random.IntN(10)
		}
		start := b.now
		b.now += time.Duration(random.Int64N(int64(length)))
		waiters = append(waiters, b.arrive())
		b.now = start + length
		function := "f" + strconv.Itoa(max(random.IntN(6)-2, 0))
		b.hold(function, start, trace.SpanContext{})
		all = append(all, fullHold{function, start, b.now})

		b.now += time.Duration(random.IntN(2000))
		for len(waiters) > 0 && (len(waiters) > 30 || random.IntN(3) == 0) {
			i := random.IntN(len(waiters))
			w := waiters[i]
			waiters = slices.Delete(waiters, i, i+1)
			function, share, count, longest := blameFully(all, w.start, b.now)
			got := b.depart(w)
			if got.caller.function != function || got.share != share || got.count != count {
				t.Fatalf("got %+v, want %s with %v in %d holds", got, function, share, count)
			}
			// In a long run of ever shorter holds, one may stand in for another that is nearly as long.
			if count > 0 && got.longest.overlap(w.start) < longest*9/10 {
				t.Fatalf("the longest hold took %v, want %v", got.longest.overlap(w.start), longest)
			}
			outcomes[[]string{"nobody", "one hold", "a convoy"}[min(count, 2)]]++
		}
	}
	for _, outcome := range []string{"nobody", "one hold", "a convoy"} {
		if outcomes[outcome] < 100 {
			t.Errorf("only %d waits blamed %s", outcomes[outcome], outcome)
		}
	}
}

func TestHistoryIsBoundedAndKeepsASlowHolder(t *testing.T) {
	b := newBench()
	w := b.arrive()
	b.now += time.Second
	b.hold("slow", w.start, trace.SpanContext{})
	for i := range 10_000 {
		start := b.now
		b.now += 50*time.Microsecond - time.Duration(i) // ever shorter, so that none replaces an earlier one
		b.hold("fast"+strconv.Itoa(i/100), start, trace.SpanContext{})
	}
	for _, a := range b.history.accounts {
		if len(b.history.accounts) > maxAccounts || len(a.longest) > maxLongest {
			t.Fatalf("%d accounts, one with %d holds", len(b.history.accounts), len(a.longest))
		}
	}
	if got := b.depart(w); got.caller.function != "slow" || got.count != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestOneSpanInALoopIsOneHolder(t *testing.T) {
	job := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	for _, c := range []struct {
		span trace.SpanContext
		gap  time.Duration
		want int
	}{{job, time.Microsecond, 99}, {job, 200 * time.Microsecond, 0}, {trace.SpanContext{}, time.Microsecond, 0}} {
		b := newBench()
		w := b.arrive()
		for i := range 99 {
			b.now += c.gap + time.Millisecond
			b.hold("step"+strconv.Itoa(i%3), b.now-time.Millisecond, c.span)
		}
		if got := b.depart(w); got.count != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestAtOnce(t *testing.T) {
	var m sync.Mutex
	if !LockAtOnce(&m) {
		t.Skip("this build uses only sync's own methods")
	}
	if m.TryLock() || LockAtOnce(&m) {
		t.Fatal("a held mutex was locked again")
	}
	m.Unlock()
	if UnlockAtOnce(&m) {
		t.Fatal("a free mutex was unlocked")
	}
	m.Lock()
	if !UnlockAtOnce(&m) || m != (sync.Mutex{}) {
		t.Fatal("a held mutex was not freed")
	}
}

func TestWrapperNames(t *testing.T) {
	for name, want := range map[string]bool{
		"withLock": true, "WithRLock": true, "unlockAll": true, "RUnlock": true, "release": true, "End": true,
		"appendLocked": false, "block": false, "Clock": false, "endOfDay": false, "send": false, "commit": false,
	} {
		if isWrapperName(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
