package otelstats

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/otlp"
)

// ErrRunning is returned by [Register] and [Start] while an earlier plugin has not been shut down.
// Locks and recorders belong to the process, so a second plugin would report them twice.
var ErrRunning = errors.New("otelstats: a plugin is already running")

// defaultShutdown is the time that borrowed providers get, if the context has no deadline.
const defaultShutdown = 10 * time.Second

// A Plugin reports the process's locks, recorders and buffers until it is shut down.
type Plugin struct {
	config   *config
	engine   *bridge.Engine
	pipeline *otlp.Pipeline                // nil if both providers are borrowed
	stops    []func(context.Context) error // of its own sources
	once     sync.Once
	err      error
}

// Register starts a plugin in the program's own pipeline: the global providers, unless options name others.
// The globals may be set later. Only one plugin runs at a time; after Shutdown another may start.
func Register(options ...Option) (*Plugin, error) {
	return launch(options, func(p *Plugin, losses *collect.Ledger) error {
		e, err := bridge.New(bridge.Config{Meters: p.borrowedMeters(), Tracers: p.TracerProvider(), Policy: p.config.policy, Losses: losses})
		if err == nil {
			p.engine = e
			p.run()
		}
		return err
	})
}

// Start is like [Register], but builds its own pipeline to OTLP and leaves the global providers alone.
// It does not wait for the endpoint.
//
// The standard OTEL_* variables configure it. With none set, it sends gRPC in plain text to
// localhost:4317. Under OTEL_SDK_DISABLED=true it measures and sends nothing.
func Start(ctx context.Context, options ...Option) (*Plugin, error) {
	return launch(options, func(p *Plugin, losses *collect.Ledger) (err error) {
		if p.config.meters != nil {
			return errors.New("WithMeterProvider is for Register, since Start makes its own")
		}
		p.pipeline, err = otlp.New(ctx, otlp.Config{Tracers: p.config.tracers, Policy: p.config.policy, Losses: losses})
		if err != nil {
			return err
		}
		p.engine = p.pipeline.Engine
		if p.pipeline.Exporting() || p.config.tracers != nil && !otlp.Disabled() {
			p.run()
		}
		return nil
	})
}

func launch(options []Option, connect func(*Plugin, *collect.Ledger) error) (*Plugin, error) {
	p := &Plugin{config: newConfig(options)}
	if err := p.config.check(); err != nil {
		return nil, fmt.Errorf("otelstats: %w", err)
	}
	if !emit.Claim() {
		return nil, ErrRunning
	}
	var err error
	goroutine.AsOwn(func() { err = connect(p, new(collect.Ledger)) })
	if err != nil {
		emit.Release()
		return nil, fmt.Errorf("otelstats: %w", err)
	}
	return p, nil
}

// run starts measuring.
func (p *Plugin) run() {
	e := p.engine
	p.addSources(e)
	offer := emit.Plugin{Waits: e.Waits, JIT: e.JIT}
	if p.pipeline == nil { // or else the pipeline's own producer has them
		offer.Counted = e.Counted
	}
	emit.Offer(offer)
}

// borrowedMeters returns the program's provider. The global one is looked up each time, since it may be set late.
func (p *Plugin) borrowedMeters() metric.MeterProvider {
	if p.config.meters != nil {
		return p.config.meters
	}
	return otel.GetMeterProvider()
}

// TracerProvider returns the provider that the plugin's spans go to. After [Start], use it for the
// program's own spans, so that a lock wait and the request around it reach the same backend.
func (p *Plugin) TracerProvider() trace.TracerProvider {
	switch {
	case p.config.tracers != nil:
		return p.config.tracers
	case p.pipeline != nil:
		return p.pipeline.Tracers
	}
	return otel.GetTracerProvider()
}

// Shutdown stops measuring and flushes all signals under one deadline: that of ctx, or else 10 seconds.
// A ctx that is already cancelled flushes nothing.
// Call it before shutting down the providers that the plugin borrowed; it flushes them, but never closes them.
//
// After [Start], the export timeout also bounds it, and its error counts whatever was not delivered
// since then. Later calls return the same result. It does nothing on a nil Plugin.
func (p *Plugin) Shutdown(ctx context.Context) error {
	if p == nil || p.config == nil {
		return nil
	}
	p.once.Do(func() {
		goroutine.AsOwn(func() {
			if err := p.shutdown(ctx); err != nil {
				p.err = fmt.Errorf("otelstats: %w", err)
			}
		})
	})
	return p.err
}

func (p *Plugin) shutdown(ctx context.Context) error {
	defer emit.Release()
	if _, bounded := ctx.Deadline(); !bounded || p.pipeline != nil {
		limit := defaultShutdown
		if p.pipeline != nil {
			limit = p.pipeline.Timeout()
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	emit.Offer(emit.Plugin{Counted: emit.Running().Counted}) // the last collection still needs those
	return p.engine.Close(ctx, p.flush, p.stops...)
}

// flush empties all the providers at once, so that one that hangs does not use up the others' time.
func (p *Plugin) flush(ctx context.Context) error {
	var steps []func(context.Context) error
	if p.pipeline != nil {
		steps = append(steps, p.pipeline.Shutdown)
	} else {
		steps = append(steps, forceFlush(p.borrowedMeters()))
	}
	if p.pipeline == nil || p.config.tracers != nil {
		steps = append(steps, forceFlush(p.TracerProvider()))
	}
	results := make(chan error, len(steps))
	for _, step := range steps {
		go func() { results <- step(ctx) }()
	}
	var err error
	for range steps {
		err = errors.Join(err, <-results)
	}
	return err
}

// forceFlush returns a function that flushes a borrowed provider, if it is one that can be.
// The function returns when its context ends, even if the provider does not.
func forceFlush(provider any) func(context.Context) error {
	return func(ctx context.Context) error {
		flusher, ok := provider.(interface{ ForceFlush(context.Context) error })
		if !ok {
			return nil
		}
		result := make(chan error, 1)
		go func() { result <- flusher.ForceFlush(ctx) }()
		var err error
		select {
		case err = <-result:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("flushing the %T: %w", provider, err)
		}
		return nil
	}
}
