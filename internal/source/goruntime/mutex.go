// Package goruntime turns what the Go runtime knows about its own process into metrics.
package goruntime

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// ProcessWaitTime is an [collect.Source] for the runtime's total of lock waits.
func ProcessWaitTime(ps *collect.Points) {
	sample := []metrics.Sample{{Name: "/sync/mutex/wait/total:seconds"}}
	metrics.Read(sample)
	if sample[0].Value.Kind() == metrics.KindFloat64 {
		ps.Float(schema.ProcessWaitTime, sample[0].Value.Float64())
	}
}

// MutexSites returns a source for the mutex profile, which is empty unless someone has set its rate.
func MutexSites() collect.Source {
	var admitted emit.SiteCap
	sites := make(siteCache)
	return func(ps *collect.Points) {
		cycles := make(map[callsite.Site]int64)
		for _, r := range records(runtime.MutexProfile) { // the runtime has scaled them by the rate
			cycles[sites.of(r.Stack0)] += r.Cycles
		}
		if len(cycles) == 0 || cyclesPerSecond() <= 0 {
			return
		}
		folded := make(map[callsite.Site]int64)
		for _, s := range emit.RankSites(cycles, func(n int64) int64 { return n }) {
			folded[admitted.Fold(s)] += cycles[s]
		}
		for s, n := range folded {
			ps.Float(schema.SiteWaitTime, float64(n)/cyclesPerSecond(), s.Attributes()...)
		}
	}
}

// cyclesPerSecond returns the profile's unit, which the runtime tells only in the header of the text form.
var cyclesPerSecond = sync.OnceValue(func() (rate float64) {
	var head headWriter
	_ = pprof.Lookup("mutex").WriteTo(&head, 1) // fails once head is full
	if _, value, ok := bytes.Cut(head, []byte("cycles/second=")); ok {
		_, _ = fmt.Sscan(string(value), &rate) // a failure leaves it unknown
	}
	return rate
})

// A headWriter keeps the start of what it is given.
type headWriter []byte

func (h *headWriter) Write(p []byte) (int, error) {
	if len(*h) > 256 {
		return 0, errors.New("enough")
	}
	*h = append(*h, p...)
	return len(p), nil
}
