package otelstatsreceiver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/otelstatsreceiver/internal/convert"
	"github.com/otelstatsgo/otelstats-go/otelstatsreceiver/internal/metadata"
)

// shutdownTime bounds the reading of what is left and its delivery, whatever the consumers do.
const shutdownTime = 2 * time.Second

// A statsReceiver runs the same agent as the CLI, and passes what that reads to the Collector.
type statsReceiver struct {
	id      component.ID
	config  *Config
	logger  *zap.Logger
	reports *receiverhelper.ObsReport
	health  health
	unshare func() // makes the factory forget the receiver

	// One of the consumers can be nil.
	metrics consumer.Metrics
	traces  consumer.Traces

	// The Collector starts and stops the receiver once for each signal.
	starts   atomic.Int32
	stopping sync.Once
	agent    *agent.Agent // nil if it was never started
}

// Start implements [component.Component]. Only the last call starts the agent, which sends at once:
// the Collector promises that a signal's consumers are ready only when it starts that signal.
func (r *statsReceiver) Start(_ context.Context, host component.Host) (err error) {
	r.unshare()
	r.health.add(host)
	if hasBothSignals := r.metrics != nil && r.traces != nil; r.starts.Add(1) == 1 && hasBothSignals {
		return nil
	}
	a := r.config.agent()
	a.Name, a.Health = r.id.String(), r.health.set
	a.Warn = func(message string) { r.logger.Warn(message) }
	if r.metrics != nil {
		a.Metrics = r.consumeMetrics
	}
	if r.traces != nil {
		a.Spans = r.consumeSpans
	}
	r.agent, err = a.Start()
	return err
}

func (r *statsReceiver) consumeMetrics(ctx context.Context, collected []*metricdata.ResourceMetrics) error {
	metrics := convert.Metrics(collected, r.config.isEnabled)
	ctx, points := r.reports.StartMetricsOp(ctx), metrics.DataPointCount()
	err := r.metrics.ConsumeMetrics(ctx, metrics)
	r.reports.EndMetricsOp(ctx, metadata.Type.String(), points, err)
	return err
}

func (r *statsReceiver) consumeSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	ctx = r.reports.StartTracesOp(ctx)
	err := r.traces.ConsumeTraces(ctx, convert.Spans(spans))
	r.reports.EndTracesOp(ctx, metadata.Type.String(), len(spans), err)
	return err
}

// Shutdown implements [component.Component].
// What could not be delivered in time is logged, and is not returned as an error.
func (r *statsReceiver) Shutdown(ctx context.Context) error {
	r.stopping.Do(func() {
		r.unshare()
		if r.agent == nil {
			return
		}
		r.health.close()
		if err := r.agent.Close(ctx, shutdownTime); err != nil {
			r.logger.Warn("Not all was delivered before the shutdown", zap.Error(err))
		}
	})
	return nil
}
