package otelstats

import (
	"errors"
	"math"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/goruntime"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
)

// An Option configures [Register] and [Start], except for [WithTemporality], which alone configures [NewProducer].
type Option func(*config)

type config struct {
	meters      metric.MeterProvider
	tracers     trace.TracerProvider
	temporality metricdata.Temporality
	pipeline    pipelineOptions

	enabled       bool
	requestTime   bool
	policy        wait.Policy
	mutexFraction int
	processJIT    []string // the name from each WithProcessJIT
	files         filesOptions

	// These are set by their options, so that a program links their code only if it calls those.
	heapSites   func(*metrics.Losses) metrics.Source
	followFiles func(*Plugin, *emit.JITRecorder)
}

// pipelineOptions holds the options that only Start takes.
type pipelineOptions struct {
	endpoint, protocol, serviceName string
	interval                        time.Duration
}

func (c *config) apply(options []Option) {
	for _, option := range options {
		if option != nil {
			option(c)
		}
	}
}

func (c *config) check() error {
	if c.temporality != 0 {
		return errors.New("WithTemporality is for NewProducer; " +
			"Start follows OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE")
	}
	if len(c.processJIT) > 1 {
		return errors.New("WithProcessJIT is given more than once, but the process's mappings do not show which JIT " +
			"owns them; give one name for all, and use a jitmetrics.Recorder for each JIT")
	}
	p := c.policy
	leastTime := min(p.Threshold, p.RootThreshold, p.StuckThreshold, c.pipeline.interval)
	leastCount := min(int64(p.Burst), int64(c.mutexFraction), c.files.allocationInterval)
	if leastTime < 0 || leastCount < 0 || p.Rate < 0 || math.IsNaN(p.Rate) {
		return errors.New("thresholds, limits, fractions and intervals must not be negative")
	}
	return nil
}

// WithMeterProvider makes [Register] use mp instead of the global meter provider.
func WithMeterProvider(mp metric.MeterProvider) Option { return func(c *config) { c.meters = mp } }

// WithTracerProvider sends all spans to tp. Without it, [Register] gives a wait's span to
// its parent's provider and other spans to the global provider, and [Start] uses its own.
func WithTracerProvider(tp trace.TracerProvider) Option { return func(c *config) { c.tracers = tp } }

// WithEndpoint sets the collector's URL or host:port for [Start].
// Unless empty, it overrides OTEL_EXPORTER_OTLP_ENDPOINT.
func WithEndpoint(endpoint string) Option { return func(c *config) { c.pipeline.endpoint = endpoint } }

// WithProtocol sets "grpc" or "http/protobuf" for [Start]. Unless empty, it overrides OTEL_EXPORTER_OTLP_PROTOCOL.
func WithProtocol(protocol string) Option { return func(c *config) { c.pipeline.protocol = protocol } }

// WithServiceName sets service.name for [Start]. Unless empty, it overrides OTEL_SERVICE_NAME.
func WithServiceName(name string) Option { return func(c *config) { c.pipeline.serviceName = name } }

// WithInterval sets the export interval for [Start]. Unless zero, it
// overrides OTEL_METRIC_EXPORT_INTERVAL and OTEL_BSP_SCHEDULE_DELAY.
func WithInterval(d time.Duration) Option { return func(c *config) { c.pipeline.interval = d } }

// WithTemporality sets the temporality of [NewProducer], which must match its exporter's. The default is cumulative.
func WithTemporality(t metricdata.Temporality) Option { return func(c *config) { c.temporality = t } }

// WithSpanThreshold sets the shortest lock wait that becomes a span in a sampled trace. The default is 500 µs.
func WithSpanThreshold(d time.Duration) Option { return func(c *config) { c.policy.Threshold = d } }

// WithRootSpanThreshold sets the shortest lock wait outside a sampled
// trace that becomes a root span. The default is 100 ms.
func WithRootSpanThreshold(d time.Duration) Option {
	return func(c *config) { c.policy.RootThreshold = d }
}

// WithStuckThreshold sets the age at which a wait in progress is reported in
// a lock.stuck trace. The default is 10 seconds. Zero disables these traces.
func WithStuckThreshold(d time.Duration) Option {
	return func(c *config) { c.policy.StuckThreshold = d }
}

// WithSpanLimit sets the rate limit and burst of lock wait spans. The default is 100 per second, and 512.
//
// Sampled requests have a second such budget for waits that reach the root span threshold. Root spans have a third,
// so unsampled traffic never displaces a sampled request's span. Every wait still counts in lock.wait.duration.
func WithSpanLimit(perSecond float64, burst int) Option {
	return func(c *config) { c.policy.Rate, c.policy.Burst = perSecond, burst }
}

// WithRequestTime sets whether sampled spans report where their time went, in an instrumented build.
//
// That covers the goroutine.* attributes and the counter goroutine.request.time.
// The default is OTELSTATS_REQUEST_TIME, or else true.
func WithRequestTime(enabled bool) Option { return func(c *config) { c.requestTime = enabled } }

// WithMutexProfile enables lock.site.wait.time, by setting [runtime.SetMutexProfileFraction] until Shutdown.
//
// The profile samples one in that many contention events, in the whole process.
// Without this option, the metric appears only if the program has set a fraction.
func WithMutexProfile(fraction int) Option { return func(c *config) { c.mutexFraction = fraction } }

// WithHeapProfile exports alloc.site.* from Go's heap profile.
//
// It does not set [runtime.MemProfileRate], but the linker enables heap profiling
// in a program that calls this function, as in any that can read the profile.
func WithHeapProfile() Option { return func(c *config) { c.heapSites = goruntime.HeapSites } }

// WithProcessJIT exports the process's anonymous executable memory as jit.memory.committed, on Linux.
//
// That shows an embedded JIT without an adapter. While no open jitmetrics.Recorder reports memory, the value is
// also exported as jit.memory.usage. The name labels the code of all JITs, so giving the option twice is an error.
func WithProcessJIT(name string) Option {
	return func(c *config) { c.processJIT = append(c.processJIT, name) }
}
