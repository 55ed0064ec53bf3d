package goruntime

import (
	"os"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/procmaps"
)

// ExecutableMemory returns a source for this process's anonymous executable memory, under the given jit.name.
// That is also the jit.memory.usage, unless the points have one already: call it after the recorders have been read.
func ExecutableMemory(name string, losses *metrics.Losses) metrics.Source {
	origin := emit.NewOrigin(name, "procmaps")
	var warned sync.Once
	var wasUsage bool
	return func(ps *metrics.Points) {
		usage, err := procmaps.Process(os.Getpid())
		if err != nil {
			losses.Errors("procmaps", "unreadable").Add(1)
			warned.Do(func() { losses.Warn(err) })
			return
		}
		ps.Int(schema.JITCommitted, usage.Total(), origin.Attrs...)
		if !ps.Has(schema.JITUsage) {
			ps.Int(schema.JITUsage, usage.Total(), origin.Attrs...)
			wasUsage = true
		} else if wasUsage {
			// Prometheus would add the last value of a series that has ended to the recorders' for five minutes.
			ps.Int(schema.JITUsage, 0, origin.Attrs...)
		}
	}
}
