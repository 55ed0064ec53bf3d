package lockwait

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// readers is what a lock learns about its readers while a writer waits for them.
//
// A waiting writer keeps new readers out. So the last reader to leave has held the lock
// at least since the last one entered, and can be blamed for that time.
type readers struct {
	left    atomic.Int64 // read locks released while a writer waited
	entered atomic.Int64 // when a reader last got in past a waiter

	mu   sync.Mutex // orders readers; the exclusive holder needs no lock
	last tenure     // of the last reader to leave, if it was long enough to matter
}

func (c *contention) loadReaders() *readers {
	if c.readers.Load() == nil {
		c.readers.CompareAndSwap(nil, new(readers))
	}
	return c.readers.Load()
}

func (c *contention) readerEntered() {
	c.loadReaders().entered.Store(int64(emit.Now()))
}

// readerLeaving is called under the read lock, while a writer waits.
func (c *contention) readerLeaving(lastWriter time.Duration) {
	r := c.loadReaders()
	r.left.Add(1)
	start, end := max(lastWriter, time.Duration(max(c.since.Load(), r.entered.Load()))), emit.Now()
	if end-start < minTenure {
		return
	}
	t := tenure{start: start, end: end, mode: emit.Shared, stack: callers()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.end > r.last.end {
		r.last = t
	}
}

func (c *contention) readersLeft() int64 {
	if r := c.readers.Load(); r != nil {
		return r.left.Load()
	}
	return 0
}

// closeReadPhase moves the last reader into the history, for the writer that has
// just acquired the lock and for the readers that are queued behind it.
func (c *contention) closeReadPhase() {
	if r := c.readers.Load(); r != nil && r.last.end != 0 {
		c.note(r.last)
		r.last = tenure{}
	}
}
