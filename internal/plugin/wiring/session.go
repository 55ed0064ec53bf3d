package wiring

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/requesttime"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/mutex"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/pool"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

// Config describes a Session. Losses is required.
type Config struct {
	// Meters and Tracers get everything. If one is nil, its signal goes to the global provider, or else to one that
	// the main module has made. A wait under a span then goes to that span's provider.
	Meters  metric.MeterProvider
	Tracers trace.TracerProvider
	// MetricsOff is set if Meters has no reader.
	MetricsOff bool
	// Durations, if not nil, takes the place of the instrument for lock.wait.duration.
	Durations waitotel.Histogram
	// Process, if not nil, reads the values whose counters began before the Session did.
	Process metrics.Source

	// RequestTime adds the time by goroutine state to sampled spans, in an instrumented build.
	RequestTime bool

	Policy wait.Policy
	Clock  func() time.Duration // as in [wait.Config]
	Losses *metrics.Losses

	isInjected bool
	limits     *metrics.LockLimits // of Meters, or nil
}

// A Session measures the process's waits, and publishes its metrics.
type Session struct {
	// Sources are read at each collection until Close. Their counters begin at zero.
	Sources metrics.Set
	// Waits holds the series of the locks.
	Waits *waitotel.Metrics

	config   Config
	engine   *wait.Engine
	recorder *waitotel.Recorder
	writer   *summary.Writer // nil except under "otelstats run"
	tracer   atomic.Pointer[trace.Tracer]
	warnLate func()

	endpoints requesttime.Endpoints

	stopTiming, stopFlushing, removeSources func()

	// routing orders the changes of provider. It is never held while a provider runs.
	routing          sync.Mutex
	changes, applied int
	closed           bool
}

func newSession(c Config) *Session {
	if c.Durations == nil {
		c.Durations = waitotel.Instrument(process.publisher)
	}
	s := &Session{config: c, Waits: waitotel.NewMetrics(c.Durations)}
	s.Waits.Limits = cmp.Or(c.limits, &process.limits)
	s.warnLate = sync.OnceFunc(func() {
		c.Losses.Warn(errors.New("a collection omitted the current values, since reading them took over " +
			"a tenth of its time; a sampler.Observe callback may be blocked"))
	})
	gate := wait.NewGate(c.Policy)
	s.recorder = waitotel.NewRecorder(waitotel.Config{
		Metrics: s.Waits, Gate: gate, Losses: c.Losses,
		Routing: waitotel.Routing{Default: s.TracerProvider, IsSole: c.Tracers != nil},
	})

	mutex.Install()
	pool.Install()
	s.engine = wait.Start(wait.Config{Gate: gate, Requests: waitotel.Requests{}, Clock: s.config.Clock})
	s.engine.AddSink(s.recorder)
	if s.writer = summary.Connect(); s.writer != nil {
		s.endpoints.OnUpdate = s.writer.Refresh
		s.writer.Attach(s.engine, s.hasMeters, s.endpoints.TakeRecent)
	} else {
		s.engine.AddSink(&providerCheck{session: s})
	}
	if s.stopTiming = func() {}; c.RequestTime {
		s.stopTiming = requesttime.Start(&s.endpoints)
	}
	waitotel.FollowSDK()
	s.stopFlushing = waitotel.FlushWithSDK(s.flushFor)
	s.removeSources = process.totals.Add(s.observe)
	return s
}

// MeterProvider returns the provider that gets the metrics now.
func (s *Session) MeterProvider() metric.MeterProvider {
	if s.config.Meters != nil {
		return s.config.Meters
	}
	return knownMeters.choose()
}

// TracerProvider returns the provider that gets the spans now, other than those of waits under a span.
func (s *Session) TracerProvider() trace.TracerProvider {
	if s.config.Tracers != nil {
		return s.config.Tracers
	}
	return knownTracers.choose()
}

func (s *Session) hasMeters() bool {
	return !s.config.MetricsOff && !waitotel.IsPlaceholder(s.MeterProvider())
}

// Publisher returns the publisher that records to the histograms of the Session's meter provider.
func (s *Session) Publisher() *metrics.Publisher { return process.publisher }

