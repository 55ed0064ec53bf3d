package sampler

import (
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// Stats holds the metrics of a sample buffer.
type Stats struct {
	// Limit is the capacity of all threads in bytes, and Usage the part that is not yet drained.
	Limit, Usage int64
	// Utilization is the used part of the fullest thread's space, from 0 to 1.
	Utilization float64
	// Full is the number of threads that drop samples until they are drained.
	Full int
	// Stored and Dropped count all the samples ever offered.
	Stored, Dropped int64
}

// Unknown is the value for a field of [Stats] that the caller of [Observe] does not know.
// Zero would be exported as a true zero.
const Unknown = -1

// Observe reports an external buffer through the sampler.* metrics, until stop is called.
//
// Each collection calls read, and so does stop; read must be quick and must not call stop. It returns
// [Unknown] for whatever it does not know. A count that falls is taken as a restart.
func Observe(name string, read func() Stats) (stop func()) {
	reporter := emit.NewBufferReporter(name)
	return emit.Sources.Add(func(ps *metrics.Points) { reporter.Observe(ps, emit.BufferStats(read())) })
}
