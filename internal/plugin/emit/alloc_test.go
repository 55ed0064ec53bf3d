package emit

import (
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestLateLeakGetsARetainedSeriesPastTheLimit(t *testing.T) {
	r, totals := NewAllocSource("test").NewReporter(), make(AllocTotals)
	for line := range 1000 {
		totals.Add(callsite.Site{Function: "early", Line: line + 1}, Amount{1, 10})
	}
	var first metrics.Points
	r.Allocated(&first, totals)
	fixture.Equal(t, "has sites", first.Has(schema.SiteAllocated), true)
	totals.Add(callsite.Site{Function: "late"}, Amount{1, 5000})

	var points metrics.Points
	r.Allocated(&points, totals)
	r.Retained(&points, totals)
	got := make(map[string]int64)
	for p := range points.All() {
		if function, _ := p.Attrs.Value(schema.Function); p.Metric.Unit == "By" {
			got[p.Metric.Name+" "+function.AsString()] += p.Int
		}
	}
	fixture.Equal(t, "bytes", got, map[string]int64{
		"alloc.site.allocated early": 2560, "alloc.site.allocated _OTHER": 7440 + 5000,
		"alloc.site.retained late": 5000, "alloc.site.retained early": 490, "alloc.site.retained _OTHER": 9510,
	})
}

func TestASiteThatRetainsNothingEndsWithAZero(t *testing.T) {
	site, profile := callsite.Site{Function: "leak"}, NewAllocSource("test").NewReporter()
	tracer, keys := NewTracerReporter("test"), new(TracerSite)
	for name, observe := range map[string]func(*metrics.Points, AllocTotals){
		"profile": profile.Retained,
		"tracer": func(ps *metrics.Points, live AllocTotals) {
			tracer.ObserveSite(ps, site, keys, Amount{1, 64}, live[site])
		},
	} {
		var got []int64
		for _, live := range []AllocTotals{{site: {1, 64}}, {}} {
			var points metrics.Points
			observe(&points, live)
			for p := range points.All() {
				if p.Metric == schema.SiteRetained {
					got = append(got, p.Int)
				}
			}
		}
		fixture.Equal(t, name, got, []int64{64, 0})
	}
}
