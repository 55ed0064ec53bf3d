package main

import (
	"context"
	"time"

	"github.com/otelstatsgo/otelstats-go/lockwait"
)

// printers is a pool that is made of a channel, which no build instruments. So it reports each step to a lockwait.Pool.
type printers struct {
	busy chan struct{}
	pool lockwait.Pool
}

func newPrinters() *printers {
	const count = 2
	return &printers{busy: make(chan struct{}, count), pool: lockwait.Pool{Name: "printers", Capacity: count}}
}

// acquire takes a printer, and returns the function that gives it back.
func (p *printers) acquire(ctx context.Context) (release func()) {
	var slot lockwait.Slot
	select {
	case p.busy <- struct{}{}:
		slot = p.pool.Acquire(ctx)
	default:
		waiter := p.pool.BeginWait(ctx)
		p.busy <- struct{}{}
		slot = waiter.Acquire()
	}
	return func() {
		slot.Release()
		<-p.busy
	}
}

func (p *printers) printLabel(ctx context.Context) error {
	defer p.acquire(ctx)()
	time.Sleep(2 * time.Millisecond)
	return nil
}

// printCatalogue has the flaw: it takes every printer.
func (p *printers) printCatalogue(ctx context.Context) error {
	for range cap(p.busy) {
		defer p.acquire(ctx)()
	}
	time.Sleep(250 * time.Millisecond)
	return nil
}
