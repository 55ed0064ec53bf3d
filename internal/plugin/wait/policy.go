package wait

import (
	"math"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// A Policy determines which waits become spans.
type Policy struct {
	Threshold      time.Duration // for a wait in a sampled trace
	RootThreshold  time.Duration // for any other
	StuckThreshold time.Duration // for a wait in progress; zero for none
	Rate           float64       // spans per second
	Burst          int
}

// DefaultPolicy keeps a burst whole, yet well under the 2,048 spans that the SDK's batcher holds.
var DefaultPolicy = Policy{
	Threshold:      500 * time.Microsecond,
	RootThreshold:  100 * time.Millisecond,
	StuckThreshold: 10 * time.Second,
	Rate:           100,
	Burst:          512,
}

// A Verdict is the decision on whether a wait gets a span.
type Verdict uint8

// The verdicts.
const (
	TooShort Verdict = iota
	Limited          // It is long enough, but the budget is spent.
	Admitted
)

// A Gate applies a policy. It is safe for concurrent use, and takes no lock.
type Gate struct {
	Policy Policy
	// Roots is for the waits outside a sampled trace. Only the sink learns which of them
	// the sampler keeps, so the sink spends this budget, and the gate only checks it.
	Roots *Budget

	// Sampled requests have budgets that no other traffic draws on. Their very
	// long waits have a second one, so that a convoy of short waits cannot hide them.
	short, long *Budget
	// candidates bounds the waits that are attributed for Roots. A sampler
	// that drops nearly all spans never spends that, and attribution takes time.
	candidates *Budget
}

// candidatesPerRoot is the number of waits that may be offered to the sampler for each root span of the budget.
const candidatesPerRoot = 20

// NewGate returns a Gate whose budgets are full.
func NewGate(p Policy) *Gate {
	full := func() *Budget { return NewBudget(p.Rate, p.Burst) }
	candidates := NewBudget(p.Rate*candidatesPerRoot, min(p.Burst, math.MaxInt/candidatesPerRoot)*candidatesPerRoot)
	return &Gate{Policy: p, Roots: full(), short: full(), long: full(), candidates: candidates}
}

// minDuration returns the duration below which no wait is admitted.
func (g *Gate) minDuration() time.Duration {
	return min(g.Policy.Threshold, g.Policy.RootThreshold)
}

// admit decides on a wait of duration d under the given span, which ended at the given time.
func (g *Gate) admit(under *goroutine.Span, d, now time.Duration) Verdict {
	var hasRoom bool
	switch isLong := d >= g.Policy.RootThreshold; {
	case under.IsSampled() && d < g.Policy.Threshold:
		return TooShort
	case under.IsSampled() && isLong:
		hasRoom = g.short.Take(now) || g.long.Take(now)
	case under.IsSampled():
		hasRoom = g.short.Take(now)
	case isLong:
		hasRoom = g.Roots.hasToken(now) && g.candidates.Take(now)
	default:
		return TooShort
	}
	if !hasRoom {
		return Limited
	}
	return Admitted
}
