package dashboard

import (
	"fmt"
	"strings"
)

// The windows of a graph's points, and of a ranking.
const step, timeRange = "$__rate_interval", "$__range"

// Containers repeat pids, so only the instance distinguishes replicas.
const (
	byInstance   = "job, instance"
	sameInstance = "on (" + byInstance + ") "
)

// A selector is a metric and its label matchers. It is always filtered by the dashboard's variables.
type selector struct {
	metric   string
	matchers []string
}

func of(metric string, matchers ...string) selector { return selector{metric, matchers} }

func (s selector) String() string {
	matchers := append([]string{`job=~"$service"`, `instance=~"$instance"`}, s.matchers...)
	return s.metric + "{" + strings.Join(matchers, ", ") + "}"
}

// classic selects one part of a histogram with explicit buckets.
func (s selector) classic(suffix string) selector { return of(s.metric+suffix, s.matchers...) }

func sum(by, expr string) string     { return "sum by (" + by + ") (" + expr + ")" }
func highest(by, expr string) string { return "max by (" + by + ") (" + expr + ")" }
func lowest(by, expr string) string  { return "min by (" + by + ") (" + expr + ")" }
func top(expr string) string         { return "topk(10, " + expr + ")" }
func perSecond(expr string) string   { return "(" + expr + ") / " + step }

// over applies a function to a series' points in a window.
func over(function string, s selector, window string) string {
	return fmt.Sprintf("%s(%s[%s])", function, s, window)
}

func last(s selector, window string) string { return over("last_over_time", s, window) }

// current is a gauge's value. Prometheus would repeat a pushed series for five minutes after its end.
func current(s selector) string { return last(s, "2m") }

// ours matches a series of each instance: of every plugin and command, and of every monitored service.
const ours = `__name__=~"otelstats_spans_dropped_total|` + processes + `"`

// startTime is exported by the plugin and by "otelstats run". An agent has none, since its totals outlast its restarts.
var startTime = of("otelstats_start_time_seconds")

// young selects the instances whose first export is due in the window.
func young(window string) string {
	return lowest(byInstance, over("min_over_time", startTime, window)) + " >= time() - " + window + " - 2m"
}

// before is a series' last value ahead of a window, if it has one within the lookback.
func before(s selector, window, lookback string) string {
	return fmt.Sprintf("last_over_time(%s[%s] offset %s)", s, lookback, window)
}

// increase is like PromQL's, but a series that begins in the window counts from zero. Its first point holds
// a lock's first stall, a cold start, or all of a one-shot export.
func increase(s selector, window string) string {
	exceptions := []string{
		// The series began earlier.
		before(s, window, "2m"),
		// It resumes after an outage of its whole instance, which has not started again.
		fmt.Sprintf("(%s unless %s(%s or %s))",
			before(s, window, "1h"), sameInstance, before(of("", ours), window, "2m"), young(window)),
		// Its last point is not its total, since the process has restarted.
		"ignoring (le) " + over("resets", s, window) + " > 0",
		fromOldProgram(s, window),
	}
	if strings.HasPrefix(s.metric, "jit_") { // A runtime's own totals include the time before the attach.
		exceptions = append(exceptions, sameInstance+last(of(processes, `jit_name!="julia"`), window))
	}
	return fmt.Sprintf("(%s unless %s or %s)",
		last(s, window), strings.Join(exceptions, " unless "), over("increase", s, window))
}

// fromOldProgram selects the series that have a point for each export of a program that is new only to Prometheus.
// One point may be missing, since the window can end between the timestamps of an export.
func fromOldProgram(s selector, window string) string {
	exports := lowest(byInstance, over("count_over_time", startTime, window))
	seenEarlier := sameInstance + before(startTime, window, "1h")
	return fmt.Sprintf("%s + 1 >= %sgroup_left () (%s unless %s unless %s)",
		over("count_over_time", s, window), sameInstance, exports, young(window), seenEarlier)
}

func rate(s selector) string { return perSecond(increase(s, step)) }

// histogramIncrease is the increase of the "sum" or the "count" of a native or a classic histogram.
func histogramIncrease(part string, s selector, window string) string {
	return fmt.Sprintf("histogram_%s(%s) or %s", part, increase(s, window), increase(s.classic("_"+part), window))
}

// quantile takes a native or a classic histogram. The comparison removes the NaN of a window with no values.
func quantile(q float64, s selector, by string) string {
	return fmt.Sprintf("histogram_quantile(%g, %s) >= 0 or histogram_quantile(%[1]g, %[3]s) >= 0",
		q, sum(by, increase(s, step)), sum(by+", le", increase(s.classic("_bucket"), step)))
}

// growth is how far a series is above its minimum of the last 15 minutes.
func growth(s selector) string { return current(s) + " - " + over("min_over_time", s, "15m") }

// running is the number of processes in each monitored instance that has not ended.
var running = "(" + sum(byInstance, current(of(processes))) + " > 0)"

func whileRunning(expr string) string { return expr + " and " + sameInstance + running }

// withResource adds labels of target_info. After a resource has changed, the newer of its two series counts.
func withResource(expr, labels string) string {
	return fmt.Sprintf("(%s) * on (%s) group_left (%s) (topk by (%[2]s) (1, timestamp(%[4]s)) > bool 0)",
		expr, byInstance, labels, of("target_info"))
}

// withService adds the name that Jaeger has for a job, which lacks the service.namespace.
func withService(expr string) string {
	return `label_replace(` + expr + `, "service", "$1", "job", "(?:[^/]*/)?(.*)")`
}
