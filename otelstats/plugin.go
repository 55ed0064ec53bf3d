package otelstats

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/otlp"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/shutdown"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/goruntime"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wiring"
)

// ScopeName is the instrumentation scope of the plugin's metrics and spans.
const ScopeName = schema.Scope

// Version returns the release of otelstats in this binary, or "devel". It is the instrumentation scope's version.
func Version() string { return version.String() }

// ErrRunning is returned by [Register] and [Start] while an earlier plugin has not been shut down.
// Locks and recorders belong to the process, so a second plugin would report them twice.
var ErrRunning = errors.New("otelstats: a plugin is already running")

// isRunning is set from the start of a plugin to the end of its Shutdown.
var isRunning atomic.Bool

// A Plugin exports the process's lock, JIT and sample buffer telemetry until it is shut down.
// All its methods are safe on a nil Plugin, so a program can continue after [Start] has failed.
type Plugin struct {
	config   *config
	losses   metrics.Losses
	pipeline *export.Pipeline // nil under Register
	session  *wiring.Session  // nil if it measures nothing
	stops    []shutdown.Step  // of its own sources

	stopped atomic.Bool
	once    sync.Once
	err     error
}

// Register starts the plugin on the application's providers: the global
// ones, which may be set later, unless options name others. It exports:
//
//   - For each lock and pool of package lockwait, and for all of them in an instrumented build: the spans
//     lock.wait, lock.stuck and lock.held, the histogram lock.wait.duration, and the metrics
//     lock.holder.wait.time, lock.waiter.count and lock.wait.oldest.
//   - In an instrumented build: the counter goroutine.request.time, and sampled spans' time by state as attributes.
//   - For each jitmetrics.Recorder: the spans jit.compile and jit.skipped, the histograms jit.trace.size and
//     jit.compile.duration, and the metrics jit.memory.allocated, jit.memory.freed, jit.memory.usage,
//     jit.trace.count, jit.compilations, jit.compile.time and jit.compile.active.
//   - For each sampler.Buffer: sampler.samples, sampler.buffer.limit, sampler.buffer.usage,
//     sampler.buffer.utilization, sampler.buffer.peak_utilization and sampler.buffer.full.
//   - For each sampler.Tracer: alloc.site.allocated, alloc.site.allocations, alloc.site.retained and
//     alloc.site.object.count.
//   - Always: lock.process.wait.time, otelstats.hooked, otelstats.start.time, otelstats.errors and otelstats.spans.dropped.
//   - If Go's mutex profile is on, as with [WithMutexProfile]: lock.site.wait.time.
//   - With [WithHeapProfile]: the same four metrics as for a sampler.Tracer, from Go's heap profile.
//   - With [WithProcessJIT]: jit.memory.committed.
//   - With [WithFiles]: the JIT, lock, sample and allocation signals that the files of other runtimes hold.
//
// The [signal reference] gives units and attributes.
//
// Only one plugin runs at a time. After Shutdown another may start, and no count is exported twice: a meter provider
// keeps the counts that it was given, and another provider gets only later ones. In an instrumented build, measuring
// has started by itself, and the plugin takes it over with its options.
//
// [signal reference]: https://github.com/otelstatsgo/otelstats-go/blob/main/docs/signals.md
func Register(options ...Option) (*Plugin, error) {
	return launch(options, func(p *Plugin) error {
		if p.config.pipeline != (pipelineOptions{}) {
			return errors.New("WithEndpoint, WithProtocol, WithServiceName and WithInterval are for Start, " +
				"since Register exports nothing itself")
		}
		return p.run(wiring.Config{Meters: p.config.meters, Tracers: p.config.tracers})
	})
}

// Start is like [Register], but builds its own OTLP pipeline and does not set
// the global providers. It does not wait for the endpoint to be reachable.
//
// Options and the standard OTEL_* environment variables configure the pipeline. By default it uses gRPC
// without TLS to localhost:4317. With OTEL_SDK_DISABLED=true it measures and sends nothing.
func Start(ctx context.Context, options ...Option) (*Plugin, error) {
	return launch(options, func(p *Plugin) (err error) {
		if p.config.meters != nil {
			return errors.New("WithMeterProvider is for Register, since Start makes its own")
		}
		o := p.config.pipeline
		p.pipeline, err = otlp.New(ctx, otlp.Config{
			Endpoint: o.endpoint, Protocol: o.protocol, ServiceName: o.serviceName, Interval: o.interval,
			Tracers: p.config.tracers, Losses: &p.losses,
		})
		if err != nil {
			return err
		}
		p.checkServiceName()
		exportsSpansElsewhere := p.config.tracers != nil && !otlp.Disabled()
		if !p.pipeline.Exporting() && !exportsSpansElsewhere {
			p.config.enabled = false
		}
		err = p.run(wiring.Config{
			Meters: p.MeterProvider(), Tracers: p.TracerProvider(),
			MetricsOff: !p.pipeline.ExportingMetrics(), Durations: p.pipeline.Durations(),
		})
		if err != nil {
			return errors.Join(err, p.pipeline.EndMetrics(ctx))
		}
		return nil
	})
}

