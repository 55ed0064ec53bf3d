package wait

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// hold lets time pass while a caller holds the mutex. For a nil stack, nobody does.
func (s *stage) hold(stack *callsite.Stack, span *goroutine.Span, d time.Duration) {
	start := s.Now()
	if stack == nil {
		s.AddFreeTime(mutexKey, start, s.pass(d))
		return
	}
	s.AddHold(mutexKey, 0, &Hold{Start: start, End: s.pass(d), Weight: 1, Stack: stack, Span: span})
}

func nameOf(h *Holder) string {
	if h == nil {
		return ""
	}
	return h.Stack.Caller().Name()
}

// A step is one hold of a repeating pattern.
type step struct {
	stack  func() *callsite.Stack
	length time.Duration
}

func TestConvoys(t *testing.T) {
	nobody := func() *callsite.Stack { return nil }
	for name, c := range map[string]struct {
		pattern []step
		holder  string
		share   float64 // of slow in lock.holder.wait.time
		free    float64
	}{
		"one long holder":    {[]step{{slow, 10 * ms}, {quick, 2 * µs}, {quick, 2 * µs}}, "slow", 1, 0},
		"holds of 20 µs":     {[]step{{slow, 20 * µs}, {quick, µs}}, "slow", 0.95, 0},
		"holds of 3 µs":      {[]step{{slow, 3 * µs}, {quick, 100}}, "slow", 0.97, 0},
		"three, 7:2:1":       {[]step{{slow, 70 * µs}, {medium, 20 * µs}, {quick, 10 * µs}}, "slow", 0.7, 0},
		"three equal":        {[]step{{slow, 10 * µs}, {medium, 10 * µs}, {quick, 10 * µs}}, "", 0.33, 0},
		"waiters get no CPU": {[]step{{slow, 10 * µs}, {nobody, 90 * µs}}, "", 0.1, 0.9},
	} {
		t.Run(name, func(t *testing.T) {
			s, random := newStage(t, everySpan), rand.New(rand.NewPCG(1, 2))
			const waits = 200
			for range waits {
				end, until := s.begin(mutexKey, aMutex, Outcome{}), s.Now()+4*ms
				for s.Now() < until {
					for _, step := range c.pattern {
						s.hold(step.stack(), nil, step.length/2+time.Duration(random.Int64N(int64(step.length))))
					}
				}
				end()
				s.HandOver()
			}
			s.settled(func() {
				var free float64
				for _, w := range s.waits {
					fixture.Equal(t, "holder", nameOf(w.Holder), c.holder)
					free += w.Free / waits
				}
				fixture.Equal(t, "spans", len(s.waits), waits)
				fixture.Near(t, "1 + share", 1+float64(s.attributed["slow"])/float64(s.total.Time), 1+c.share, 0.02)
				fixture.Near(t, "1 + free share", 1+free, 1+c.free, 0.02)
			})
		})
	}
}

func TestALongWaitIsAttributedFromABoundedHistory(t *testing.T) {
	s := newStage(t, everySpan)
	end := s.begin(mutexKey, aMutex, Outcome{})
	for i := range 100_000 {
		s.hold(slow(), nil, 40*µs)
		s.hold(quick(), nil, 10*µs)
		if i%200 == 0 {
			s.HandOver()
		}
	}
	s.settled(func() {
		if kept := len(s.batcher.histories[mutexKey].holds); kept > 2000 {
			t.Errorf("%d holds are kept", kept)
		}
	})
	end()
	s.settled(func() {
		fixture.Equal(t, "holder", nameOf(s.waits[0].Holder), "slow")
		fixture.Near(t, "share", s.waits[0].Holder.Share, 0.8, 0.1)
		fixture.Near(t, "count", float64(s.waits[0].Holder.Count), 100_000, 10_000)
		fixture.Equal(t, "histories left", len(s.batcher.histories), 0)
	})
}

func TestWaitsWithoutSpansAreAttributedFromASample(t *testing.T) {
	s := newStage(t, Policy{Threshold: time.Hour, RootThreshold: time.Hour})
	for i := range 10_000 {
		end := s.begin(mutexKey, aMutex, Outcome{})
		if i%10 == 0 {
			s.hold(slow(), nil, 27*ms)
		} else {
			s.hold(quick(), nil, ms)
		}
		end()
		if i%300 == 0 {
			s.HandOver()
		}
	}
	s.settled(func() {
		fixture.Near(t, "attributed time", float64(s.attributed["slow"]+s.attributed["quick"]), float64(s.total.Time), 1e3)
		fixture.Near(t, "share", float64(s.attributed["slow"])/float64(s.total.Time), 0.75, 0.1)
	})
}

func TestOneRequestsHoldsAreJoined(t *testing.T) {
	s, request := newStage(t, everySpan), &goroutine.Span{ID: goroutine.ID{Span: [8]byte{1}}}
	end := s.begin(mutexKey, aMutex, Outcome{})
	s.hold(quick(), request, 3*ms)
	s.hold(slow(), request, 4*ms)
	s.hold(medium(), request, 3*ms)
	end()
	s.settled(func() {
		h := s.waits[0].Holder
		fixture.Equal(t, "holder", []any{nameOf(h), h.Span == request, h.Count, h.Share}, []any{"", true, 3, 1.0})
	})
}

func TestAPoolsHolderNeedsHalfOfTheSlotsTime(t *testing.T) {
	for name, c := range map[string]struct {
		leaked, working int64 // of four slots
		want            string
	}{
		"a leak with a majority": {3, 1, "slow"},
		"a leak without one":     {1, 3, "quick"},
		"nobody has one":         {2, 2, ""},
		"the rest is unknown":    {1, 1, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, everySpan)
			start := s.Now()
			p := &fakePool{stage: s, open: []Hold{{Start: start, Weight: c.leaked, Stack: slow(), IsLeaked: true}}}
			end := s.begin(mutexKey, p.subject(), Outcome{Capacity: 4, Blocking: 4})
			s.AddHold(mutexKey, 4, &Hold{Start: start, End: s.pass(10 * ms), Weight: c.working, Stack: quick()})
			end()
			s.settled(func() {
				h := s.waits[0].Holder
				fixture.Equal(t, "holder", nameOf(h), c.want)
				fixture.Equal(t, "leak", h != nil && h.IsLeaked, c.want == "slow")
			})
		})
	}
}

func TestALeakIsJudgedAsOfTheEndOfTheWait(t *testing.T) {
	for leakedAt, want := range map[time.Duration]bool{9 * ms: true, 11 * ms: false} {
		var a attribution
		a.reset(&finished{Arrival: Arrival{Subject: &Subject{Lock: Lock{Kind: Pool}}, Start: ms}, end: 10 * ms})
		a.add(&Hold{End: 50 * ms, Weight: 1, Stack: slow(), IsLeaked: true, LeakedAt: leakedAt})
		holder, _ := a.majority()
		fixture.Equal(t, "is a leak at "+leakedAt.String(), holder.IsLeaked, want)
	}
}
