package allocsite

import (
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/observe"
	"github.com/otelstatsgo/otelstats-go/internal/signal"
	"github.com/otelstatsgo/otelstats-go/internal/site"
)

func TestLateLeakGetsARetainedSeriesPastTheCap(t *testing.T) {
	r, totals := NewReporter("test"), make(Totals)
	for line := range 1000 {
		totals.Add(site.Site{Function: "early", Line: line + 1}, Amount{1, 10})
	}
	r.Allocated(new(observe.Points), totals)
	totals.Add(site.Site{Function: "late"}, Amount{1, 5000})

	var points observe.Points
	r.Allocated(&points, totals)
	r.Retained(&points, totals)
	got := make(map[string]int64)
	for p := range points.All() {
		if function, _ := p.Attrs.Value(signal.Function); p.Metric.Unit == "By" {
			got[p.Metric.Name+" "+function.AsString()] += p.Int
		}
	}
	fixture.Equal(t, "bytes", got, map[string]int64{
		"alloc.site.allocated early": 2560, "alloc.site.allocated _OTHER": 7440 + 5000,
		"alloc.site.retained late": 5000, "alloc.site.retained early": 490, "alloc.site.retained _OTHER": 9510,
	})
}
