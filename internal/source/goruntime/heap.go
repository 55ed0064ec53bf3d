package goruntime

import (
	"math"
	"runtime"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// HeapSites returns a source for the heap profile, which is as of the last garbage collection but one.
func HeapSites() collect.Source {
	reporter, sites := emit.NewAllocReporter("heap_profile"), make(siteCache)
	read := func(p []runtime.MemProfileRecord) (int, bool) { return runtime.MemProfile(p, true) }
	return func(ps *collect.Points) {
		allocated, retained := make(emit.AllocTotals), make(emit.AllocTotals)
		for _, r := range records(read) {
			if r.AllocObjects == 0 {
				continue
			}
			s := sites.of(r.Stack0)
			allocated.Add(s, unsample(r.AllocObjects, r.AllocBytes))
			if r.InUseObjects() > 0 {
				retained.Add(s, unsample(r.InUseObjects(), r.InUseBytes()))
			}
		}
		reporter.Allocated(ps, allocated)
		reporter.Retained(ps, retained)
	}
}

// unsample estimates what some sampled objects of equal size stand for. The runtime
// picks an object with the probability 1 - exp(-size/rate).
func unsample(objects, bytes int64) emit.Amount {
	scale := 1.0
	if rate := runtime.MemProfileRate; rate > 1 && bytes > 0 {
		scale = -1 / math.Expm1(-float64(bytes)/float64(objects)/float64(rate))
	}
	return emit.Amount{Objects: int64(float64(objects) * scale), Bytes: int64(float64(bytes) * scale)}
}
