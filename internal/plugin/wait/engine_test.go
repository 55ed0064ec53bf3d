package wait

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

const µs, ms = time.Microsecond, time.Millisecond

// A stage is an engine with a clock of the test's own, and a sink that keeps everything.
type stage struct {
	*Engine
	now atomic.Int64

	// The lock engineMu guards these.
	waits      []Wait
	total      Sum
	buckets    int
	attributed map[string]time.Duration // by the holder's function
	stuck      [][]StuckLock
}

func newStage(t *testing.T, policy Policy) *stage {
	s := &stage{attributed: make(map[string]time.Duration)}
	s.now.Store(int64(Now() + time.Hour))
	s.Engine = Start(Config{Gate: NewGate(policy), Clock: func() time.Duration { return time.Duration(s.now.Load()) }})
	s.AddSink(s)
	s.AdmitSpans()
	t.Cleanup(func() { fixture.Check(t, s.Stop(context.Background())) })
	return s
}

// everySpan gives each wait of 500 µs a span.
var everySpan = Policy{Threshold: 500 * µs, RootThreshold: 500 * µs, StuckThreshold: time.Minute, Rate: 1e6, Burst: 1e6}

func (s *stage) Take(b *Batch) {
	s.waits = append(s.waits, b.Waits...)
	add := func(sum Sum) { s.total = Sum{s.total.Count + sum.Count, s.total.Time + sum.Time} }
	for _, w := range b.Waits {
		add(Sum{1, w.Duration})
	}
	for _, g := range b.Groups {
		for _, d := range g.Durations {
			add(Sum{1, d})
		}
		for _, bucket := range g.Buckets {
			add(bucket)
			s.buckets++
		}
	}
	for _, c := range b.HolderTimes {
		s.attributed[c.Holder.Stack.Caller().Name()] += c.Waited
	}
}

func (s *stage) Stuck(locks []StuckLock, _ int) { s.stuck = append(s.stuck, locks) }

func (s *stage) pass(d time.Duration) time.Duration { return time.Duration(s.now.Add(int64(d))) }

// settled hands over what is queued, and calls read under the lock that guards the results.
func (s *stage) settled(read func()) {
	s.Scan()
	engineMu.Lock()
	defer engineMu.Unlock()
	read()
}

const mutexKey = 0x1000

var aMutex = &Subject{Lock: Lock{Name: "m"}}

// begin starts a wait, and returns the function that ends it.
func (s *stage) begin(key uintptr, subject *Subject, o Outcome) (end func()) {
	r := TakeRecord(key)
	r.Begin(s.Engine, &Arrival{Key: key, Subject: subject, Start: s.Now(), Stack: waiting()})
	return func() {
		o.End = s.Now()
		r.End(&o)
		r.Free()
	}
}

// Each of the next functions returns the stack of one caller.

//go:noinline
func waiting() *callsite.Stack { return callsite.Capture() }

//go:noinline
func slow() *callsite.Stack { return callsite.Capture() }

//go:noinline
func medium() *callsite.Stack { return callsite.Capture() }

//go:noinline
func quick() *callsite.Stack { return callsite.Capture() }

func TestCountsStayExactWhenTheEngineFallsBehind(t *testing.T) {
	s := newStage(t, DefaultPolicy)
	const waits = 100_000
	engineMu.Lock()
	for i := range time.Duration(waits) {
		s.Count(mutexKey, aMutex, Exclusive, i+1)
	}
	engineMu.Unlock()
	s.settled(func() {
		fixture.Equal(t, "total", s.total, Sum{waits, waits * (waits + 1) / 2})
		fixture.Equal(t, "the row has overflowed", s.buckets > 0, true)
	})
}

func TestALockIsReportedOnceForEachTimeThatItGetsStuck(t *testing.T) {
	s := newStage(t, everySpan)
	expect := func(when string, waiters ...int) {
		t.Helper()
		s.settled(func() {
			var got []int
			for _, trace := range s.stuck {
				got = append(got, trace[0].Groups[0].Count)
			}
			fixture.Equal(t, when, got, waiters)
		})
	}
	first := s.begin(mutexKey, aMutex, Outcome{})
	s.pass(59 * time.Second)
	expect("before the threshold")
	s.pass(time.Second)
	expect("at the threshold", 1)
	second := s.begin(mutexKey, aMutex, Outcome{})
	s.pass(time.Hour)
	expect("with a later victim", 1)
	_, isNeeded := s.Scan()
	fixture.Equal(t, "a timer is needed", isNeeded, false)
	first()
	second()
	defer s.begin(mutexKey, aMutex, Outcome{})()
	s.pass(time.Minute)
	expect("the next time", 1, 1)
}

// A fakePool has the open holds that the test gives it.
type fakePool struct {
	stage       *stage
	open        []Hold
	lastRelease atomic.Int64
}

func (p *fakePool) Snapshot(uintptr, Requests) Snapshot {
	holds := slices.Clone(p.open)
	for i := range holds {
		holds[i].End = p.stage.Now()
	}
	return Snapshot{Holds: holds, At: p.stage.Now(), LastRelease: time.Duration(p.lastRelease.Load())}
}

