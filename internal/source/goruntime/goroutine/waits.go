package goroutine

import (
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/spin"
)

// A waitAccount sums the lock waits under a span. All times are from one monotonic clock.
type waitAccount struct {
	mu      spin.Lock
	waiting int64         // waits in progress
	balance time.Duration // the sum of all ends, less the sum of all starts

	slow atomic.Pointer[SlowWait]
}

// BeginWait notes that a goroutine under s, and so under each of its ancestors, has begun to wait.
// Like the other methods in this file, it does nothing on a nil Span.
func (s *Span) BeginWait(start time.Duration) { s.addWait(+1, -start) }

// EndWait notes that such a wait is over.
func (s *Span) EndWait(end time.Duration) { s.addWait(-1, end) }

// AddWait notes a whole wait.
func (s *Span) AddWait(d time.Duration) { s.addWait(0, d) }

func (s *Span) addWait(waiting int64, balance time.Duration) {
	for ; s != nil; s = s.parent {
		s.waits.mu.Lock()
		s.waits.waiting += waiting
		s.waits.balance += balance
		s.waits.mu.Unlock()
	}
}

// WaitTime returns how long goroutines have waited under s so far. It reads the clock only if some still do.
func (s *Span) WaitTime(now func() time.Duration) time.Duration {
	s.waits.mu.Lock()
	defer s.waits.mu.Unlock()
	if s.waits.waiting == 0 {
		return s.waits.balance
	}
	return s.waits.balance + time.Duration(s.waits.waiting)*now()
}

// A SlowWait is a finished wait that may explain why its goroutine kept some other lock for so long.
type SlowWait struct {
	Lock       string
	Start, End time.Duration
	// Cause is the nearest sampled span along the chain of holders, if there is one.
	Cause trace.SpanContext

	goroutine uintptr // that waited
}

// AddSlowWait offers the calling goroutine's wait to s and its ancestors, since a lock may be held under any of them.
// Each keeps one wait: the new one, unless the old one could still explain more of a hold.
func (s *Span) AddSlowWait(w *SlowWait) {
	w.goroutine = id()
	for ; s != nil; s = s.parent {
		old := s.waits.slow.Load()
		if old == nil || w.length() >= old.length() || w.End-old.End >= old.length() {
			s.waits.slow.Store(w)
		}
	}
}

func (w *SlowWait) length() time.Duration { return w.End - w.Start }

// SlowWait returns the slow wait that s has kept, if that was the calling goroutine's, or else nil. It takes no lock.
func (s *Span) SlowWait() *SlowWait {
	if s == nil {
		return nil
	}
	if w := s.waits.slow.Load(); w != nil && w.goroutine == id() {
		return w
	}
	return nil
}
