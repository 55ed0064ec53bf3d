package export

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// pointBatch keeps a request under gRPC's 4 MiB: none of our points passes 6 kB.
const pointBatch = 500

// A CollectionExporter is a metric exporter that takes a whole collection, with all its resources, in one call.
// Any other exporter gets a call for each service, and for each 500 of the pipeline's own points.
type CollectionExporter interface {
	sdkmetric.Exporter
	// ExportAll gets the resources of other services, followed by the pipeline's own.
	ExportAll(context.Context, []*metricdata.ResourceMetrics) error
}

// Services is a source of metrics about other programs. Its methods are called concurrently.
type Services interface {
	// Collect returns the current values of each service.
	Collect() []*metrics.Service
	// Delivered is called when all of the latest collection has arrived.
	Delivered()
	// Sole returns the resource of the only service, if the pipeline exists for just one.
	Sole() (resource attribute.Set, ok bool)
}

// A metricExporter passes the collections of a pipeline's reader, and those of other services, through its sender.
type metricExporter struct {
	sdkmetric.Exporter
	whole  CollectionExporter // the same exporter, or nil if it is not one
	sender *sender

	mu       sync.Mutex // held while services are exported
	encoders serviceEncoders
}

// meterOptions sets up the pipeline's reader, and the producers that it reads.
func (p *Pipeline) meterOptions() []sdkmetric.Option {
	c := &p.config
	p.exporter = &metricExporter{Exporter: c.Metrics, sender: p.points}
	p.exporter.whole, _ = c.Metrics.(CollectionExporter)
	temporality := c.Metrics.Temporality(sdkmetric.InstrumentKindHistogram)
	p.durations = NewDurations(temporality, c.ExplicitBuckets, exemplarFilter())
	reader := []sdkmetric.PeriodicReaderOption{
		sdkmetric.WithProducer(NewProducer(temporality, p.Counted.Read)),
		sdkmetric.WithProducer(p.durations),
		sdkmetric.WithTimeout(c.MetricsTo.SDKTimeout),
		sdkmetric.WithInterval(NoTimeout), // see collectEvery
	}
	if p.exporter.whole == nil {
		reader = append(reader, sdkmetric.WithMaxExportBatchSize(pointBatch))
	}
	options := []sdkmetric.Option{
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(p.exporter, reader...)),
		// Our sources have cardinality limits of their own, which keep jit.source apart.
		sdkmetric.WithCardinalityLimit(0),
	}
	if !c.ExplicitBuckets {
		options = append(options, sdkmetric.WithView(Views()...))
	}
	return options
}

// exemplarFilter returns the filter that the SDK chooses for its own instruments.
func exemplarFilter() exemplar.Filter {
	switch strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_METRICS_EXEMPLAR_FILTER"))) {
	case "always_on":
		return exemplar.AlwaysOnFilter
	case "always_off":
		return exemplar.AlwaysOffFilter
	}
	return exemplar.TraceBasedFilter
}

// Export returns no error: the sender has reported it.
func (e *metricExporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	own := &metricdata.ResourceMetrics{Resource: e.sender.pipeline.resource(), ScopeMetrics: rm.ScopeMetrics}
	if e.whole != nil {
		e.exportServices(ctx, own)
	} else if countPoints(own) > 0 {
		_ = e.send(ctx, own)
	}
	return nil
}

// exportServices collects and sends the metrics of other services, followed by more.
func (e *metricExporter) exportServices(ctx context.Context, more ...*metricdata.ResourceMetrics) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []*metricdata.ResourceMetrics
	services := e.sender.pipeline.services.Load()
	if services != nil {
		all = e.encoders.encode((*services).Collect(), e.Temporality)
	}
	all = append(all, more...)

	perRequest, isDelivered := 1, true
	if e.whole != nil {
		perRequest = max(1, len(all))
	}
	for request := range slices.Chunk(all, perRequest) {
		all = all[len(request):]
		err := e.send(ctx, request...)
		if _, isRejected := errors.AsType[*RejectedError](err); err != nil && !isRejected {
			isDelivered = false // What was rejected would only be rejected again.
		}
		if _, timedOut := errors.AsType[*timeoutError](err); timedOut && len(all) > 0 {
			// The endpoint is down, and each further request would wait as long.
			skip := func(context.Context) error { return errNotTried }
			_ = e.sender.send(ctx, countPoints(all...), e.isCumulative(), skip)
			break
		}
	}
	if services != nil && isDelivered {
		(*services).Delivered()
	}
}

// send sends one request. That has a single resource, unless the exporter takes whole collections.
func (e *metricExporter) send(ctx context.Context, request ...*metricdata.ResourceMetrics) error {
	return e.sender.send(ctx, countPoints(request...), e.isCumulative(), func(ctx context.Context) error {
		if e.whole != nil {
			return e.whole.ExportAll(ctx, request)
		}
		return e.Exporter.Export(ctx, request[0])
	})
}

func (e *metricExporter) isCumulative() bool {
	return e.Temporality(sdkmetric.InstrumentKindHistogram) == metricdata.CumulativeTemporality
}

func countPoints(all ...*metricdata.ResourceMetrics) (n int64) {
	for _, rm := range all {
		for _, scope := range rm.ScopeMetrics {
			for _, m := range scope.Metrics {
				n += int64(pointsOf[int64](m.Data) + pointsOf[float64](m.Data))
			}
		}
	}
	return n
}

// pointsOf returns the number of points in data, or 0 if they have another number type.
func pointsOf[N int64 | float64](data metricdata.Aggregation) int {
	switch data := data.(type) {
	case metricdata.Sum[N]:
		return len(data.DataPoints)
	case metricdata.Gauge[N]:
		return len(data.DataPoints)
	case metricdata.Histogram[N]:
		return len(data.DataPoints)
	case metricdata.ExponentialHistogram[N]:
		return len(data.DataPoints)
	}
	return 0
}
