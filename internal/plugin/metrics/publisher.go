package metrics

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A Publisher exports all the metrics of a program, to one meter provider at a time:
// events go to that provider's histograms, and one callback reads everything else at each collection.
//
// Each count goes to one provider only. A provider that has been replaced keeps reporting the counts that it
// was given, so every reader gets them whenever it collects, and the next provider starts from there.
type Publisher struct {
	current atomic.Pointer[Outlet] // nil if nothing is published; stored under mu

	reading chan struct{}          // holds a token while the source runs
	spare   atomic.Pointer[Points] // empty, with the memory of an earlier collection

	mu      sync.Mutex // never held while a source or a provider runs
	source  Source
	late    func()
	given   Points                 // the counts that any provider has been given
	outlets []weak.Pointer[Outlet] // Each lives as long as its provider, whose callback refers to it.
}

// NewPublisher returns a Publisher that publishes nothing yet.
func NewPublisher() *Publisher { return &Publisher{reading: make(chan struct{}, 1)} }

// Open returns the outlet to a provider. It creates the instruments at the first call for that provider.
func (p *Publisher) Open(provider metric.MeterProvider) (*Outlet, error) {
	o := p.outletFor(provider)
	o.opening.Do(func() { o.err = o.register() })
	return o, o.err
}

func (p *Publisher) outletFor(provider metric.MeterProvider) *Outlet {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outlets = slices.DeleteFunc(p.outlets, func(w weak.Pointer[Outlet]) bool { return w.Value() == nil })
	if reflect.ValueOf(provider).Comparable() {
		for _, w := range p.outlets {
			if o := w.Value(); o != nil && o.provider == provider {
				return o
			}
		}
	}
	o := &Outlet{Opened: time.Now(), publisher: p, provider: provider}
	p.outlets = append(p.outlets, weak.Make(o))
	return o
}

// Publish sends the values of source to an outlet, in place of whatever was published before.
// The counters of successive sources must continue each other.
//
// If late is not nil, the provider is the application's own, and a collection waits for the source only for the
// time that [Share] allows. It then calls late, and continues with the counts so far.
func (p *Publisher) Publish(to *Outlet, source Source, late func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current.Store(to)
	p.source, p.late = source, late
}

// Stop ends the publishing. The providers keep their counts.
func (p *Publisher) Stop() { p.Publish(nil, nil, nil) }

// Settle gives the current provider the counts so far, for the readers that collect only after it is replaced.
// It returns early if ctx ends.
func (p *Publisher) Settle(ctx context.Context) {
	if o := p.current.Load(); o != nil {
		p.readWithin(ctx, o)
	}
}

// Record adds a value to a histogram of the current provider.
func (p *Publisher) Record(ctx context.Context, m *schema.Metric, value float64, options ...metric.RecordOption) {
	if o := p.current.Load(); o != nil {
		o.histograms[m].Record(ctx, value, options...)
	}
}

// Share returns the context for work that otelstats does inside one of the application's calls.
// It has a tenth of the time that is left in ctx, or a second if there is no deadline.
func Share(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := time.Second
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline) / 10
	}
	return context.WithTimeout(ctx, limit)
}

// collect returns the points for one collection of an outlet's provider.
// Their index is out of date, so the caller may only read them in order and then recycle them.
func (p *Publisher) collect(ctx context.Context, o *Outlet) *Points {
	p.mu.Lock()
	isCurrent, late := p.current.Load() == o, p.late
	p.mu.Unlock()

	if late != nil {
		share, cancel := Share(ctx)
		defer cancel()
		ctx = share
	}
	var ps *Points
	if isCurrent {
		if ps = p.readWithin(ctx, o); ps == nil && late != nil {
			late()
		}
	}
	if ps == nil {
		ps = new(Points)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	ps.points = append(ps.points, o.counts.points...)
	return ps
}

// recycle keeps the memory of a collection for the next one.
func (p *Publisher) recycle(ps *Points) {
	ps.reset()
	p.spare.Store(ps)
}

// readWithin runs read on another goroutine, since a source may call application code that blocks.
// It returns nil if ctx ends first. A read that ends later still adds its counts to the outlet.
func (p *Publisher) readWithin(ctx context.Context, o *Outlet) *Points {
	select {
	case p.reading <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	result := make(chan *Points, 1)
	go func() {
		defer func() { <-p.reading }()
		result <- p.read(o)
	}()
	select {
	case ps := <-result:
		return ps
	case <-ctx.Done():
		return nil
	}
}

// read adds the new counts to an outlet, and returns the current values. An outlet that was replaced gets neither.
func (p *Publisher) read(o *Outlet) *Points {
	p.mu.Lock()
	source := p.source
	p.mu.Unlock()
	ps := p.spare.Swap(nil)
	if ps == nil {
		ps = new(Points)
	}
	if source != nil {
		source(ps)
	}
	ps.limitRows()

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.Load() != o {
		ps.reset()
	}
	ps.points = slices.DeleteFunc(ps.points, func(point Point) bool {
		isCounter := point.Metric.Kind == schema.Counter
		if isCounter {
			o.counts.add(p.given.Raise(point))
		}
		return isCounter
	})
	return ps
}
