package replay

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// Pacing configures the backpressure on reading. A file yields spans far faster than they can be exported,
// and the SDK drops what it cannot queue.
type Pacing struct {
	// Flush waits until the spans ended so far are exported, or its context ends.
	Flush func(context.Context)
	// Live is set if the inputs change while they are read, so reading must not wait for a collector that is failing.
	Live bool
	// FlushTimeout is how long live reading waits for a flush. The default is a second.
	// Reading then continues, and does not wait again until that flush has ended.
	FlushTimeout time.Duration
	// DropsSilently is set for the application's tracer provider, whose queue does not count the spans that it drops.
	// While a flush is stuck, the Sink then drops and counts spans itself.
	DropsSilently bool
}

// flushEvery is a quarter of the SDK's default queue.
const flushEvery = 512

// A pacer applies a Pacing. It is safe for concurrent use.
type pacer struct {
	Pacing
	losses *metrics.Losses
	ctx    context.Context // of all flushes
	stop   context.CancelFunc

	mu       sync.Mutex
	unsent   int  // the spans since the last flush began
	flushing bool // one is in progress
}

func newPacer(pacing Pacing, losses *metrics.Losses) *pacer {
	p := &pacer{Pacing: pacing, losses: losses}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// admit is called before creating n spans, and reports whether to create them. If not, it counts them as dropped.
func (p *pacer) admit(n int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.DropsSilently && p.flushing && p.unsent > 0 && p.unsent+n > 2*flushEvery {
		p.losses.Spans("files", "queue_full").Add(int64(n))
		return false
	}
	return true
}

// spanEnded is called after each span. Every flushEvery spans, it starts a flush and waits for it.
func (p *pacer) spanEnded() {
	if !p.startsFlush() {
		return
	}
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		p.Flush(p.ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.flushing = false
	}()
	var timeout <-chan time.Time
	if p.Live {
		timeout = time.After(cmp.Or(p.FlushTimeout, time.Second))
	}
	select {
	case <-flushed:
	case <-timeout:
	}
}

func (p *pacer) startsFlush() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsent++
	if p.flushing || p.unsent < flushEvery {
		return false
	}
	p.unsent, p.flushing = 0, true
	return true
}
