package export

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/shutdown"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

// DefaultTimeout limits an export unless the user sets another limit.
const DefaultTimeout = 10 * time.Second

// PipelineConfig describes a Pipeline. Resource and Losses are required, and so is Interval if there are metrics.
type PipelineConfig struct {
	// Metrics and Spans are the exporters, which the pipeline shuts down. A nil one disables its signal.
	Metrics            sdkmetric.Exporter
	Spans              sdktrace.SpanExporter
	MetricsTo, SpansTo Destination

	Resource *resource.Resource
	// Given holds those of the resource attributes that the user has set, which override those of any process.
	Given []attribute.KeyValue
	// Interval is the time between two collections.
	Interval time.Duration
	// SpanDelay is how long spans gather before they are sent, and Sampler chooses them. The defaults are the SDK's.
	SpanDelay time.Duration
	Sampler   sdktrace.Sampler
	// ExplicitBuckets asks for histograms with explicit buckets, in place of exponential ones.
	ExplicitBuckets bool

	// OneShot gives up on a signal at its first timeout, and leaves all reporting to [Pipeline.EndMetrics].
	OneShot bool
	// AbandonSpans makes [Pipeline.EndSpans] drop the spans that it has no time for, so the last metrics count them.
	AbandonSpans bool
	// BeforeCollection, if not nil, is called before each scheduled collection and before the last.
	BeforeCollection func()

	Losses *metrics.Losses
	// Report, if not nil, gets the result of each export, and an error for each span that finds the queue full.
	// Otherwise Losses gets one warning for each outage.
	Report func(Signal, error)
}

// A Pipeline is a pair of providers over SDK exporters. It bounds each export, and counts every loss.
// Start, the command and the receiver each run one.
type Pipeline struct {
	Meters  *sdkmetric.MeterProvider
	Tracers *sdktrace.TracerProvider
	// Counted is what the pipeline's [Producer] reads.
	Counted metrics.CountedSources

	config   PipelineConfig
	services atomic.Pointer[Services]
	closing  atomic.Bool

	points, spans *sender
	// These are nil for a signal that is disabled.
	exporter  *metricExporter
	durations *Durations
	queue     *spanQueue

	collectNow, stopCollecting chan struct{}
	collecting                 sync.WaitGroup
	// endSpans returns once the last spans have been sent or lost.
	endSpans func() error
}

// NewPipeline returns a running Pipeline, which the caller must end with [Pipeline.EndMetrics].
func NewPipeline(c PipelineConfig) *Pipeline {
	p := &Pipeline{config: c, collectNow: make(chan struct{}, 1), stopCollecting: make(chan struct{})}
	p.points, p.spans = newSender(p, Metrics, c.MetricsTo), newSender(p, Traces, c.SpansTo)
	if c.OneShot && c.MetricsTo.Host == c.SpansTo.Host {
		p.points.sibling, p.spans.sibling = p.spans, p.points
	}
	meters := []sdkmetric.Option{sdkmetric.WithResource(c.Resource)}
	if c.Metrics != nil {
		meters = append(meters, p.meterOptions()...)
	}
	p.Meters = sdkmetric.NewMeterProvider(meters...)

	tracers := []sdktrace.TracerProviderOption{sdktrace.WithResource(c.Resource), sdktrace.WithSampler(c.Sampler)}
	if c.Spans != nil {
		p.queue = newSpanQueue(p)
		tracers = append(tracers, sdktrace.WithSpanProcessor(p.queue))
	} else {
		tracers = append(tracers, sdktrace.WithSampler(sdktrace.NeverSample()))
	}
	p.Tracers = sdktrace.NewTracerProvider(tracers...)
	// With no deadline, the SDK hands over every span, and the sender counts those that it cannot send.
	p.endSpans = sync.OnceValue(func() error { return p.Tracers.Shutdown(context.Background()) })

	if c.Metrics != nil {
		p.collecting.Go(func() { p.collectEvery(c.Interval) })
	}
	return p
}

// collectEvery takes the place of the reader's own timer. At Shutdown the reader would cancel
// a collection in progress, lose its deltas, and report that as an error.
func (p *Pipeline) collectEvery(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for !p.closing.Load() {
		select {
		case <-p.stopCollecting:
			return
		case <-p.collectNow:
		case <-ticker.C:
		}
		if err := p.collect(p.Meters.ForceFlush); err != nil {
			p.config.Losses.Warn(fmt.Errorf("collecting metrics: %w", err))
		}
	}
}