func launch(options []Option, connect func(*Plugin) error) (*Plugin, error) {
	settings := wiring.ReadSettings(true)
	p := &Plugin{config: &config{enabled: settings.Enabled, requestTime: settings.RequestTime, policy: settings.Policy}}
	p.config.apply(options)
	if err := p.config.check(); err != nil {
		return nil, fmt.Errorf("otelstats: %w", err)
	}
	if isRunning.Swap(true) {
		return nil, ErrRunning
	}
	var err error
	goroutine.AsOwn(func() { err = connect(p) })
	if err != nil {
		isRunning.Store(false)
		return nil, fmt.Errorf("otelstats: %w", err)
	}
	return p, nil
}

// run starts measuring, with the providers that c names.
func (p *Plugin) run(c wiring.Config) (err error) {
	if !p.config.enabled {
		wiring.TakeOver()
		return nil
	}
	c.Policy, c.Losses, c.Process = p.config.policy, &p.losses, p.processSources()
	c.RequestTime = p.config.requestTime
	if p.session, err = wiring.Start(c); err != nil {
		return err
	}
	if fraction := p.config.mutexFraction; fraction > 0 {
		p.stops = append(p.stops, startMutexProfile(fraction))
	}
	jit := emit.NewJITRecorder(p.session.Publisher(), p.session.Tracer(), &p.losses)
	if len(p.config.files.paths) > 0 {
		p.config.followFiles(p, jit)
	}
	emit.JIT.Store(jit)
	return nil
}

// processSources returns the source of the values that began before the plugin did.
func (p *Plugin) processSources() metrics.Source {
	var set metrics.Set
	set.Add(goruntime.ProcessWaitTime)
	set.Add(goruntime.MutexSites())
	if p.config.heapSites != nil {
		set.Add(p.config.heapSites(&p.losses))
	}
	var mappings metrics.Source
	if names := p.config.processJIT; len(names) > 0 {
		mappings = goruntime.ExecutableMemory(names[0], &p.losses)
	}
	return func(ps *metrics.Points) {
		if err := errors.Join(emit.Sources.Collect(ps), set.Collect(ps)); err != nil {
			p.losses.Error("callback", "panic", err)
		}
		if mappings != nil {
			mappings(ps)
		}
	}
}

// startMutexProfile sets the profile's fraction. Stop restores the earlier one, unless the program has set another.
func startMutexProfile(fraction int) (stop shutdown.Step) {
	before := runtime.SetMutexProfileFraction(fraction)
	return func(context.Context) error {
		if runtime.SetMutexProfileFraction(-1) == fraction {
			runtime.SetMutexProfileFraction(before)
		}
		return nil
	}
}

// MeterProvider returns the provider that the plugin's metrics go to. After [Start], use it for the program's
// own metrics, which then need no second pipeline. That provider has no cardinality limit.
func (p *Plugin) MeterProvider() metric.MeterProvider {
	switch {
	case p == nil || p.config == nil:
	case p.config.meters != nil:
		return p.config.meters
	case p.pipeline != nil:
		return p.pipeline.Meters
	case p.session != nil:
		return p.session.MeterProvider()
	}
	return otel.GetMeterProvider()
}

// TracerProvider returns the provider that the plugin's spans go to. After [Start], use it for the
// program's own spans, so that a lock wait and the request around it reach the same backend.
func (p *Plugin) TracerProvider() trace.TracerProvider {
	switch {
	case p == nil || p.config == nil:
	case p.config.tracers != nil:
		return p.config.tracers
	case p.pipeline != nil:
		return p.pipeline.Tracers
	case p.session != nil:
		return p.session.TracerProvider()
	}
	return otel.GetTracerProvider()
}
