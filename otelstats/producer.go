package otelstats

import (
	"context"
	"sync/atomic"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/shutdown"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// hasProducer reports whether the program has called NewProducer.
var hasProducer atomic.Bool

// produced holds the histograms of the latest plugin that has read files under Register, or nil.
var produced atomic.Pointer[histograms]

type histograms struct {
	read    func() []metrics.Counted
	isFinal bool // The plugin has been shut down.
}

// produceHistograms gives the program's producers what read returns.
// Stop keeps only its last result, for the readers that collect after Shutdown.
func produceHistograms(read func() []metrics.Counted) (stop shutdown.Step) {
	produced.Store(&histograms{read: read})
	return func(context.Context) error {
		final := read()
		produced.Store(&histograms{read: func() []metrics.Counted { return final }, isFinal: true})
		return nil
	}
}

// NewProducer returns a metric producer for pre-aggregated jit.trace.size histograms, such as those in the pystats
// dumps of [WithFiles]. The metrics API cannot record existing buckets. Their scope is [ScopeName]+"/producer".
//
// Give each reader its own producer, through [sdkmetric.WithProducer]. Pass [WithTemporality] if the reader exports
// deltas; other options have no effect. The producer is empty until [Register] is called, and never returns an error.
func NewProducer(options ...Option) sdkmetric.Producer {
	hasProducer.Store(true)
	earlier := produced.Load()
	read := func() []metrics.Counted {
		latest := produced.Load()
		if latest == earlier && (latest == nil || latest.isFinal) {
			return nil // Final counts belong to the producers that existed before Shutdown.
		}
		return latest.read()
	}
	var c config
	c.apply(options)
	return export.NewProducer(c.temporality, read)
}

// Views returns views that make otelstats' histograms, and no others, base-2 exponential.
// Pass them to [sdkmetric.WithView]. Without them the histograms have explicit buckets that suit their units.
//
// The SDK does not merge views. If one of the program's own also matches one
// of these histograms, put that view first, and set the aggregation in it.
func Views() []sdkmetric.View { return export.Views() }