// collect exports the metrics of other services, and the pipeline's own through the provider's flush.
func (p *Pipeline) collect(flush func(context.Context) error) error {
	if p.config.BeforeCollection != nil {
		p.config.BeforeCollection()
	}
	if p.exporter != nil && p.exporter.whole == nil { // Otherwise they go with the pipeline's own.
		ctx, cancel := context.WithTimeout(context.Background(), p.points.SDKTimeout)
		defer cancel()
		p.exporter.exportServices(ctx)
	}
	return flush(context.Background())
}

// CollectNow starts a collection before the interval is over. It does not wait for it.
func (p *Pipeline) CollectNow() {
	select {
	case p.collectNow <- struct{}{}:
	default: // One is due already.
	}
}

// SetServices makes each collection include the given services. If there is a sole one, the pipeline's own
// metrics and spans take its resource, which can become known only after the pipeline was built.
func (p *Pipeline) SetServices(s Services) { p.services.Store(&s) }

// resource returns the resource of the pipeline's own metrics and spans.
// Those of the providers will not do, since the SDK adds OTEL_RESOURCE_ATTRIBUTES to them.
func (p *Pipeline) resource() *resource.Resource {
	if services := p.services.Load(); services != nil {
		if attrs, ok := (*services).Sole(); ok {
			return ServiceResource(attrs)
		}
	}
	return p.config.Resource
}

// Config returns what the pipeline was built from.
func (p *Pipeline) Config() PipelineConfig { return p.config }

// Durations returns where the values of lock.wait.duration go, or nil if metrics are disabled.
func (p *Pipeline) Durations() waitotel.Histogram {
	if p.durations == nil {
		return nil
	}
	return p.durations.Series
}

// Timeout returns the longest time that one export may take, which can be [NoTimeout].
func (p *Pipeline) Timeout() time.Duration {
	if !p.Exporting() {
		return DefaultTimeout
	}
	return max(p.config.MetricsTo.Timeout, p.config.SpansTo.Timeout)
}

// ExportingMetrics reports whether there are collections.
func (p *Pipeline) ExportingMetrics() bool { return p.config.Metrics != nil }

// Exporting reports whether any signal is enabled.
func (p *Pipeline) Exporting() bool { return p.config.Metrics != nil || p.config.Spans != nil }

// Accepted returns how many metric points and spans have been accepted so far.
func (p *Pipeline) Accepted() (points, spans int64) {
	points, _ = p.points.result()
	spans, _ = p.spans.result()
	return points, spans
}

// FlushSpans waits until the spans made so far have been sent. The pipeline counts any failure.
func (p *Pipeline) FlushSpans(ctx context.Context) { _ = p.Tracers.ForceFlush(ctx) }

// ForceFlush exports what both providers hold. Its error covers the exports that failed meanwhile.
func (p *Pipeline) ForceFlush(ctx context.Context) error {
	spansErr := make(chan error, 1)
	go func() { spansErr <- p.spans.flush(ctx, p.Tracers.ForceFlush) }()
	return errors.Join(p.points.flush(ctx, p.Meters.ForceFlush), <-spansErr)
}

// EndSpans starts to send the last spans. If ctx ends first, they continue beside the last metrics, unless
// [PipelineConfig.AbandonSpans] is set. [Pipeline.EndMetrics] returns the losses.
func (p *Pipeline) EndSpans(ctx context.Context) error {
	p.closing.Store(true)
	if shutdown.Within(ctx, p.endSpans) != nil && p.queue != nil && p.config.AbandonSpans {
		p.queue.abandon()
	}
	return nil
}

// EndMetrics delivers all that is left, and aborts every export when ctx ends. Call it once. Its error covers
// all that was ever lost: every span, and every metric point that no later export made up for.
func (p *Pipeline) EndMetrics(ctx context.Context) error {
	p.closing.Store(true)
	close(p.stopCollecting)
	defer p.abort()
	defer context.AfterFunc(ctx, p.abort)()
	err := shutdown.Within(ctx, func() error {
		p.collecting.Wait()
		return errors.Join(p.collect(p.Meters.Shutdown), p.endSpans())
	})
	if err != nil && errors.Is(err, ctx.Err()) { // Only a user's callback or consumer can ignore an abort.
		err = fmt.Errorf("the last export did not finish: %w", err)
	}
	_, spansLost := p.spans.result()
	_, pointsLost := p.points.result()
	return errors.Join(spansLost, pointsLost, err)
}

// abort ends the exports in progress, and makes all later ones fail.
func (p *Pipeline) abort() {
	p.points.giveUp(errNotTried)
	p.spans.giveUp(errNotTried)
}
