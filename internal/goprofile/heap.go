package goprofile

import (
	"math"
	"runtime"

	"github.com/otelstatsgo/otelstats-go/internal/allocsite"
	"github.com/otelstatsgo/otelstats-go/internal/observe"
)

// HeapSites returns a source for the heap profile, which is as of the last garbage collection but one.
func HeapSites() observe.Source {
	reporter, sites := allocsite.NewReporter("heap_profile"), make(siteCache)
	read := func(p []runtime.MemProfileRecord) (int, bool) { return runtime.MemProfile(p, true) }
	return func(ps *observe.Points) {
		allocated, retained := make(allocsite.Totals), make(allocsite.Totals)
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
func unsample(objects, bytes int64) allocsite.Amount {
	scale := 1.0
	if rate := runtime.MemProfileRate; rate > 1 && bytes > 0 {
		scale = -1 / math.Expm1(-float64(bytes)/float64(objects)/float64(rate))
	}
	return allocsite.Amount{Objects: int64(float64(objects) * scale), Bytes: int64(float64(bytes) * scale)}
}
