package agent

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// collectorStart is the start time of the totals of files that are read from their beginnings.
var collectorStart = time.Now()

// A backlog is what the files held when a receiver started.
//
// A reload of the Collector builds a new receiver, which reads the files again and arrives at the same totals.
// Those continue the old series only if they have the same start time, and are not sent until they are complete.
// A backend would take another start time, or a lower value, for a new count. The SDK cannot backdate
// an instrument, so the start time is set in its output.
type backlog struct {
	read chan struct{} // closed once the totals hold all of it
	// isComplete is true if read was closed before the latest collection began.
	isComplete atomic.Bool
}

// await returns once r has read the backlog, or has been stopped.
func (b *backlog) await(r *Reading) {
	if r.following.CatchUp(context.Background()) {
		r.sink.EndBatches()
		close(b.read)
	}
}

// beforeCollection waits a moment for the backlog, so that a small one is in the first collection.
func (b *backlog) beforeCollection() {
	select {
	case <-b.read:
		b.isComplete.Store(true)
	case <-time.After(100 * time.Millisecond):
	}
}

// continueTotals gives the files' totals their start time, or omits them if they are incomplete.
// The receiver's own losses do start afresh.
func (b *backlog) continueTotals(own *metricdata.ResourceMetrics) {
	isOfFiles := func(m metricdata.Metrics) bool {
		return m.Name != schema.Errors.Name && m.Name != schema.SpansDropped.Name
	}
	own.ScopeMetrics = slices.Clone(own.ScopeMetrics) // The reader reuses its slices.
	for i := range own.ScopeMetrics {
		scope := &own.ScopeMetrics[i]
		if !b.isComplete.Load() {
			scope.Metrics = slices.DeleteFunc(slices.Clone(scope.Metrics), isOfFiles)
		}
		for _, m := range scope.Metrics {
			if isOfFiles(m) {
				setStart[int64](m.Data)
				setStart[float64](m.Data)
			}
		}
	}
}

// setStart ignores data that has another type of number.
func setStart[N int64 | float64](data metricdata.Aggregation) {
	switch data := data.(type) {
	case metricdata.Sum[N]:
		for i := range data.DataPoints {
			data.DataPoints[i].StartTime = collectorStart
		}
	case metricdata.ExponentialHistogram[N]:
		for i := range data.DataPoints {
			data.DataPoints[i].StartTime = collectorStart
		}
	}
}
