package pool

import (
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

var stacks = map[string]*callsite.Stack{"mine": mine(), "other": other(), "third": third()}

//go:noinline
func mine() *callsite.Stack { return callsite.Capture() }

//go:noinline
func other() *callsite.Stack { return callsite.Capture() }

//go:noinline
func third() *callsite.Stack { return callsite.Capture() }

// held returns the weight that each caller is known to hold.
func held(p *Pool) map[string]int64 {
	weights := make(map[string]int64)
	for h := range p.holds.all {
		weights[h.stack.Caller().Name()] += h.weight
	}
	return weights
}

func TestMatchingReleases(t *testing.T) {
	self := goroutine.Number()
	mine, other := Holder{stack: stacks["mine"], goroutine: self}, Holder{stack: stacks["other"], goroutine: self + 1}
	third := Holder{stack: stacks["third"], goroutine: self + 2}
	for name, c := range map[string]struct {
		holders  []Holder // of a weight of 4 each
		released int64
		want     map[string]int64
	}{
		"by its goroutine":        {[]Holder{other, mine}, 4, map[string]int64{"other": 4}},
		"in part":                 {[]Holder{other, mine}, 1, map[string]int64{"other": 4, "mine": 3}},
		"several at once":         {[]Holder{mine, other, mine}, 8, map[string]int64{"other": 4}},
		"of the only caller":      {[]Holder{other, other}, 4, map[string]int64{"other": 4}},
		"of one of two strangers": {[]Holder{other, third}, 4, map[string]int64{}},
	} {
		var p Pool
		for _, h := range c.holders {
			p.Acquire(&h, 4)
		}
		p.Release(c.released)
		fixture.Equal(t, name, held(&p), c.want)
	}
}

func TestOneDoubtDoesNotSpread(t *testing.T) {
	self := goroutine.Number()
	var p Pool
	p.Acquire(&Holder{stack: stacks["mine"], goroutine: self}, 1)
	p.Acquire(&Holder{stack: stacks["other"], goroutine: self}, 1)
	p.Release(1)
	p.Acquire(&Holder{stack: stacks["third"], goroutine: self + 1}, 1)
	p.Release(1)
	fixture.Equal(t, "held", held(&p), map[string]int64{"third": 1})
	fixture.Equal(t, "unmatched", p.unmatched, 0)
}

func TestManyHoldsAreBoundedAndKeepTheirCallers(t *testing.T) {
	const each = 10 * maxListed
	var p Pool
	var holds []*Hold
	for _, caller := range []string{"mine", "other"} {
		for i := range uint64(each) {
			holds = append(holds, p.Acquire(&Holder{stack: stacks[caller], goroutine: i}, 1))
		}
	}
	fixture.Equal(t, "listed", p.holds.length, maxListed+2)
	fixture.Equal(t, "held", held(&p), map[string]int64{"mine": each, "other": each})
	for _, h := range holds {
		h.Release()
	}
	fixture.Equal(t, "left", p.holds.length+len(p.merged), 0)
}

func TestAMergedHoldIsReleasedByItsFunction(t *testing.T) {
	var p Pool
	stranger := goroutine.Number() + 1
	for range maxListed + 1 {
		p.Acquire(&Holder{stack: stacks["other"], goroutine: stranger}, 1)
	}
	here := callsite.Capture()
	p.Acquire(&Holder{stack: here, goroutine: stranger}, 2)
	held(&p) // which resolves the callers
	p.Release(1)
	fixture.Equal(t, "held", held(&p), map[string]int64{"other": maxListed + 1, t.Name(): 1})
}

func TestALeakOutlastsItsGoroutinesNextRequest(t *testing.T) {
	fixture.Equal(t, "a goroutine can have a span", goroutine.Supported(), true)
	var p Pool
	serve := func(trace byte, caller string, work func()) {
		span := &goroutine.Span{ID: goroutine.ID{Trace: [16]byte{trace}}}
		span.Enter(caller, nil, nil)
		defer span.Exit(nil)
		p.Acquire(&Holder{span: span, stack: stacks[caller], goroutine: goroutine.Number()}, 1)
		work()
	}
	serve(1, "mine", func() {})
	serve(2, "other", func() { p.Release(1) })
	fixture.Equal(t, "held", held(&p), map[string]int64{"mine": 1})
}
