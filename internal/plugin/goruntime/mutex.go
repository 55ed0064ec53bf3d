// Package goruntime reads the Go runtime's profiles and metrics, and the process's executable memory.
package goruntime

import (
	runtimemetrics "runtime/metrics"
	_ "unsafe" // for go:linkname

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// ProcessWaitTime is a [metrics.Source] for the runtime's estimate of all lock waits, which samples one in eight.
func ProcessWaitTime(ps *metrics.Points) {
	sample := []runtimemetrics.Sample{{Name: "/sync/mutex/wait/total:seconds"}}
	runtimemetrics.Read(sample)
	if sample[0].Value.Kind() == runtimemetrics.KindFloat64 {
		ps.Float(schema.ProcessWaitTime, sample[0].Value.Float64())
	}
}

// mutexSites belongs to the process, as the profile does, so that each plugin keeps the same series.
var mutexSites = metrics.NewTable(metrics.Limits{Rows: metrics.MaxSeries},
	[]metrics.Column{{Metric: schema.SiteWaitTime}}, schema.Function.String(schema.Overflow))

// MutexSites returns a source for the mutex profile, which is empty unless its rate has been set.
func MutexSites() metrics.Source {
	var index siteIndex
	var keys []*metrics.Key // of index.sites
	return func(ps *metrics.Points) {
		records := readRecords(len(index.ofRecord), mutexProfile)
		for i := len(index.ofRecord); i < len(records); i++ {
			index.add(callsite.Application(oldest(records, i).Stack()))
		}
		for _, site := range index.sites[len(keys):] {
			keys = append(keys, mutexSites.NewKey(nil, schema.SiteAttributes(site)...))
		}
		cycles := make([]int64, len(keys))
		for i, site := range index.ofRecord {
			cycles[site] += oldest(records, i).Cycles // the runtime has scaled them by the rate
		}
		for i, key := range keys {
			row := ps.Row(key)
			row.Size = cycles[i]
			row.Float(0, float64(cycles[i])/float64(cyclesPerSecond()))
		}
	}
}

// cyclesPerSecond returns the profile's unit. The runtime keeps this function for packages that link to it by name.
// The only public source is the header that pprof.Lookup("mutex") writes, and a program that links
// pprof.Lookup has heap profiling turned on.
//
//go:linkname cyclesPerSecond runtime/pprof.runtime_cyclesPerSecond
func cyclesPerSecond() int64
