package pool

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// A Wait is one wait for a pool. Any goroutine may end it, and only the first end counts. A nil Wait does nothing.
type Wait struct {
	Holder
	pool             *Pool
	weight, capacity int64
	start            time.Duration
	mark             goroutine.PoolWait
	record           atomic.Pointer[wait.Record] // nil once it has ended
}

// Begin records that a goroutine is about to wait for some weight. The first wait names the pool.
func (p *Pool) Begin(by *Holder, name func() wait.Lock, weight, capacity int64) *Wait {
	e := wait.Running()
	if e == nil {
		return nil
	}
	if p.subject.Load() == nil {
		p.subject.CompareAndSwap(nil, &wait.Subject{Lock: name(), Holders: p})
	}
	w := &Wait{Holder: *by, pool: p, weight: weight, capacity: capacity, start: e.Now()}
	lock := p.lock()
	p.waiters++
	p.capacity, p.firstWait = capacity, cmp.Or(p.firstWait, w.start)
	lock.Unlock()

	record := wait.TakeRecord(p.key())
	record.Begin(e, &wait.Arrival{Key: p.key(), Subject: p.subject.Load(), Start: w.start, Stack: by.stack, Span: by.span})
	w.mark = goroutine.BeginPoolWait()
	w.record.Store(record)
	return w
}

// Acquire ends the wait of a goroutine that now holds the requested weight.
func (w *Wait) Acquire() *Hold {
	if w == nil {
		return nil
	}
	return w.end(w.weight, false)
}

// End ends a wait after which the goroutine holds nothing: it has given up, or has received a shared result.
func (w *Wait) End(gaveUp bool) {
	if w != nil {
		w.end(0, gaveUp)
	}
}

// end gives the goroutine a hold of the given weight, unless the wait has ended before.
func (w *Wait) end(weight int64, gaveUp bool) *Hold {
	record := w.record.Swap(nil)
	if record == nil {
		return nil
	}
	w.mark.End()
	p, e := w.pool, wait.Running()
	now := e.Now()
	lock := p.lock()
	p.waiters--
	p.lastWaitEnd = now
	hold := p.add(&w.Holder, weight, now)
	lock.Unlock()

	verdict := record.End(&wait.Outcome{
		End: now, GaveUp: gaveUp, Capacity: w.capacity, Blocking: w.capacity - w.weight + 1,
	})
	record.Free()
	w.span.AddPoolWait(w.goroutine, w.start, now)
	if e != nil && verdict.NeedsMark(w.span) {
		e.Mark(w.span, p.subject.Load().Lock.Name, wait.Exclusive, now-w.start)
	}
	return hold
}
