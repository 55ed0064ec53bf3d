// Package enginetest runs the wait engine on an SDK that keeps everything in memory.
// It links no exporter, which an instrumented test would have to compile again.
package enginetest

import (
	"context"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wiring"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// An Engine measures the process's waits for the length of a test.
type Engine struct {
	*SDK

	session *wiring.Session
	stop    func() error
}

// An Option is like the one with its name in package otelstats.
type Option func(*wiring.Config)

// WithTracerProvider sends the spans to tp instead of the SDK's provider.
func WithTracerProvider(tp trace.TracerProvider) Option {
	return func(c *wiring.Config) { c.Tracers = tp }
}

// WithSpanThreshold sets [wait.Policy.Threshold].
func WithSpanThreshold(d time.Duration) Option {
	return func(c *wiring.Config) { c.Policy.Threshold = d }
}

// WithRootSpanThreshold sets [wait.Policy.RootThreshold].
func WithRootSpanThreshold(d time.Duration) Option {
	return func(c *wiring.Config) { c.Policy.RootThreshold = d }
}

// WithStuckThreshold sets [wait.Policy.StuckThreshold].
func WithStuckThreshold(d time.Duration) Option {
	return func(c *wiring.Config) { c.Policy.StuckThreshold = d }
}

// WithSpanLimit sets [wait.Policy.Rate] and [wait.Policy.Burst].
func WithSpanLimit(perSecond float64, burst int) Option {
	return func(c *wiring.Config) { c.Policy.Rate, c.Policy.Burst = perSecond, burst }
}

// WithClock sets [wait.Config.Clock].
func WithClock(now func() time.Duration) Option {
	return func(c *wiring.Config) { c.Clock = now }
}

// Start starts the engine on a new SDK, through the wiring that otelstats.Register uses.
func Start(t testing.TB, options ...Option) *Engine {
	t.Helper()
	e := &Engine{SDK: NewSDK(t)}
	config := wiring.Config{Meters: e.Meters, Tracers: e.Tracers, Policy: wait.DefaultPolicy, Losses: new(metrics.Losses)}
	for _, option := range options {
		option(&config)
	}
	var err error
	goroutine.AsOwn(func() { e.session, err = wiring.Start(config) })
	fixture.Check(t, err)
	e.stop = sync.OnceValue(func() (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		goroutine.AsOwn(func() {
			err = e.session.Stop(ctx)
			e.session.Settle(ctx)
			e.session.Close(ctx)
		})
		return err
	})
	t.Cleanup(func() { fixture.Check(t, e.stop()) })
	return e
}

// Flush gives the providers the waits so far.
func (e *Engine) Flush() {
	e.t.Helper()
	fixture.Check(e.t, e.session.Flush(e.t.Context()))
}

// Finish stops the engine, which makes spans of all queued waits, and then returns [SDK.Spans].
func (e *Engine) Finish(prefix string) []Span {
	e.t.Helper()
	fixture.Check(e.t, e.stop())
	return e.Spans(prefix)
}