// Tracer returns a tracer that follows the Session's tracer provider.
func (s *Session) Tracer() trace.Tracer { return followingTracer{session: s} }

type followingTracer struct {
	trace.Tracer // nil, and only for the interface's private methods
	session      *Session
}

func (t followingTracer) Start(
	ctx context.Context, name string, options ...trace.SpanStartOption,
) (context.Context, trace.Span) {
	return (*t.session.tracer.Load()).Start(ctx, name, options...)
}

// followProviders moves the Session to the providers that it should use now.
func (s *Session) followProviders() {
	s.routing.Lock()
	s.changes++
	change := s.changes
	s.routing.Unlock()

	// An injected engine describes waits only once the program has a provider for their spans.
	if !s.config.isInjected || knownTracers.sawAny() {
		s.engine.AdmitSpans()
	}
	if s.writer != nil {
		s.writer.Refresh() // The command stops exporting once the program has a meter provider.
	}
	tracer := waitotel.TracerOf(s.TracerProvider())
	outlet, err := process.publisher.Open(s.MeterProvider())
	if err != nil {
		s.config.Losses.Warn(err)
	}

	s.routing.Lock()
	defer s.routing.Unlock()
	if s.closed || change < s.applied {
		return
	}
	s.applied = change
	s.tracer.Store(&tracer)
	if err == nil {
		process.publisher.Publish(outlet, func(ps *metrics.Points) { s.read(ps, outlet) }, s.countLate)
	}
}

// read adds all that the Session publishes to an outlet.
func (s *Session) read(ps *metrics.Points, to *metrics.Outlet) {
	waitotel.ObserveStart(ps, to.Opened)
	goroutine.AsOwn(func() {
		if s.config.Process != nil {
			s.config.Process(ps)
		}
		_ = process.totals.Collect(ps) // observe has recovered from any panic.
	})
}

// observe adds the values that began with the Session.
func (s *Session) observe(ps *metrics.Points) {
	s.engine.HandOver()
	s.recorder.Observe(ps, s.engine.Queues())
	s.endpoints.Observe(ps)
	waitotel.ObserveInstrumented(ps, hook.Present())
	if err := s.Sources.Collect(ps); err != nil {
		s.config.Losses.Error("callback", "panic", err)
	}
	s.config.Losses.Observe(ps)
}

func (s *Session) countLate() {
	s.config.Losses.Errors("callback", "timeout").Add(1)
	s.warnLate()
}

// Flush gives the providers the waits so far, unless ctx ends first.
func (s *Session) Flush(ctx context.Context) error {
	within(ctx, s.engine.HandOver)
	return s.recorder.Flush(ctx, nil, false)
}

// flushFor is a [waitotel.Flusher].
func (s *Session) flushFor(ctx context.Context, provider trace.TracerProvider, isLast bool) (isBlocked bool) {
	ctx, cancel := metrics.Share(ctx)
	defer cancel()
	within(ctx, func() {
		if isLast {
			s.engine.Scan()
		} else {
			s.engine.HandOver()
		}
	})
	return s.recorder.Flush(ctx, provider, isLast) != nil
}

// Stop ends the measuring, and gives the providers the last waits, unless ctx ends first.
// The metrics are published until Close.
func (s *Session) Stop(ctx context.Context) error {
	s.stopTiming()
	s.stopFlushing()
	err := s.engine.Stop(ctx)
	if s.writer != nil {
		within(ctx, func() { s.writer.Detach(s.engine) })
	}
	return errors.Join(err, s.recorder.Close(ctx))
}

// Settle gives the meter provider the counts so far, for the readers that will collect only after Close.
func (s *Session) Settle(ctx context.Context) {
	if s.hasMeters() {
		process.publisher.Settle(ctx)
	}
}

// Close ends the publishing. The next Session gets the counts that no provider has had.
func (s *Session) Close(ctx context.Context) {
	s.routing.Lock()
	s.closed = true
	process.publisher.Stop()
	s.routing.Unlock()
	within(ctx, s.removeSources)

	process.mu.Lock()
	defer process.mu.Unlock()
	process.session = nil
}

// within runs work on another goroutine, and waits for it until ctx ends.
func within(ctx context.Context, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
