package otelstats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/shutdown"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// defaultFlushTime is the time for a flush that nothing else bounds.
const defaultFlushTime = 10 * time.Second

// ForceFlush exports all that has been measured so far, and continues measuring. Use it before a serverless
// function is frozen. It has the same deadline as [Plugin.Shutdown], and does nothing after that call.
func (p *Plugin) ForceFlush(ctx context.Context) (err error) {
	if p == nil || p.config == nil || p.stopped.Load() {
		return nil
	}
	ctx, cancel := p.bound(ctx)
	defer cancel()
	goroutine.AsOwn(func() {
		if p.session != nil {
			err = p.session.Flush(ctx)
		}
		err = errors.Join(err, p.flush(ctx, (*export.Pipeline).ForceFlush))
	})
	if err != nil {
		return fmt.Errorf("otelstats: %w", err)
	}
	return nil
}

// Shutdown stops measuring and flushes all signals under one deadline: that of ctx, or else 10 seconds.
// A ctx that is already canceled flushes nothing.
// Call it before shutting down the providers of the application; it flushes them, but never closes them.
//
// After [Start], the export timeout bounds it in place of the 10 seconds, and its error counts whatever
// was not delivered since then. Later calls return the same result.
func (p *Plugin) Shutdown(ctx context.Context) error {
	if p == nil || p.config == nil {
		return nil
	}
	p.once.Do(func() {
		goroutine.AsOwn(func() {
			if err := p.stop(ctx); err != nil {
				p.err = fmt.Errorf("otelstats: %w", err)
			}
		})
	})
	return p.err
}

func (p *Plugin) stop(ctx context.Context) error {
	defer isRunning.Store(false)
	p.stopped.Store(true)
	ctx, cancel := p.bound(ctx)
	defer cancel()
	emit.JIT.Store(nil)
	steps := shutdown.Steps{
		Reading: p.stops,
		Metrics: func(ctx context.Context) error { return p.flush(ctx, (*export.Pipeline).EndMetrics) },
	}
	if p.pipeline != nil {
		steps.Spans = p.pipeline.EndSpans
	}
	if s := p.session; s != nil {
		defer s.Close(ctx)
		flush := steps.Metrics
		steps.Reading = append(steps.Reading, s.Stop)
		steps.Metrics = func(ctx context.Context) error {
			s.Settle(ctx)
			return flush(ctx)
		}
	}
	return steps.Run(ctx)
}

// bound returns the context for a flush, which always has a deadline.
func (p *Plugin) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.pipeline != nil && p.pipeline.Timeout() != export.NoTimeout {
		return context.WithTimeout(ctx, p.pipeline.Timeout())
	}
	if _, bounded := ctx.Deadline(); bounded {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, defaultFlushTime)
}

// flush flushes all the providers at once, so that one that hangs does not use up the others' time.
func (p *Plugin) flush(ctx context.Context, flushOwn func(*export.Pipeline, context.Context) error) error {
	var steps []shutdown.Step
	if p.pipeline != nil {
		steps = append(steps, func(ctx context.Context) error { return flushOwn(p.pipeline, ctx) })
	} else {
		steps = append(steps, forceFlush(p.MeterProvider()))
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

// forceFlush returns a function that flushes the application's provider, if it is one that can be.
// The function returns when its context ends, even if the provider does not.
func forceFlush(provider any) shutdown.Step {
	return func(ctx context.Context) error {
		flusher, ok := provider.(interface{ ForceFlush(context.Context) error })
		if !ok {
			return nil
		}
		if err := shutdown.Within(ctx, func() error { return flusher.ForceFlush(ctx) }); err != nil {
			return fmt.Errorf("flushing the %T: %w", provider, err)
		}
		return nil
	}
}
