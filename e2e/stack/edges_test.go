package stack

import (
	"math"
	"net/url"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

type check func(*testing.T, *stack, dashboard)

// edgeCases each add programs to TestDashboard's history, and return what must then be true.
var edgeCases = map[string]func(*history) check{
	"a series' first stall is shown":                 firstStall,
	"an old process draws no spike":                  oldProcess,
	"an outage hides only the totals from before it": afterAnOutage,
	"the GIL's holder is that of the time range":     gilHolderInRange,
	"JITOff ignores a program that never had it on":  jitOff,
	"quantiles are empty if a scrape has no buckets": scrapeWithoutBuckets,
	"a series that ends with no zero disappears":     endedSeries,
	"locks are limited, filtered and linked":         manyLocks,
}

var pushed = pipeline{interval: time.Minute, views: true}

// show returns the series of a panel's first query.
func (s *stack) show(t *testing.T, d dashboard, title string, v view) []series {
	t.Helper()
	return s.draw(t, d.targetsOf(title)[0], v)
}

func firstStall(h *history) check {
	stallAt := func(at float64) func(recordFunc, float64) {
		return func(record recordFunc, minute float64) {
			if minute == at {
				record(schema.WaitDuration, 0.45, cache)
				record(schema.CompileDuration, 0.45, "jit.name=myvm")
			}
		}
	}
	var jobs []string
	for _, p := range pipelines() {
		late, cold, restarted, rerun := "late-"+p.String(), "cold-"+p.String(), "restarted-"+p.String(), "rerun-"+p.String()
		jobs = append(jobs, late, cold, restarted, rerun)
		h.run(program{pipeline: p, job: late, to: lastMinute, work: stallAt(15.5)})
		h.run(program{pipeline: p, job: cold, from: 15, to: lastMinute, work: stallAt(15.5)})
		// Without a service.instance.id, the second run continues the series of the first.
		h.run(program{pipeline: p, job: restarted, to: 4, work: stallAt(1)})
		h.run(program{pipeline: p, job: restarted, from: 4, to: lastMinute, work: stallAt(15.5)})
		h.run(program{pipeline: p, job: rerun, to: 4, work: stallAt(1)})
		h.run(program{pipeline: p, job: rerun, from: 15, to: lastMinute, work: stallAt(15.5)})
	}
	return func(t *testing.T, s *stack, d dashboard) {
		for _, job := range jobs {
			for _, title := range []string{"Wait quantiles", "Compile duration"} {
				found := s.show(t, d, title, h.view(job, 14, lastMinute))
				if len(found) != 1 || len(found[0].Values) != 4 || math.Abs(peak(found)-0.45) > 0.05 {
					t.Errorf("%s of %s: got %v, want 0.45 for the four minutes of the window", title, job, found)
				}
			}
			fixture.Near(t, job+"'s wait time", peak(s.show(t, d, "Top locks by wait time", h.view(job, 14, lastMinute))), 0.45, 1e-9)
		}
	}
}

func oldProcess(h *history) check {
	// Each has done 50,000 compilations and waited for an hour by its first export, and then compiles once a second.
	// Another lock first stalls later.
	run := func(p program) string {
		earlier := 50_000.0
		p.to, p.work = lastMinute, func(record recordFunc, minute float64) {
			if earlier > 0 {
				record(schema.WaitDuration, 3600, "lock.name=earlier")
			}
			if minute == 19.5 {
				record(schema.WaitDuration, 0.45, cache)
			}
			record(schema.Compilations, earlier+tick.Seconds(), "jit.name=jvm")
			earlier = 0
		}
		h.run(p)
		return p.job
	}
	attached := run(program{pipeline: pushed, job: "attached", monitored: "jvm", from: 12})
	jobs := []string{
		run(program{pipeline: pushed, job: "outage", outage: [2]int{6, 16}}),
		run(program{pipeline: pushed, job: "monitored-outage", monitored: "julia", outage: [2]int{6, 16}}),
	}
	for _, p := range pipelines() {
		jobs = append(jobs, run(program{pipeline: p, job: "old-" + p.String(), age: 7 * 24 * time.Hour, from: 12}))
	}
	return func(t *testing.T, s *stack, d dashboard) {
		for _, job := range append(jobs, attached) {
			fixture.Near(t, job, peak(s.show(t, d, "Compilation rate", h.view(job, 10, lastMinute))), 1, 0.01)
		}
		for _, job := range jobs {
			v := h.view(job, 10, lastMinute)
			v.to = v.to.Add(-time.Second) // within an export
			ranking := s.show(t, d, "Top locks by wait time", v)
			fixture.Equal(t, job+"'s ranked locks", len(ranking), 1)
			fixture.Near(t, job+"'s later stall", peak(ranking, "lock_name=cache"), 0.45, 1e-9)
		}
	}
}

func afterAnOutage(h *history) check {
	const job = "outage-and-restart"
	h.run(program{pipeline: pushed, job: job, to: 20, outage: [2]int{6, 16}, work: func(record recordFunc, minute float64) {
		switch minute {
		case 1:
			record(schema.WaitDuration, 3600, "lock.name=earlier")
		case 15:
			record(schema.WaitDuration, 0.45, cache)
		}
	}})
	h.run(program{pipeline: pushed, job: job, from: 20, to: lastMinute, work: func(recordFunc, float64) {}})
	return func(t *testing.T, s *stack, d dashboard) {
		for _, end := range []int{20, lastMinute} {
			ranking := s.show(t, d, "Top locks by wait time", h.view(job, 10, end))
			fixture.Equal(t, "ranked locks", len(ranking), 1)
			fixture.Near(t, "the stall during the outage", peak(ranking, "lock_name=cache"), 0.45, 1e-9)
		}
	}
}

func gilHolderInRange(h *history) check {
	h.run(program{pipeline: pushed, job: "gil", to: lastMinute, work: func(record recordFunc, minute float64) {
		if minute < 5 {
			record(schema.SampledWaitTime, 100, "code.function.name=earlier")
		} else if minute > 20 {
			record(schema.SampledWaitTime, 1, "code.function.name=now")
		}
	}})
	return func(t *testing.T, s *stack, d dashboard) {
		holders := func(from int) (names []string) {
			for _, found := range s.show(t, d, "Top GIL holders", h.view("gil", from, lastMinute)) {
				names = append(names, found.Metric["code_function_name"])
			}
			return names
		}
		fixture.Equal(t, "recent holders", holders(14), []string{"now"})
		fixture.Equal(t, "all holders", holders(0), []string{"earlier", "now"})
	}
}

func jitOff(h *history) check {
	python := func(job, instance string, enabled float64, from, to int) {
		h.run(program{pipeline: pushed, job: job, instance: instance, from: from, to: to, work: func(record recordFunc, _ float64) {
			record(schema.JITEnabled, enabled, "jit.name=cpython")
		}})
	}
	python("gunicorn", "shop", 1, 0, lastMinute)
	python("gunicorn", "admin", 0, 0, lastMinute)
	python("never", "one", 0, 0, lastMinute)
	python("redeployed", "old", 1, 0, 12)
	python("redeployed", "new", 0, 10, lastMinute)
	return func(t *testing.T, s *stack, _ dashboard) {
		var instances []string
		for _, found := range s.queryAt(t, s.alertRules(t)["JITOff"], h.minute(lastMinute)) {
			if found.Metric.Has("jit_name=cpython") {
				instances = append(instances, found.Metric["instance"])
			}
		}
		fixture.Equal(t, "instances", instances, []string{"new"})
	}
}

func scrapeWithoutBuckets(h *history) check {
	withViews := pipeline{interval: time.Minute, pull: true, views: true}
	h.run(program{pipeline: withViews, job: defaultScrape, to: lastMinute, work: func(record recordFunc, _ float64) {
		record(schema.WaitDuration, 1, cache)
	}})
	return func(t *testing.T, s *stack, d dashboard) {
		v := h.view(defaultScrape, 14, lastMinute)
		fixture.Equal(t, "quantiles", len(s.show(t, d, "Wait quantiles", v)), 0)
		fixture.Near(t, "contention", peak(s.show(t, d, "Contention by lock", v)), 0.1, 0.001)
	}
}

func endedSeries(h *history) check {
	h.run(program{pipeline: pushed, job: "gone", to: 20, work: func(record recordFunc, _ float64) {
		record(schema.JITUsage, mib, "jit.name=myvm")
	}})
	return func(t *testing.T, s *stack, d dashboard) {
		fixture.Equal(t, "usage at the end", peak(s.show(t, d, "JIT memory usage", h.view("gone", 20, 21))), mib)
		fixture.Equal(t, "series after it", len(s.show(t, d, "JIT memory usage", h.view("gone", 22, lastMinute))), 0)
	}
}

func manyLocks(h *history) check {
	const job, worst = "eu/shop", `main.(*cache[K]).mu & "more"`
	h.run(program{pipeline: pushed, job: job, from: 14, to: lastMinute, work: func(record recordFunc, _ float64) {
		record(schema.WaitDuration, 100, "lock.name="+worst)
		for i, name := range "abcdefghijkl" {
			record(schema.WaitDuration, float64(1+i), "lock.name="+string(name))
		}
	}})
	return func(t *testing.T, s *stack, d dashboard) {
		v := h.view(job, 20, lastMinute)
		fixture.Equal(t, "locks on offer", len(s.options(t, "lock", job)), 13)
		fixture.Equal(t, "lines", len(s.show(t, d, "Contention by lock", v)), 10)
		const title = "Top locks by wait time"
		fixture.Equal(t, "the search in Jaeger", d.panel(title).link(t, s.show(t, d, title, v)[0], v).Query(), url.Values{
			"service": {"shop"}, "operation": {"lock.wait " + worst}, "lookback": {"custom"},
			"start": {unix(v.from) + "000000"}, "end": {unix(v.to) + "000000"},
		})
		v.lock = "(a|b)"
		fixture.Equal(t, "lines of two selected locks", len(s.show(t, d, "Contention by lock", v)), 2)
	}
}
