package emit

import (
	"math"
	"sync/atomic"
	"time"
)

// A budget is a token bucket. It takes no lock, unlike x/time/rate, because it is used from inside sync.Mutex.
type budget struct {
	rate, burst float64
	began       time.Duration
	// spent holds the bits of a float64: all tokens that were taken, or that overflowed the bucket.
	spent atomic.Uint64
}

func newBudget(p WaitPolicy) *budget {
	const unlimited = 1e6 // more spans a second than can be made, and few enough to count exactly for years
	return &budget{rate: min(p.Rate, unlimited), burst: float64(p.Burst), began: Now()}
}

// take removes a token, and reports whether there was one.
func (b *budget) take() bool {
	earned := max(Now()-b.began, 0).Seconds() * b.rate
	for {
		old := b.spent.Load()
		spent := max(math.Float64frombits(old), earned) + 1
		if spent > earned+b.burst {
			return false
		}
		if b.spent.CompareAndSwap(old, math.Float64bits(spent)) {
			return true
		}
	}
}

// refund returns a token that was not used.
func (b *budget) refund() {
	for {
		old := b.spent.Load()
		if b.spent.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)-1)) {
			return
		}
	}
}