func (p *fakePool) subject() *Subject { return &Subject{Lock: Lock{Name: "p", Kind: Pool}, Holders: p} }

func TestAPoolIsStuckOnlyIfNothingIsReleased(t *testing.T) {
	s := newStage(t, everySpan)
	p := &fakePool{stage: s}
	defer s.begin(mutexKey, p.subject(), Outcome{})()
	for range 5 {
		p.lastRelease.Store(int64(s.Now()))
		s.pass(50 * time.Second)
		s.settled(func() { fixture.Equal(t, "traces while slots change hands", len(s.stuck), 0) })
	}
	s.pass(10 * time.Second)
	s.settled(func() { fixture.Equal(t, "traces", len(s.stuck), 1) })
}

func TestAnIdleEngineHasNoTimer(t *testing.T) {
	s := newStage(t, everySpan)
	fixture.Equal(t, "idle at first", s.isIdle.Load(), true)
	end := s.begin(mutexKey, aMutex, Outcome{})
	_, isNeeded := s.Scan()
	fixture.Equal(t, "a timer is needed during a wait", isNeeded, true)
	end()
	fixture.Eventually(t, "the engine to count the wait by itself, and be idle", func() bool {
		engineMu.Lock()
		defer engineMu.Unlock()
		return s.total.Count == 1 && s.isIdle.Load()
	})
}

func TestARowIsBoundedWhateverItIsGiven(t *testing.T) {
	subjects := make([]Subject, 5000)
	for i := range subjects {
		subjects[i].Lock.Name = strconv.Itoa(i)
	}
	var waits rowWaits
	var want, got Sum
	for i := range 500_000 {
		w := &finished{Arrival: Arrival{Subject: &subjects[i%len(subjects)]}, end: time.Duration(i+1) * µs}
		waits.count(w)
		want = Sum{want.Count + 1, want.Time + w.end}
	}
	kept := len(waits.groups)
	for _, g := range waits.groups {
		kept += len(g.durations) + len(g.buckets) + len(g.samples)
		got = Sum{got.Count + int64(len(g.durations)), got.Time + g.total}
		for _, bucket := range g.buckets {
			got.Count += bucket.Count
		}
	}
	fixture.Equal(t, "total", got, want)
	if kept > 100_000 {
		t.Errorf("the row keeps %d values", kept)
	}
}

func TestRecordsAreReusedAcrossLocks(t *testing.T) {
	const waiters = 50
	used := make(map[*Record]bool)
	s, spare := newStage(t, DefaultPolicy), 0
	for r := records.Load(); r != nil; r = r.next {
		spare++
	}
	for lock := range uintptr(1000) {
		var queue [waiters]*Record
		for i := range queue {
			queue[i] = TakeRecord(mutexKey + lock)
			queue[i].Begin(s.Engine, &Arrival{Key: mutexKey + lock, Subject: aMutex, Start: s.Now()})
		}
		for _, r := range queue {
			used[r] = true
			r.End(&Outcome{End: s.Now()})
			r.Free()
		}
	}
	if len(used) > max(spare, waiters) {
		t.Errorf("%d waiters at a time have used %d records", waiters, len(used))
	}
}

func TestAFullStuckTraceHidesNoLaterLock(t *testing.T) {
	s := newStage(t, everySpan)
	var ends []func()
	begin := func(name string) {
		ends = append(ends, s.begin(mutexKey+uintptr(len(ends)), &Subject{Lock: Lock{Name: name}}, Outcome{}))
	}
	expect := func(traces int, first ...string) {
		t.Helper()
		s.settled(func() {
			var got []string
			for _, l := range s.stuck[len(s.stuck)-1][:len(first)] {
				got = append(got, l.Lock.Name)
			}
			fixture.Equal(t, "traces", len(s.stuck), traces)
			fixture.Equal(t, "first locks", got, first)
		})
	}
	for range maxStuckLocks {
		begin("old")
	}
	s.pass(20 * time.Second)
	begin("did not fit")
	s.pass(40 * time.Second)
	expect(1, "old")
	s.pass(20 * time.Second)
	expect(2, "did not fit")

	begin("one side")
	s.pass(time.Second)
	begin("other side")
	s.pass(59 * time.Second)
	expect(3, "one side", "other side")
	for _, end := range ends {
		end()
	}
}

func TestWaitTimeOfOpenWaitsAfterALongUptime(t *testing.T) {
	s, span := newStage(t, DefaultPolicy), new(goroutine.Span)
	if !goroutine.Supported() {
		fixture.Missing(t, "goroutines cannot have spans")
	}
	span.Enter("request", nil, nil)
	defer span.Exit(nil)
	s.pass(365 * 24 * time.Hour) // The sum of the starts overflows.
	for range 1000 {
		r := TakeRecord(mutexKey)
		r.Begin(s.Engine, &Arrival{Key: mutexKey, Subject: aMutex, Start: s.Now(), Span: span})
		defer r.Free()
		defer r.End(&Outcome{End: s.Now() + ms})
	}
	s.pass(ms)
	fixture.Equal(t, "wait time", span.WaitTime(s.Now), 1000*ms)
}
