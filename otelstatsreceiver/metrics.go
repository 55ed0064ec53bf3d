package otelstatsreceiver

import (
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/otelstatsreceiver/internal/convert"
	"github.com/otelstatsgo/otelstats-go/otelstatsreceiver/internal/metadata"
)

// Every point is cumulative, so one that a consumer refuses is made up for by the next.
const cumulative = metricdata.CumulativeTemporality

// collectEachInterval collects at once, then at each interval, and a last time when it is stopped.
// A consumer that blocks holds it up, and nothing piles up meanwhile.
func (r *statsReceiver) collectEachInterval() {
	defer close(r.collected)
	if r.metrics == nil {
		return
	}
	if r.watcher != nil {
		defer r.watcher.Close()
	}
	ticker := time.NewTicker(r.config.CollectionInterval)
	defer ticker.Stop()
	for {
		r.collect()
		select {
		case <-ticker.C:
		case <-r.stop:
			r.collect()
			return
		}
	}
}

func (r *statsReceiver) collect() {
	if r.alive.Err() != nil {
		return
	}
	metrics := pmetric.NewMetrics()
	if r.watcher != nil {
		for _, service := range r.services.Encode(r.alive, r.watcher.Collect()) {
			convert.Metrics(metrics.ResourceMetrics().AppendEmpty(), service)
		}
		r.health.set(listingProcesses, r.watcher.Err())
	}
	r.collectOwn(metrics.ResourceMetrics().AppendEmpty())

	ctx, points := r.reports.StartMetricsOp(r.alive), metrics.DataPointCount()
	err := r.metrics.ConsumeMetrics(ctx, metrics)
	r.reports.EndMetricsOp(ctx, metadata.Type.String(), points, err)
	r.health.set(sendingMetrics, err)
	if err != nil {
		r.losses.Errors(consumerSource, "export_failed").Add(1)
	} else if r.watcher != nil {
		r.watcher.Delivered()
	}
}

// collectOwn gives what the files hold, and the receiver's losses.
func (r *statsReceiver) collectOwn(to pmetric.ResourceMetrics) {
	isWhole := r.files.awaitBacklog()
	var own metricdata.ResourceMetrics
	if err := r.reader.Collect(r.alive, &own); err != nil {
		r.losses.Warn(fmt.Errorf("collecting metrics: %w", err))
	}
	own.Resource = r.resource
	convert.Metrics(to, &own)

	isLoss := func(m pmetric.Metric) bool {
		return slices.Contains([]string{schema.Errors.Name, schema.SpansDropped.Name}, m.Name())
	}
	to.ScopeMetrics().RemoveIf(func(scope pmetric.ScopeMetrics) bool {
		scope.Metrics().RemoveIf(func(m pmetric.Metric) bool { return !isWhole && !isLoss(m) })
		for _, m := range scope.Metrics().All() {
			if !isLoss(m) && !r.config.Files.SkipExisting {
				convert.SetStart(m, collectorStart)
			}
		}
		return scope.Metrics().Len() == 0
	})
}
